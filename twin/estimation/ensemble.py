"""Route flows that differ wherever counts do not determine them: in turns, in trip ends, and on uncounted roads."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
from scipy.constants import golden_ratio

from graphtsc.networks.arrays import Bools, Floats
from graphtsc.networks.demand import Demand, DemandEnsemble
from graphtsc.networks.paths import RouteArrays
from graphtsc.networks.readings import TICK_S
from graphtsc.networks.roads import Network
from graphtsc.networks.sparse import build_incidence_matrix
from graphtsc.twin.estimation.parameters import EnsembleParameters
from graphtsc.twin.estimation.route_flows import RouteFlowFitter

LANE_SATURATION_FLOW = 0.5 * TICK_S
"""Vehicles in a tick of green."""


class RoutePerturber:
    """Draws the flows from which a member's fit to the counts starts. All flows are vehicles per tick."""

    def __init__(
        self, network: Network, paths: RouteArrays, parameters: EnsembleParameters, *, has_prior: bool
    ) -> None:
        self._network, self._parameters, self._has_prior = network, parameters, has_prior
        self.origins, self._destinations = paths.edge[paths.first_step[:-1]], paths.edge[paths.first_step[1:] - 1]
        is_turn = np.array([*(first.direction != "s" for first, *_ in network.movements.values()), False])
        turns = np.column_stack([paths.route, paths.movement])[is_turn[paths.movement]]
        self._turns = build_incidence_matrix(turns, (paths.route_count, len(network.movements)))
        legs = np.column_stack([paths.legs.link, paths.legs.route])
        passes = build_incidence_matrix(legs, (len(network.links), paths.route_count))
        self._link_fitter = RouteFlowFitter(passes, np.ones(len(network.links), bool))
        self._capacities = _compute_installed_capacities(network)

    def sample_flows(self, flows: Floats, prior: Floats, is_observed: Bools, rng: np.random.Generator) -> Floats:
        """`prior` is scaled to the counts. `is_observed` marks the routes that pass a detector."""
        parameters, edge_count = self._parameters, len(self._network.edges)
        sigma = parameters.prior_sigma if self._has_prior else parameters.synthetic_sigma

        def draw_factors(size: int) -> Floats:
            return rng.normal(-(sigma**2) / 2, sigma, size)

        ends = draw_factors(edge_count)[self.origins] + draw_factors(edge_count)[self._destinations]
        factors = np.exp(ends / 2 + sigma**2 / 4 + self._turns @ draw_factors(self._turns.shape[1]))
        # No count is no evidence of no traffic.
        unobserved = prior * np.exp(draw_factors(1))
        blended = flows + parameters.prior_share * (prior - flows)
        return np.asarray(factors * np.where(is_observed, blended, unobserved))

    def fit_installed_plan(self, flows: Floats, counted_edges: Collection[str], *, keep_counts: bool) -> Floats:
        """The demand that the installed greens suit: every link is as saturated as the counted ones are on average.

        Without a prior, those greens are the only evidence of traffic where or when there are no counts. With
        `keep_counts` only the uncounted links change. Without it, the result is at least the demand of a peak.
        """
        is_counted = np.array([link.edge in counted_edges for link in self._network.links], bool)
        if self._has_prior or (keep_counts and is_counted.all()):
            return flows
        link_flows = self._link_fitter.incidence @ flows
        reference = is_counted if is_counted.any() else ~is_counted
        saturation = link_flows[reference].sum() / max(self._capacities[reference].sum(), 1e-9)
        saturation = np.clip(saturation, 0 if keep_counts else self._parameters.design_saturation, 1)
        targets = np.where(is_counted & keep_counts, link_flows, saturation * self._capacities)
        return self._link_fitter.fit_flows(flows, targets, targets, 10)


def list_member_quantiles(parameters: EnsembleParameters) -> list[tuple[float, float]]:
    """For each member, two stratified quantiles: of the total flow, and of the weight of the installed plan's demand.

    The check members start with the central ones, since a check may stop after one.
    """
    search, check = ((np.arange(n) + 0.5) / n for n in (parameters.search_count, parameters.check_count))
    totals = np.concatenate([search, check[np.argsort(np.abs(check - 0.5), kind="stable")]])
    weights = (0.5 + golden_ratio * (np.arange(len(totals)) - len(search))) % 1
    return list(zip(totals.tolist(), weights.tolist(), strict=True))


def build_ensemble(base: Demand, flows_vph: Sequence[Floats], parameters: EnsembleParameters) -> DemandEnsemble:
    """`flows_vph` has each member's slices, in the order of `list_member_quantiles`."""
    count = parameters.search_count
    search = replace(base, flows_vph=np.concatenate(flows_vph[:count]), member_count=count)
    return DemandEnsemble(search, tuple(replace(base, flows_vph=flows) for flows in flows_vph[count:]))


def _compute_installed_capacities(network: Network) -> Floats:
    capacities = []
    for link in network.links:
        connections = [c for target in link.exits for c in network.movements[link.edge, target] if c.signal]
        intervals = network.signals[link.signal].program.phases
        shares = [np.mean([each.state[c.link_index] in "Gg" for c in connections]) for each in intervals]
        green_share = np.average(shares, weights=[each.duration_s for each in intervals])
        capacities.append(LANE_SATURATION_FLOW * len(link.lanes) * green_share)
    return np.array(capacities)
