"""The choice of each signal's policy and style, from SUMO runs of plans that each use one style throughout."""

from collections.abc import Sequence

import numpy as np

from graphtsc.networks.arrays import Floats, Ints
from graphtsc.networks.modes import Occupancies
from graphtsc.networks.objective import DELAY
from graphtsc.networks.roads import Network
from graphtsc.networks.trial import TrialResult
from graphtsc.optimizer.actuation import ActuationStyle
from graphtsc.optimizer.evolution import compute_local_costs
from graphtsc.optimizer.graph import SignalGraph
from graphtsc.optimizer.steering import SteeringStyle
from graphtsc.twin.planning.parameters import SELECTION
from graphtsc.twin.planning.person_delay import compute_person_totals

type Style = ActuationStyle | SteeringStyle
type Styles = tuple[Style, ...]
"""One for each signal."""


def compute_run_cost(results: Sequence[TrialResult], unit_costs: Floats, occupancies: Occupancies) -> float:
    """The mean objective of one plan's runs, with a penalty for each teleport."""
    teleport_cost = SELECTION.teleport_penalty_s * unit_costs[DELAY]
    costs = [compute_person_totals(each, occupancies) @ unit_costs + teleport_cost * each.teleports for each in results]
    return float(np.mean(costs))


def compute_signal_costs(
    network: Network, runs: Sequence[Sequence[TrialResult]], unit_costs: Floats, link_factors: Floats | int
) -> Floats:
    """Plans by signals. `runs` has the results of each plan, and `link_factors` is that of `PersonModel`."""
    link_signal = np.array([network.signal_index[link.signal] for link in network.links], np.int64)
    by_link = [
        np.mean([(result.link_totals * link_factors) @ unit_costs for result in results], axis=0) for results in runs
    ]
    return np.array([np.bincount(link_signal, costs, len(network.signals)) for costs in by_link])


def choose_by_group(graph: SignalGraph, costs: Floats) -> Ints:
    """For each signal, the row of `costs` that is lowest in its coordination group."""
    return np.asarray(graph.sum_by_group(costs).argmin(axis=0)[graph.group])


def choose_by_neighbourhood(graph: SignalGraph, costs: Floats, min_gain: float = 0) -> Ints:
    """For each signal, the row of `costs` that is lowest around it. A later row must beat the first by `min_gain`."""
    local_costs = compute_local_costs(graph, costs)
    local_costs[0] *= 1 - min_gain
    return np.asarray(local_costs.argmin(axis=0))
