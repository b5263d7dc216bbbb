"""Simulated detector faults and delivery faults."""

from collections.abc import Sequence

import numpy as np

from graphtsc.networks.readings import Reading

FAULT_KINDS = ("silent", "stuck on", "stuck off", "chattering")
LATEST_ONSET_TICKS = 20


class FaultInjector:
    def __init__(self, names: Sequence[str], faulty_share: float, disorder_share: float, seed: int) -> None:
        """`faulty_share` of the detectors fail. `disorder_share` of the readings are duplicated, or a tick late."""
        self._rng, self._disorder_share, self._tick_count = np.random.default_rng([seed, 4]), disorder_share, 0
        indices = self._rng.permutation(len(names))[: round(faulty_share * len(names))]
        self.kinds = {names[index]: FAULT_KINDS[number % len(FAULT_KINDS)] for number, index in enumerate(indices)}
        self._onset_ticks = {name: self._rng.integers(LATEST_ONSET_TICKS) for name in self.kinds}
        self.delayed: list[Reading] = []

    @property
    def active_faults(self) -> dict[str, str]:
        """The kind of fault of each detector that is faulty in the current tick."""
        return {name: kind for name, kind in self.kinds.items() if self._tick_count >= self._onset_ticks[name]}

    def inject_faults(self, readings: Sequence[Reading]) -> list[Reading]:
        """One tick's readings, as the daemon receives them."""
        late, self.delayed = self.delayed, []
        sent, faults = list[Reading](), self.active_faults
        for reading in readings:
            kind = faults.get(reading.detector)
            if kind in ("stuck on", "stuck off"):
                reading = reading._replace(vehicles=0, occupancy_percent=100 * (kind == "stuck on"), speed_kmh=None)
            elif kind == "chattering":
                reading = reading._replace(vehicles=int(self._rng.integers(76, 160)))
            draw = self._rng.random()
            if kind == "silent":
                continue
            if draw < self._disorder_share / 2:
                self.delayed.append(reading)
            else:
                sent += [reading, reading] if draw < self._disorder_share else [reading]
        self._tick_count += 1
        return sent + late
