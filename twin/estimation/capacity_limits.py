"""Signal capacities as upper bounds on route flows, where no detector would contradict a false queue."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
from scipy.sparse import vstack

from graphtsc.networks.arrays import Floats, Ints
from graphtsc.networks.paths import RouteArrays
from graphtsc.networks.roads import Link, Network
from graphtsc.networks.sparse import build_incidence_matrix
from graphtsc.twin.estimation.green_shares import GreenShares
from graphtsc.twin.estimation.parameters import EstimationParameters
from graphtsc.twin.estimation.route_flows import RouteFlowFitter
from graphtsc.twin.estimation.stations import CountStations


class CapacityLimits:
    """There is a limit for each of the network's links, and then one for each permissive turn across traffic."""

    def __init__(self, network: Network, paths: RouteArrays, parameters: EstimationParameters) -> None:
        self._links, self._turns, self._parameters = network.links, _list_opposed_turns(network), parameters
        weighted = [(link, 1.0) for link in self._links]
        weighted += [(turn, parameters.consistency.permissive_weight) for turn in self._turns]
        self.greens = GreenShares(network, weighted, parameters.slow_ticks)
        index = {movement: number for number, movement in enumerate(network.movements)}
        pairs = [(row, index[link.edge, target]) for row, (link, _) in enumerate(weighted) for target in link.exits]
        uses = np.column_stack([paths.legs.movement, paths.legs.route])
        movement_routes = build_incidence_matrix(uses, (len(index), paths.route_count))
        self._incidence = build_incidence_matrix(pairs, (len(weighted), len(index))) @ movement_routes
        self._rows: Ints = np.zeros(0, np.int64)
        self._count_fitter: RouteFlowFitter | None = None
        self._fitter = RouteFlowFitter(self._incidence[self._rows], np.zeros(0, bool))

    @property
    def link_green_lanes(self) -> Floats:
        return self.greens.green_lanes[: len(self._links)]

    def select_limits(
        self, fitter: RouteFlowFitter, stations: CountStations, counted: Collection[str], observed: Collection[str]
    ) -> None:
        """Limit the links that are not on `counted` edges, and the turns from edges whose queue is not `observed`.

        `fitter` is for the counts at `stations`. A turn that is a station by itself follows its count.
        """
        counted_turns = {(station.edge, station.exits) for station in stations.stations if not station.parent}
        is_limited = [link.edge not in counted for link in self._links]
        is_limited += [
            turn.edge not in observed and (turn.edge, turn.exits) not in counted_turns for turn in self._turns
        ]
        rows = np.flatnonzero(is_limited)
        if fitter is not self._count_fitter or not np.array_equal(rows, self._rows):
            incidence = vstack([fitter.incidence, self._incidence[rows]], format="csr")
            self._fitter = RouteFlowFitter(incidence, np.pad(stations.is_complete, (0, len(rows))))
            self._count_fitter, self._rows = fitter, rows

    def fit_flows(self, start: Floats, lower: Floats, upper: Floats) -> Floats:
        """As `RouteFlowFitter.fit_flows`, with the selected limits as further bounds."""
        capacities = self._parameters.consistency.saturation_flow * self.greens.green_lanes[self._rows]
        bounds = np.pad(lower, (0, len(capacities))), np.append(upper, capacities)
        return self._fitter.fit_flows(start, *bounds, self._parameters.fit_iterations)


def _list_opposed_turns(network: Network) -> list[Link]:
    """Each turn across traffic that has a permissive green, as a link with one exit."""
    return [
        replace(link, exits=(target,))
        for link in network.links
        for target in link.exits
        for turn in network.movements[link.edge, target][:1]
        if turn.signal and turn.yields_to and turn.direction in "lLt"
        if any(interval.state[turn.link_index] == "g" for interval in network.signals[link.signal].program.phases)
    ]
