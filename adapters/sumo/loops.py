"""Induction loops in a simulation, read at the end of each tick."""

import xml.etree.ElementTree as ET
from collections.abc import Sequence
from typing import Any

import numpy as np

from graphtsc.adapters.sumo import xmlfile
from graphtsc.adapters.sumo.simulation import Simulation
from graphtsc.networks.arrays import Floats
from graphtsc.networks.readings import TICK_S, Detector


class InductionLoops:
    def __init__(self, detectors: Sequence[Detector]) -> None:
        self._names = [
            [f"twin.{index}.{lane}" for lane in d.lanes if not d.target] for index, d in enumerate(detectors)
        ]
        common = {"period": TICK_S, "file": "NUL", "friendlyPos": "true"}
        self.elements: list[ET.Element] = [
            xmlfile.create_element(
                "inductionLoop", id=name, lane=f"{detector.edge}_{lane}", pos=detector.position_m, **common
            )
            for detector, names in zip(detectors, self._names, strict=True)
            for name, lane in zip(names, detector.lanes, strict=False)
        ]

    def read_interval(self, simulation: Simulation) -> Floats:
        """Each detector's count, occupancy (%) and speed (km/h). A turn count has no loop, and gives NaN."""
        rows = [_read_detector(simulation.sumo.inductionloop, names, simulation.now_s) for names in self._names]
        return np.array(rows).reshape(-1, 3)


def _read_detector(loops: Any, names: list[str], now_s: int) -> tuple[float, float, float]:
    if not names:
        return np.nan, np.nan, np.nan
    counts = [loops.getLastIntervalVehicleNumber(name) for name in names]
    speed_sum = sum(count * loops.getLastIntervalMeanSpeed(name) for count, name in zip(counts, names, strict=True))
    # SUMO's occupancy for the last interval excludes the vehicles that are still on the loop.
    entries_s = [entry_s for name in names for _, _, entry_s, exit_s, _ in loops.getVehicleData(name) if exit_s < 0]
    standing_s = sum(min(now_s - entry_s, TICK_S) for entry_s in entries_s)
    occupancy = max(0, sum(map(loops.getLastIntervalOccupancy, names)) + 100 * standing_s / TICK_S) / len(names)
    return sum(counts), min(occupancy, 100), 3.6 * speed_sum / sum(counts) if speed_sum > 0 else np.nan
