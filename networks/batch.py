"""Many plans as arrays: the interface between the optimiser and the surrogate."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from graphtsc.networks.arrays import Floats, Ints, compute_offsets
from graphtsc.networks.plan import Plan
from graphtsc.networks.ring_stages import StagedSignal
from graphtsc.networks.signal import Signal, Timing

VECTOR_WIDTH = 16
"""How many plans the surrogate scores at once, as one vector."""


@dataclass(frozen=True, eq=False)
class PlanBatch:
    """One row for each plan."""

    durations_s: Floats
    """A column for each interval, signal after signal."""
    offsets_s: Floats
    periods_s: Floats
    """The cycle of each signal's group: its own cycle, or twice that for a signal on a half cycle."""

    def __len__(self) -> int:
        return len(self.offsets_s)

    def take_rows(self, rows: Sequence[int] | Ints) -> PlanBatch:
        index = np.asarray(rows)
        return PlanBatch(self.durations_s[index], self.offsets_s[index], self.periods_s[index])

    @property
    def arrays(self) -> tuple[Floats, Floats, Floats]:
        return self.durations_s, self.offsets_s, self.periods_s

    @staticmethod
    def concatenate(batches: Sequence[PlanBatch]) -> PlanBatch:
        return PlanBatch(*(np.concatenate(arrays) for arrays in zip(*(batch.arrays for batch in batches), strict=True)))


class PlanLayout:
    """The columns of each signal's intervals in a batch, and their limits.

    A ring-barrier controller stays as installed unless it is given as a `StagedSignal`. Plans hold its own timings.
    """

    def __init__(self, signals: Iterable[Signal]) -> None:
        self.signals = list(signals)
        self.first_phase = compute_offsets([len(signal.shortest_s) for signal in self.signals])
        self.phase_signal = np.repeat(np.arange(len(self.signals)), np.diff(self.first_phase))
        self.base_durations_s = np.array([d for signal in self.signals for d in signal.base_durations_s], np.float32)
        self.slack_s = np.array([slack for signal in self.signals for slack in signal.slack_s], dtype=np.int64)
        self.cycle_range_s = np.array([signal.cycle_range_s for signal in self.signals], dtype=np.int64)
        self.unlocked = np.array([not (signal.locked or signal.program.rings) for signal in self.signals])
        sources = [signal.source if isinstance(signal, StagedSignal) else signal for signal in self.signals]
        self._installed_plan = {signal.id: signal.installed for signal in sources}
        self.installed = self.pack_plans([self._installed_plan])

    def get_phase_slice(self, signal: int) -> slice:
        return slice(self.first_phase[signal], self.first_phase[signal + 1])

    def compute_cycles_s(self, batch: PlanBatch) -> Floats:
        return np.asarray(np.add.reduceat(batch.durations_s, self.first_phase[:-1], axis=1).round(2))

    def mix_rows(self, batch: PlanBatch, rows: Ints) -> PlanBatch:
        """One plan, in which each signal has its timing from its own row of `batch`."""
        signals, columns = np.arange(len(rows)), np.arange(len(self.phase_signal))
        durations_s = batch.durations_s[rows[self.phase_signal], columns]
        return PlanBatch(durations_s[None], batch.offsets_s[rows, signals][None], batch.periods_s[rows, signals][None])

    def pack_plans(self, plans: Sequence[Plan]) -> PlanBatch:
        timings = [[_convert_to_stages(signal, plan[signal.id]) for signal in self.signals] for plan in plans]
        durations_s = np.array([[d for timing in row for d in timing.durations_s] for row in timings], np.float32)
        offsets_s = np.array([[timing.offset_s for timing in row] for row in timings], np.float32)
        cycles_s = np.array([[timing.cycle_s for timing in row] for row in timings], np.float32)
        periods_s = np.array([np.where(np.isin(2 * row, row), 2 * row, row) for row in cycles_s])
        return PlanBatch(durations_s, offsets_s, periods_s)

    def unpack_plan(self, batch: PlanBatch, row: int = 0) -> Plan:
        """A fixed-time plan, except for the locked signals, which stay as installed."""
        added_s = np.rint(batch.durations_s[row] - self.base_durations_s).astype(int)
        plan = {}
        for index, signal in enumerate(self.signals):
            added = added_s[self.get_phase_slice(index)].tolist()
            durations_s = tuple(round(d + extra, 3) for d, extra in zip(signal.base_durations_s, added, strict=True))
            timing = Timing(durations_s, round(float(batch.offsets_s[row, index])) % max(1, round(sum(durations_s))))
            if not self.unlocked[index]:
                timing = self._installed_plan[signal.id]
            elif isinstance(signal, StagedSignal):
                timing = signal.convert_to_rings(timing)
            plan[signal.id] = timing
        return plan


def _convert_to_stages(signal: Signal, timing: Timing) -> Timing:
    return signal.convert_to_stages(timing) if isinstance(signal, StagedSignal) else timing


@dataclass(frozen=True, eq=False)
class SignalBlocks:
    """Disjoint sets of signals: block k is `signals[first[k]:first[k + 1]]`."""

    first: Ints
    signals: Ints

    def __len__(self) -> int:
        return len(self.first) - 1


class SearchCursor(Protocol):
    """One plan under local search, with the surrogate's cached state for scoring changes to it."""

    @property
    def plan(self) -> PlanBatch: ...

    def choose_variants(self, variants: PlanBatch, blocks: SignalBlocks, penalties: Floats, depth: int) -> None:
        """Give each block in turn its timings from the cheapest of `VECTOR_WIDTH` variants. The first is the plan.

        `penalties` (blocks by variants) are added to the costs. `depth` is how many signals downstream are scored.
        """


class Evaluator(Protocol):
    """The surrogate's interface to the optimiser."""

    def compute_costs(self, batch: PlanBatch, signals: Ints | None = None) -> Floats:
        """Eq. 1 at each signal, plans by signals. Given `signals`, only those are computed and returned."""

    def compute_final_costs(self, batch: PlanBatch) -> Floats:
        """Eq. 1 for each whole plan, at the surrogate's full accuracy. It is slow, so use it for the best few."""

    def create_cursor(self, plan: PlanBatch) -> SearchCursor: ...
