"""Feedback that removes congestion which the mirror simulates but no detector observes.

Counts underdetermine route flows, so an estimate can exceed a junction's capacity. Flow is then shifted to routes with
less delay and, if there are none, departures are reduced. Vehicles that have departed are never removed.
"""

from collections.abc import Collection, Mapping

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat
from pydantic.dataclasses import dataclass

from graphtsc.adapters.sumo.twin_simulation import TickResult
from graphtsc.networks.arrays import Floats
from graphtsc.networks.demand import VehicleType
from graphtsc.networks.paths import RouteArrays
from graphtsc.networks.readings import TICK_S
from graphtsc.networks.roads import Network
from graphtsc.networks.sparse import build_incidence_matrix


@dataclass(frozen=True)
class CongestionParameters:
    smoothing: PositiveFloat = 0.4
    min_flow_per_tick: PositiveFloat = 1
    red_allowance_s: NonNegativeFloat = 60
    """The stopped time at each signal that is not congestion. `trip_allowance_s` is that for the rest of a trip."""
    trip_allowance_s: NonNegativeFloat = 30
    rerouting_scale_s: PositiveFloat = 300
    """The excess delay at which a route's share falls by a factor of e in one tick."""
    suppression_delay_s: PositiveFloat = 180
    """The excess delay above which departures are reduced."""
    full_storage_share: PositiveFloat = 0.4
    """An edge is full if its queue takes this fraction of its length, or if it is no longer than `short_edge_m`."""
    short_edge_m: NonNegativeFloat = 30


PARAMETERS = CongestionParameters()


class CongestionFeedback:
    def __init__(self, network: Network, paths: RouteArrays) -> None:
        self._index = index = network.edge_index
        steps = np.column_stack([paths.route, paths.edge])
        self._route_edges = build_incidence_matrix(steps, (paths.route_count, len(index)))
        self._route_origins = build_incidence_matrix(steps[paths.first_step[:-1]], self._route_edges.shape)
        movements = [(index[source], index[target]) for source, target in network.movements]
        self._successors = build_incidence_matrix(movements, (len(index),) * 2)
        lengths_m = np.array([edge.length_m for edge in network.edges.values()])
        self._full_queue = PARAMETERS.full_storage_share * lengths_m / VehicleType().spacing_m
        self._full_queue[lengths_m <= PARAMETERS.short_edge_m] = 0
        self._red_s = PARAMETERS.red_allowance_s * np.isin(list(index), [link.edge for link in network.links])
        self.reset_state()

    def reset_state(self) -> None:
        self._halting, self._passing, self._entering = np.zeros((3, len(self._index)))
        self._excess_delay_s: Floats = np.zeros(self._route_edges.shape[0])

    @property
    def route_factors(self) -> Floats:
        """A factor on each route's share of the traffic."""
        return np.asarray(np.exp(-np.minimum(self._excess_delay_s / PARAMETERS.rerouting_scale_s, 1)))

    @property
    def departure_factors(self) -> Floats:
        return np.exp(np.minimum(0, 1 - self._excess_delay_s / PARAMETERS.suppression_delay_s))

    def update_delays(self, mirror: TickResult, observed: Collection[str], flows: Floats) -> None:
        """`flows` is the tick's vehicle count by route. Queues that extend to an `observed` edge are not penalised."""
        halting, explained = self._to_edge_array(mirror.queues), self._to_edge_array(dict.fromkeys(observed, 1)) > 0
        self._halting += PARAMETERS.smoothing * (halting - self._halting)
        self._passing += PARAMETERS.smoothing / 3 * (flows @ self._route_edges - self._passing)
        self._entering += PARAMETERS.smoothing / 3 * (flows @ self._route_origins - self._entering)
        full = np.maximum(halting, self._halting) >= self._full_queue
        while (upstream := (self._successors @ (explained & full) > 0) & ~explained).any():
            explained |= upstream
        # Little's law.
        passing, entering = np.maximum([self._passing, self._entering], PARAMETERS.min_flow_per_tick)
        edge_delay_s = np.maximum(0, TICK_S * self._halting / passing - self._red_s) * ~explained
        entry_delay_s = TICK_S * self._to_edge_array(mirror.backlog) / entering * ~(explained & full)
        waits_s = self._route_edges @ edge_delay_s + self._route_origins @ entry_delay_s
        self._excess_delay_s = np.maximum(0, waits_s - PARAMETERS.trip_allowance_s)

    def _to_edge_array(self, values: Mapping[str, int]) -> Floats:
        return np.array([values.get(edge, 0) for edge in self._index], float)
