"""GRAPH-TSC's steering of the adaptive policy: expected flows, saturation factors, link prices and styles."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from graphtsc.networks.arrays import Floats
from graphtsc.networks.demand import VehicleType
from graphtsc.networks.loads import NetworkLoads
from graphtsc.networks.plan import Plan
from graphtsc.networks.roads import Movement
from graphtsc.networks.signal import Adaptation


@dataclass(frozen=True)
class SteeringStyle:
    """The policy's parameters that SUMO runs select. The first two are those of `Adaptation`."""

    plan_weight: float = 0
    change_cost_s: float = 0
    price_exponent: float = 1
    """The power to which each link's price is raised. 0 makes every price 1."""
    is_steered: bool = True
    """If false, the policy gets only its base plan."""

    def apply_to_adaptation(self, adaptation: Adaptation) -> Adaptation:
        if not self.is_steered:
            return Adaptation()
        prices = tuple(round(price**self.price_exponent, 2) for price in adaptation.prices)
        return replace(adaptation, prices=prices, plan_weight=self.plan_weight, change_cost_s=self.change_cost_s)


UNSTEERED = SteeringStyle(is_steered=False)
STEERING_STYLES = (
    SteeringStyle(),
    SteeringStyle(plan_weight=0.5, change_cost_s=10),
    UNSTEERED,
    SteeringStyle(change_cost_s=20),
    SteeringStyle(plan_weight=1),
)
"""The candidates of `--adaptive`, in order of expected benefit. The first is the default."""

CONGESTION_RANGE = 0.6, 1.1
"""The degrees of saturation at which a link's congestion is 0 and 1."""
OWN_CONGESTION_WEIGHT, DOWNSTREAM_CONGESTION_WEIGHT = 0.5, 1.0
PRICE_RANGE, SATURATION_FACTOR_RANGE = (0.5, 2.0), (0.5, 1.4)


def find_style(adaptation: Adaptation) -> SteeringStyle:
    """The first style that gives the same tuning as `adaptation`, or else the default."""
    tuning = bool(adaptation.flows_vph), adaptation.plan_weight, adaptation.change_cost_s
    matches = (each for each in STEERING_STYLES if (each.is_steered, each.plan_weight, each.change_cost_s) == tuning)
    return next(matches, STEERING_STYLES[0])


def compute_flow_change(before: Plan, after: Plan) -> float:
    """The relative change in the signals' expected flows. It is infinite if no signal is steered in both plans."""
    pairs = ((before[name].adaptation, timing.adaptation) for name, timing in after.items())
    totals_vph = [(sum(old.flows_vph), sum(new.flows_vph)) for old, new in pairs if old and old.flows_vph and new]
    total_vph = sum(old for old, _ in totals_vph)
    return sum(abs(new - old) for old, new in totals_vph) / total_vph if total_vph else math.inf


def build_adaptations(
    loads: NetworkLoads, capacity_factors: Floats, saturations: Floats, edge_weights: Mapping[str, float] | None = None
) -> dict[str, Adaptation]:
    """Each signal's steering, before a style is applied.

    The arrays are in the order of `Network.links`: the surrogate's calibrated factors on saturation flow, and the
    degrees of saturation under the base plan. `edge_weights` multiplies the prices on the given edges. A link index
    that controls no road lane has no flow, and factors of 1.
    """
    network, prices = loads.network, _compute_prices(loads, saturations)
    columns = {
        name: np.repeat([[0.0], [1.0], [1.0]], len(signal.program.phases[0].state), axis=1)
        for name, signal in network.signals.items()
    }
    for lane in loads.lanes:
        for movement, share in lane.shares.items():
            connections = [c for c in network.movements[movement] if c.lane == lane.index]
            size_factor = loads.compute_headway_s(movement, VehicleType()) / loads.compute_headway_s(movement)
            factor = np.clip(capacity_factors[lane.link] * size_factor, *SATURATION_FACTOR_RANGE)
            for connection in connections:
                if connection.signal:
                    column = columns[connection.signal][:, connection.link_index]
                    column[0] += 3600 * loads.flow_vps[movement] * share / len(connections)
                    column[1:] = factor, prices[movement] * (edge_weights or {}).get(movement[0], 1)
    return {name: _build_adaptation(*rows) for name, rows in columns.items()}


def _build_adaptation(flows_vph: Floats, factors: Floats, prices: Floats) -> Adaptation:
    """Prices are scaled to a mean of 1 over the signal's vehicles, so that they do not rescale its other costs."""
    has_flow = flows_vph > 0
    mean_price = np.average(prices, weights=flows_vph) if has_flow.any() else 1
    prices = np.where(has_flow, np.clip(prices / mean_price, *PRICE_RANGE), 1)
    rows = np.round([flows_vph.round(), factors, prices], 2).tolist()
    return Adaptation(tuple(rows[0]), tuple(rows[1]), tuple(rows[2]))


def _compute_prices(loads: NetworkLoads, saturations: Floats) -> Mapping[Movement, float]:
    """The network's cost of delaying one vehicle of each movement.

    On a congested link, that delay passes to the vehicles behind it. Towards a congested link it costs less, because
    the vehicle would wait there instead.
    """
    congestion, link_index = np.interp(saturations, CONGESTION_RANGE, (0, 1)), loads.network.link_by_movement
    downstream = defaultdict[Movement, float](float)
    for stream in loads.streams:
        if stream.source:
            share = stream.flow_vps / max(loads.flow_vps[stream.source], 1e-12)
            downstream[stream.source] += share * congestion[link_index[stream.target]]
    return {
        movement: (1 + OWN_CONGESTION_WEIGHT * congestion[link])
        / (1 + DOWNSTREAM_CONGESTION_WEIGHT * downstream[movement])
        for movement, link in link_index.items()
    }
