"""Queues and time loss on each edge, from samples of the vehicles' speeds. SUMO's edgeData would run in every step."""

from collections.abc import Mapping
from itertools import repeat
from typing import NamedTuple

import numpy as np

from graphtsc.adapters.sumo.simulation import OBSTACLE, Simulation
from graphtsc.networks.arrays import Floats
from graphtsc.networks.roads import Edge

SAMPLE_INTERVAL_S = 15
HALTING_SPEED_MPS = 0.1
"""SUMO's definition of a halted vehicle."""


class EdgeSamples(NamedTuple):
    """Each array has an element for each of `Network.edges`."""

    max_halted: Floats
    max_vehicles: Floats
    time_loss_s: Floats
    """Vehicle-seconds, relative to the speed limit."""
    traversals: Floats
    """The distance that vehicles drove, divided by the edge's length."""


class EdgeSampler:
    def __init__(self, edges: Mapping[str, Edge]) -> None:
        self._indices = {name: index for index, name in enumerate(edges)}
        self._limits_mps = np.array([edge.speed_mps for edge in edges.values()])
        self._lengths_m = np.array([edge.length_m for edge in edges.values()])

    def run_until(self, simulation: Simulation, end_s: int) -> EdgeSamples:
        """`end_s - simulation.now_s` must be a positive multiple of `SAMPLE_INTERVAL_S`."""
        samples = []
        while simulation.now_s < end_s:
            simulation.run_until(simulation.now_s + SAMPLE_INTERVAL_S)
            samples.append(self._sample_edges(simulation))
        halted, vehicles, loss_rates, speeds_mps = np.stack(samples, axis=1)
        time_loss_s, distance_m = (SAMPLE_INTERVAL_S * rates.sum(axis=0) for rates in (loss_rates, speeds_mps))
        return EdgeSamples(halted.max(axis=0), vehicles.max(axis=0), time_loss_s, distance_m / self._lengths_m)

    def _sample_edges(self, simulation: Simulation) -> Floats:
        """Vehicles inside a junction, and the obstacles that block lanes, are left out."""
        vehicle_api = simulation.sumo.vehicle
        names = [name for name in vehicle_api.getIDList() if not name.startswith(OBSTACLE)]
        edges = np.fromiter(map(self._indices.get, map(vehicle_api.getRoadID, names), repeat(-1)), np.int64)
        speeds_mps = np.fromiter(map(vehicle_api.getSpeed, names), np.float64)[edges >= 0]
        edges = edges[edges >= 0]
        loss_rates = np.maximum(0, 1 - speeds_mps / self._limits_mps[edges])
        weights = speeds_mps < HALTING_SPEED_MPS, None, loss_rates, speeds_mps
        return np.array([np.bincount(edges, each, len(self._indices)) for each in weights], np.float64)
