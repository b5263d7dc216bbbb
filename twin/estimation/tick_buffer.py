"""The readings of the ticks that have not yet become frames."""

import math
from dataclasses import dataclass, field

import numpy as np

from graphtsc.networks.arrays import Floats
from graphtsc.networks.readings import MAX_GAP_S, TICK_S, Reading, Rejections

MIN_COVERAGE, COMPLETE_COVERAGE, MAX_COVERAGE = 0.6, 0.98, 1.25
"""The share of a tick that a detector's readings cover: to have data, to be complete, and at most."""


@dataclass(slots=True)
class _Cell:
    """One detector's readings in one tick, and their sums."""

    readings_by_start_s: dict[float, Reading] = field(default_factory=dict)
    end_s: float = 0
    covered_s: float = 0
    counted_s: float = 0
    count: float = 0
    occupancy: float = 0
    speed_weight: float = 0
    speed: float = 0

    def add_reading(self, reading: Reading, start_s: float, duration_s: float, overlap_s: float) -> bool:
        """Returns False for a reading whose time is already covered."""
        if self.covered_s + overlap_s > MAX_COVERAGE * TICK_S:
            return False
        for other_s in self.readings_by_start_s:
            if abs(start_s - other_s) < min(duration_s, TICK_S) / 2:
                return False
        self.readings_by_start_s[start_s] = reading
        self.end_s = max(self.end_s, start_s + duration_s)
        self.covered_s += overlap_s
        if reading.vehicles is not None:
            vehicles = reading.vehicles * overlap_s / duration_s
            self.counted_s += overlap_s
            self.count += vehicles
            self.occupancy += np.nan if reading.occupancy_percent is None else reading.occupancy_percent * overlap_s
            if reading.speed_kmh:
                self.speed += reading.speed_kmh * vehicles
                self.speed_weight += vehicles
        return True


class TickBuffer:
    """Ticks are numbered from 1970. Each reading is accepted or rejected exactly once."""

    def __init__(self, rejections: Rejections) -> None:
        self._rejections = rejections
        self.accepted_count = 0
        self.ticks: dict[int, dict[str, _Cell]] = {}
        self.next_tick: int | None = None
        """Earlier ticks are closed. None before the first frame."""
        self.expected_detectors: set[str] = set()
        """Those that the next tick waits for: they reported in the last tick, or came too late for it."""

    def add_reading(self, reading: Reading, start_s: float) -> None:
        """Distributes a reading over the open ticks that its interval covers."""
        name, duration_s = reading.detector, reading.duration_s or TICK_S
        is_used, end_s, previous = False, start_s + duration_s, reading
        for tick in range(max(int(start_s // TICK_S), self.next_tick or 0), int((end_s - 0.001) // TICK_S) + 1):
            overlap_s = min(end_s, (tick + 1) * TICK_S) - max(start_s, tick * TICK_S)
            cells = self.ticks.setdefault(tick, {})
            cell = cells.get(name) or cells.setdefault(name, _Cell())
            if cell.add_reading(reading, start_s, duration_s, overlap_s):
                is_used = True
            else:
                previous = cell.readings_by_start_s.get(start_s, previous)
        if is_used:
            self.accepted_count += 1
        elif self.next_tick and end_s <= self.next_tick * TICK_S:
            self.expected_detectors.add(name)
            self._rejections.reject_reading("late or repeated", reading, "arrived after the twin had passed its time")
        elif previous.vehicles is not None and reading.vehicles not in (None, previous.vehicles):
            cause = f"has conflicting counts, {previous.vehicles:g} and {reading.vehicles:g}: the first is used"
            self._rejections.reject_reading("conflicting duplicate", reading, cause)
        else:
            self._rejections.reject_reading("duplicate", reading, "covers a time that this detector has reported")

    def find_missing_detectors(self) -> list[str]:
        """The expected detectors whose readings do not yet cover the next tick."""
        cells, min_covered_s = self.ticks.get(self.next_tick or 0, {}), COMPLETE_COVERAGE * TICK_S
        return [name for name in self.expected_detectors if name not in cells or cells[name].covered_s < min_covered_s]

    def is_after_gap(self, tick: int) -> bool:
        return not self.next_tick or (tick - self.next_tick) * TICK_S > MAX_GAP_S

    def find_first_tick(self) -> int | None:
        """The first tick with over a quarter as many detectors as the fullest, and no isolated timestamp."""
        quorum = max(map(len, self.ticks.values()), default=0) / 4
        ticks = sorted(tick for tick, cells in self.ticks.items() if len(cells) > quorum)
        return next((tick for tick in ticks if not self._is_isolated(tick)), None)

    def find_fullest_tick(self, until_s: float) -> int:
        """The first of the ticks with the most detectors, of those that start by `until_s`."""
        ticks = sorted(tick for tick in self.ticks if tick * TICK_S <= until_s)
        return max(ticks, key=lambda tick: len(self.ticks[tick]), default=0)

    def pop_tick(self, tick: int, indices: dict[str, int]) -> Floats:
        """Closes `tick`. Returns the count, occupancy and speed, each with a value for every one of `indices`."""
        cells, self.next_tick = self.ticks.pop(tick, {}), tick + 1
        self.expected_detectors = set(cells) or self.expected_detectors
        values = np.full((len(indices), 3), np.nan)
        for name, cell in cells.items():
            if cell.counted_s >= MIN_COVERAGE * TICK_S:
                speed_kmh = cell.speed / cell.speed_weight if cell.speed_weight else np.nan
                values[indices[name]] = cell.count * TICK_S / cell.counted_s, cell.occupancy / cell.counted_s, speed_kmh
        return values.T

    def reject_before(self, first_tick: int) -> None:
        for tick in [tick for tick in self.ticks if tick < first_tick]:
            for name in list(self.ticks[tick]):
                self._reject_cell(tick, name, "stray time", "is long before the other readings")

    def reject_after(self, limit_s: float) -> None:
        """Rejects the readings that start after `limit_s`."""
        for tick in [tick for tick in self.ticks if tick * TICK_S > limit_s]:
            for name in [name for name, cell in self.ticks[tick].items() if min(cell.readings_by_start_s) > limit_s]:
                self._reject_cell(tick, name, "time in the future", "is ahead of the other detectors")

    def _is_isolated(self, tick: int) -> bool:
        """Whether the readings of `tick` have a gap of over `MAX_GAP_S` both before and after them."""
        if not self.is_after_gap(tick):
            return False
        end_tick = math.ceil(max(cell.end_s for cell in self.ticks[tick].values()) / TICK_S)
        following_tick = min((later for later in self.ticks if later >= end_tick), default=end_tick)
        return (following_tick - end_tick) * TICK_S > MAX_GAP_S

    def _reject_cell(self, tick: int, name: str, reason: str, detail: str) -> None:
        for start_s, reading in self.ticks[tick].pop(name).readings_by_start_s.items():
            if start_s // TICK_S == tick:
                self.accepted_count -= 1
                self._rejections.reject_reading(reason, reading, detail)
        if not self.ticks[tick]:
            del self.ticks[tick]
