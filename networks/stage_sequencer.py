"""The sequencer for policies that choose the next stage. It adds skips and recalls to the installed order."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from graphtsc.networks.policy import ActiveInterval
from graphtsc.networks.signal_model import SignalModel
from graphtsc.networks.stage_changes import StageChanges

MAX_WAIT_S = 120
"""Every group gets a green within this time, or within the installed cycle if that is longer, detected or not."""


class ChangeWindow(NamedTuple):
    """The first second at which a change is safe, and the last at which every recall can still follow it."""

    earliest_s: int
    latest_s: int


class StageState(NamedTuple):
    """Everything that a `StageSequencer` needs to continue, even during a change. The mappings are by group."""

    previous_stage: int
    stage: int
    stage_start_s: int
    green_starts_s: Mapping[int, int]
    green_ends_s: Mapping[int, int]
    red_starts_s: Mapping[int, int]


def infer_stage_state(
    model: SignalModel, changes: StageChanges, active: ActiveInterval, red_starts_s: Mapping[int, int] | None = None
) -> StageState:
    """The state of a signal that displays `active`. Between stages, it must be running its installed intervals.

    Each assumption is the safe one: greens have just started, and reds that `red_starts_s` lacks lasted as installed.
    """
    count, (stage, start_s) = len(model.states), active
    while stage not in changes:
        stage, start_s = (stage + 1) % count, start_s + math.ceil(model.signal.shortest_s[stage])
    assumed_s, end_s = dict[int, int](), start_s
    for interval in ((stage - age) % count for age in range(1, count)):
        for index, group in enumerate(model.groups):
            if interval in group.green_intervals:
                assumed_s.setdefault(index, end_s)
        end_s -= math.ceil(model.intervals[interval].duration_s)
    previous = next(source for source, targets in changes.items() if next(iter(targets)) == stage)
    starts_s, ends_s = dict.fromkeys(range(len(model.groups)), start_s), dict.fromkeys(assumed_s, start_s)
    return StageState(previous, stage, start_s, starts_s, ends_s, assumed_s | dict(red_starts_s or {}))


class StageSequencer:
    """`stage` is the one on display or, during a change, the one that starts at `stage_start_s`."""

    windows: dict[int, ChangeWindow]
    recall_s: int
    """The second at which the stage ends, if no request has ended it."""

    def __init__(self, model: SignalModel, changes: StageChanges, start: ActiveInterval | StageState) -> None:
        state = start if isinstance(start, StageState) else infer_stage_state(model, changes, start)
        self.model, self.changes = model, changes
        self.previous_stage, self.stage, self.stage_start_s = state[:3]
        self._green_starts_s, self._green_ends_s = dict(state.green_starts_s), dict(state.green_ends_s)
        self._red_starts_s = dict(state.red_starts_s)
        self.may_skip = any(len(targets) > 1 for targets in changes.values())
        self.min_stages_s = {stage: self._get_min_stage_s(stage) for stage in changes}
        min_cycle_s = sum(self.min_stages_s[s] + len(next(iter(each.values())).states) for s, each in changes.items())
        self._max_wait_s = max(MAX_WAIT_S, math.ceil(model.signal.installed.cycle_s), min_cycle_s)
        self._update_windows()

    @property
    def successor(self) -> int:
        """The stage that follows `stage` in the installed order."""
        return next(iter(self.changes[self.stage]))

    def save_state(self) -> StageState:
        times_s = dict(self._green_starts_s), dict(self._green_ends_s), dict(self._red_starts_s)
        return StageState(self.previous_stage, self.stage, self.stage_start_s, *times_s)

    def advance_stage(self, now_s: int, requested_stage: int | None) -> str:
        """The state for this second. A request is granted if its window is open; None asks to keep the stage."""
        if now_s > self.stage_start_s and (target := self._limit_target(now_s, requested_stage)) is not None:
            self._start_change(now_s, target)
        return self.get_state(now_s)

    def get_state(self, time_s: int) -> str:
        """The state at `time_s`, which is not before the last change began, if no other change starts."""
        if time_s >= self.stage_start_s:
            return self.model.states[self.stage]
        return self.changes[self.previous_stage][self.stage].states[time_s - self.stage_start_s]

    def get_in_order_deadline_s(self) -> int:
        """The last start of the change to `successor` after which the installed order meets every recall."""
        latest_s = self._get_recall_time_s(self.successor, self._get_deadlines_s(), is_in_order=True)
        return min(latest_s, self.windows[self.successor].latest_s)

    def _limit_target(self, now_s: int, requested: int | None) -> int | None:
        window = None if requested is None else self.windows.get(requested)
        if window and window.earliest_s <= now_s <= window.latest_s:
            return requested
        return None if now_s < self.recall_s else self._recall_stage

    def _start_change(self, now_s: int, target: int) -> None:
        change = self.changes[self.stage][target]
        self.previous_stage, self.stage, self.stage_start_s = self.stage, target, now_s + len(change.states)
        for group, offset_s in change.green_ends_s.items():
            self._green_ends_s[group] = self._red_starts_s[group] = now_s + offset_s
        for group, offset_s in change.green_starts_s.items():
            self._green_starts_s[group] = now_s + offset_s
        self._update_windows()

    def _update_windows(self) -> None:
        signal, deadlines_s = self.model.signal, self._get_deadlines_s()
        min_s = math.ceil(signal.shortest_s[self.stage])
        last_s = self.stage_start_s + max(min_s, int(signal.longest_s[self.stage]))
        self.windows = {
            target: ChangeWindow(
                max(self.stage_start_s + min_s, self._get_safe_time_s(target)),
                min(last_s, self._get_recall_time_s(target, dict(deadlines_s))),
            )
            for target in self.changes[self.stage]
        }
        # The change that can wait longest is the one to force. If none can meet every recall, it is the least late.
        self._recall_stage, (earliest_s, latest_s) = max(
            self.windows.items(), key=lambda item: (item[1].latest_s >= item[1].earliest_s, item[1].latest_s)
        )
        self.recall_s = max(earliest_s, latest_s)
        self.windows[self._recall_stage] = ChangeWindow(earliest_s, self.recall_s)

    def _get_deadlines_s(self) -> dict[int, int]:
        """The last second at which each group that is not green may start its green, the most urgent first."""
        greens = self.model.stages[self.stage].groups
        reds = sorted((start_s, group) for group, start_s in self._red_starts_s.items() if group not in greens)
        return {group: start_s + self._max_wait_s for start_s, group in reds}

    def _get_safe_time_s(self, target: int) -> int:
        """After a skip, a group's minimum green or an intergreen can outlast the stage's own minimum."""
        if not self.may_skip:
            return 0
        model, change = self.model, self.changes[self.stage][target]
        times_s = [
            self._green_starts_s[g] + model.min_skip_greens_s[g] - at_s for g, at_s in change.green_ends_s.items()
        ]
        for group, at_s in change.green_starts_s.items():
            for other in (
                model.skip_intergreens_s[group].keys() & self._green_ends_s.keys() - change.green_ends_s.keys()
            ):
                times_s.append(self._green_ends_s[other] + model.skip_intergreens_s[other][group] - at_s)
        return max(times_s, default=0)

    def _get_recall_time_s(self, target: int, deadlines_s: dict[int, int], *, is_in_order: bool = False) -> int:
        """The last start of a change to `target` after which minimum greens, most urgent first, meet `deadlines_s`."""
        latest_s, stage, elapsed_s = self.stage_start_s + self._max_wait_s, self.stage, 0
        while True:
            change = self.changes[stage][target]
            for group in change.green_starts_s.keys() & deadlines_s.keys():
                latest_s = min(latest_s, deadlines_s.pop(group) - elapsed_s - change.green_starts_s[group])
            if not deadlines_s:
                return latest_s
            elapsed_s += len(change.states) + self.min_stages_s[target]
            stage, urgent, targets = target, next(iter(deadlines_s)), self.changes[target]
            serving = () if is_in_order else (t for t, each in targets.items() if urgent in each.green_starts_s)
            target = next(iter(serving), next(iter(targets)))

    def _get_min_stage_s(self, stage: int) -> int:
        groups = self.model.stages[stage].groups if self.may_skip else ()
        return max([math.ceil(self.model.signal.shortest_s[stage]), *(self.model.min_skip_greens_s[g] for g in groups)])
