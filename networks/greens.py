"""The greens that really ran, from the states that were displayed."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from graphtsc.networks.ring_model import RingModel
from graphtsc.networks.signal import GREEN
from graphtsc.networks.signal_model import SignalModel


class GreenTotal(NamedTuple):
    """One stage in one period: how often it started, and for how long it was displayed."""

    start_count: int
    total_s: int


type Greens = Mapping[int, GreenTotal]
"""By the stage's interval index in running order, or by a ring-barrier signal's phase number. None has a total of 0."""


class GreenLog:
    """Follows one signal. Stages that display the same state count as the first of them."""

    def __init__(self, model: SignalModel) -> None:
        self.state, self.since_s = "", 0
        self.red_starts_s: dict[int, int] = {}
        """For each group whose green has been seen to end, the last second at which it did."""
        self._model = model
        self._stages = {model.states[stage]: stage for stage in reversed(model.signal.adjustable)}
        self._green_keys: list[int] = []
        firsts = [index for index, state in enumerate(model.states) if state != model.states[index - 1]]
        first_states = [model.states[index] for index in firsts]
        self._unique_stages = {
            model.states[index]: index
            for index in firsts
            if index in model.stages and first_states.count(model.states[index]) == 1
        }
        self._totals: dict[int, GreenTotal] = {}
        self._counted_until_s = 0

    def record_state(self, state: str, time_s: int) -> None:
        """`state` is displayed from `time_s`."""
        if state == self.state:
            return
        self._count_time(time_s)
        if len(state) == len(self.state) == len(self._model.indications):
            for index, group in enumerate(self._model.groups):
                if any(self.state[link] in GREEN and state[link] not in GREEN for link in group.links[:1]):
                    self.red_starts_s[index] = time_s
        self.state, self.since_s = state, time_s
        previous, self._green_keys = self._green_keys, self._list_green_keys(state)
        self._add_totals(set(self._green_keys).difference(previous), 1, 0)

    def identify_stage(self) -> int | None:
        """The stage on display. None during a change, or if the program displays this state at two points."""
        return self._unique_stages.get(self.state)

    def pop_greens(self, now_s: int) -> Greens:
        """The greens from the last call until `now_s`."""
        self._count_time(now_s)
        totals, self._totals = self._totals, {}
        return dict(sorted(totals.items()))

    def _count_time(self, now_s: int) -> None:
        if now_s > self._counted_until_s:
            self._add_totals(self._green_keys, 0, now_s - self._counted_until_s)
            self._counted_until_s = now_s

    def _list_green_keys(self, state: str) -> list[int]:
        """The keys of `Greens` that `state` counts for."""
        if not isinstance(model := self._model, RingModel):
            return [self._stages[state]] if state in self._stages else []
        return model.list_green_phases(state) if len(state) == len(model.indications) else []

    def _add_totals(self, keys: Iterable[int], start_count: int, duration_s: int) -> None:
        for key in keys:
            total = self._totals.get(key, GreenTotal(0, 0))
            self._totals[key] = GreenTotal(total.start_count + start_count, total.total_s + duration_s)
