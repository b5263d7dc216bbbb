"""Changes to the twins' signal timings, each logged as transitions."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime

from graphtsc.networks.plan import Plan, find_changed_signals
from graphtsc.networks.readings import TICK_S
from graphtsc.networks.timeline import TransitionMethod, find_clock_shift
from graphtsc.twin.estimation.twins import TwinPair
from graphtsc.twin.runtime.journal import Journal
from graphtsc.twin.supervisor.effects import FollowController
from graphtsc.twin.supervisor.states import TransitionCause


class TimingUpdater:
    def __init__(
        self,
        twins: TwinPair,
        journal: Journal,
        method: TransitionMethod,
        street_plans: Sequence[tuple[datetime, Plan]],
        *,
        on_street: bool,
    ) -> None:
        """`street_plans` is what the street ran during a recording, in order of time."""
        self._twins, self._journal, self._method, self.on_street = twins, journal, method, on_street
        self._street_plans = list(street_plans)
        self._plan_ids: dict[str, int | None] = {}
        self.reported_changes: list[FollowController] = []
        self.has_street_changed = False
        """Whether the last update took a plan from `street_plans`."""

    def apply_plan(self, plan_id: int, plan: Plan) -> None:
        self._plan_ids |= dict.fromkeys(find_changed_signals(self._twins.plan, plan), plan_id)
        with self._log_transitions(self._twins.now_s, TransitionCause.PLAN):
            self._twins.change_plan(plan, self._twins.now_s)

    def update_timings(self) -> None:
        """Call before each tick."""
        twins, clock = self._twins, self._journal.clock
        midnight_s = clock.get_midnight_s(twins.now_s)
        if any(timeline.sync_s != midnight_s for timeline in twins.timelines.values()):
            with self._log_transitions(midnight_s, TransitionCause.MIDNIGHT):
                twins.resync_at_midnight(midnight_s, find_clock_shift(clock.to_datetime, midnight_s))
        self.has_street_changed = False
        while self._street_plans and clock.to_seconds(self._street_plans[0][0]) <= twins.now_s:
            plan, self.has_street_changed = self._street_plans.pop(0)[1], True
            twins.change_installed_plan(plan)
            if not self._plan_ids:  # Until the daemon has a plan of its own, the steered twin runs the street's too.
                with self._log_transitions(twins.now_s, TransitionCause.REPORTED):
                    twins.change_plan(plan, twins.now_s)
        self._follow_controllers()

    def _follow_controllers(self) -> None:
        twins, clock, changes = self._twins, self._journal.clock, self.reported_changes
        end_s = twins.now_s + TICK_S
        self.reported_changes = [change for change in changes if clock.to_seconds(change.since) >= end_s]
        groups: dict[tuple[int, TransitionMethod, TransitionCause], list[FollowController]] = defaultdict(list)
        for change in {change.signal: change for change in changes if clock.to_seconds(change.since) < end_s}.values():
            groups[max(clock.to_seconds(change.since), twins.now_s), change.method, change.cause].append(change)
        for (at_s, method, cause), group in groups.items():
            self._plan_ids |= {change.signal: change.plan_id for change in group}
            with self._log_transitions(at_s, cause, method):
                twins.change_plan({**twins.plan, **{change.signal: change.timing for change in group}}, at_s, method)

    @contextmanager
    def _log_transitions(
        self, at_s: int, cause: TransitionCause, method: TransitionMethod | None = None
    ) -> Iterator[None]:
        before = self._twins.timelines
        yield
        columns = {"place": "street" if self.on_street else "twin", "cause": cause, "method": method or self._method}
        self._journal.add_transitions(at_s, before, self._twins.timelines, self._plan_ids, **columns)
