"""Demand at the signals: flows on movements, and platoons from one stop line to the next."""

import copy
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import pydantic
from pydantic import NonNegativeFloat, PositiveFloat

from graphtsc.networks.arrays import Floats, Ints
from graphtsc.networks.demand import Demand, VehicleType
from graphtsc.networks.modes import TRANSIT_CLASSES
from graphtsc.networks.paths import LegArrays, RouteArrays
from graphtsc.networks.roads import Movement, Network, Route
from graphtsc.networks.sparse import build_incidence_matrix


@pydantic.dataclasses.dataclass(frozen=True)
class DischargeParameters:
    speed_mps: PositiveFloat = 9.5
    """The speed of a discharging queue where the limit is at least `reference_speed_mps`."""
    reference_speed_mps: PositiveFloat = 13.9
    turn_speed_exponent: NonNegativeFloat = 0.5
    """Under a lower limit, the speed scales with this power of the ratio of the limits."""
    reaction_s: NonNegativeFloat = 0.15
    random_lane_share: NonNegativeFloat = 0.05
    """The share of drivers who choose among the permitted lanes regardless of their queues."""
    lane_change_m: PositiveFloat = 130
    """The share of drivers who are already in a lane for the next signal falls by a factor of e over this distance."""


DISCHARGE = DischargeParameters()


@dataclass(frozen=True)
class Stream:
    """The vehicles on movement `target` whose previous signalled movement was `source`, or none."""

    source: Movement | None
    target: Movement
    flow_vps: float
    time_s: float
    length_m: float
    edges: Route
    """If there is a `source`: one vehicle's edges, from the first of `source` to the second of `target`."""


@dataclass(frozen=True)
class SignalArc:
    """The total traffic from one signal to another. Time and length are those of its largest stream."""

    source: int
    target: int
    flow_vps: float
    time_s: float
    length_m: float
    main_stream: Stream


@dataclass(frozen=True)
class LaneLoad:
    """One lane at a stop line, with the share of each movement that uses it."""

    link: int
    index: int
    shares: dict[Movement, float]
    load: float
    """The flow ratio: the share of time for which it needs a green."""


class NetworkLoads:
    def __init__(self, network: Network, demand: Demand) -> None:
        self.network, self.slice_s, self.member_count = network, demand.slice_s, demand.member_count
        self.total_vph, self._blocked = demand.total_vph, {*demand.blocked_lanes, *demand.closed_lanes}
        self._closed = demand.closed_lanes
        paths, movements = RouteArrays(network, demand.routes), list(network.movements)
        legs = LegArrays._make(column[demand.mean_vph[paths.legs.route] > 0] for column in paths.legs)
        self.streams = _build_streams(legs, demand.mean_vph[legs.route] / 3600, movements, demand.routes)
        shape = len(movements), len(demand.routes)
        uses = build_incidence_matrix(np.column_stack([legs.movement, legs.route]), shape)
        slices_vps = uses @ demand.flows_vph.T / 3600
        self.slices_vps: dict[Movement, Floats] = dict(zip(movements, slices_vps, strict=True))
        self.flow_vps: dict[Movement, float] = dict(zip(movements, slices_vps.mean(axis=1).tolist(), strict=True))
        default_type, weights = VehicleType(), demand.mean_vph + 1e-9
        types = [demand.types.get(name, default_type) for name in demand.vehicle_types]
        sizes = np.array([[kind.spacing_m, kind.headway_s] for kind in [*types, default_type]])
        passing = (uses @ weights)[:, None] + 1e-12
        means = (uses @ (sizes[:-1] * weights[:, None]) + 1e-12 * sizes[-1]) / passing
        self.mean_vehicle = {m: VehicleType(*mean) for m, mean in zip(movements, means.tolist(), strict=True)}
        classes, leg_flows_vps = (
            np.array([kind.vehicle_class for kind in types], str),
            demand.mean_vph[legs.route] / 3600,
        )
        self.transit_flows_vps: dict[str, Floats] = {
            name: np.bincount(legs.link, leg_flows_vps * (classes == name)[legs.route], len(network.links)).astype(
                float
            )
            for name in sorted(TRANSIT_CLASSES.intersection(classes.tolist()))
        }
        """By vehicle class, the flow on each link."""

    def replace_signals(self, network: Network) -> NetworkLoads:
        """The same loads on `network`, which may differ from this one only in its signals' programs and limits."""
        loads = copy.copy(self)
        loads.network = network
        return loads

    def compute_headway_s(self, movement: Movement, vehicle: VehicleType | None = None) -> float:
        """The saturation headway: the time headway, plus the time to travel one spacing at the turn's speed."""
        limit_mps, vehicle = self.network.movements[movement][0].speed_mps, vehicle or self.mean_vehicle[movement]
        speed_factor: float = min(1, limit_mps / DISCHARGE.reference_speed_mps) ** DISCHARGE.turn_speed_exponent
        return vehicle.headway_s + DISCHARGE.reaction_s + vehicle.spacing_m / (DISCHARGE.speed_mps * speed_factor)

    def get_link_index(self, movement: Movement, lane: int) -> int:
        return next(c.link_index for c in self.network.movements[movement] if c.lane == lane)

    @cached_property
    def lanes(self) -> list[LaneLoad]:
        """Spread each link's movements over its lanes so that these are as evenly loaded as their routes allow."""
        lanes, restricted = [], self._compute_restricted_shares()
        for index, link in enumerate(self.network.links):
            movements = [(link.edge, target) for target in link.exits]
            classes = []
            for row, movement in enumerate(movements):
                marked = frozenset(connection.lane for connection in self.network.movements[movement])
                connected = (
                    c for c in self.network.movements[movement] if (movement[1], c.target_lane) not in self._closed
                )
                usable = {c.lane for c in connected if (link.edge, c.lane) not in self._blocked} or marked
                parts = restricted.get(movement, {})
                for lane_set, share in [(marked, max(0, 1 - sum(parts.values()))), *parts.items()]:
                    classes.append((row, share, [lane in (lane_set & usable or usable) for lane in link.lanes]))
            rows, class_shares, shares = (np.array(column) for column in zip(*classes, strict=True))
            even = shares / shares.sum(axis=1, keepdims=True)
            shares = even.copy()
            flow_ratios = np.array([self.flow_vps[m] * self.compute_headway_s(m) + 1e-9 for m in movements])
            for _ in range(12 if min(shares.shape) > 1 else 0):
                shares /= (flow_ratios[rows] * class_shares) @ shares + 1e-18
                shares /= shares.sum(axis=1, keepdims=True)
            shares += DISCHARGE.random_lane_share * (even - shares)
            shares = ((rows == np.arange(len(movements))[:, None]) * class_shares) @ shares
            for lane, column, load in zip(link.lanes, shares.T.tolist(), (flow_ratios @ shares).tolist(), strict=True):
                lane_shares = {movement: share for movement, share in zip(movements, column, strict=True) if share > 0}
                lanes.append(LaneLoad(index, lane, lane_shares, load))
        return lanes

    def _compute_restricted_shares(self) -> dict[Movement, dict[frozenset[int], float]]:
        """For each movement, the shares of its flow that keep to some of its lanes for a signal close downstream."""
        shares: dict[Movement, dict[frozenset[int], float]] = defaultdict(lambda: defaultdict(float))
        for stream in self.streams:
            weight = math.exp(-stream.length_m / DISCHARGE.lane_change_m)
            if stream.source and weight > 0.1 and len(self.network.movements[stream.source]) > 1:
                lanes = _find_continuing_lanes(self.network, stream.edges)
                shares[stream.source][lanes] += weight * stream.flow_vps / self.flow_vps[stream.source]
        return shares

    @cached_property
    def link_signal(self) -> Ints:
        return np.array([self.network.signal_index[link.signal] for link in self.network.links], dtype=np.int64)

    @cached_property
    def link_flow_vps(self) -> Floats:
        return np.array([sum(self.flow_vps[link.edge, target] for target in link.exits) for link in self.network.links])

    @cached_property
    def link_length_m(self) -> Floats:
        distance_mps = np.zeros(len(self.network.links))
        for stream in self.streams:
            distance_mps[self.network.link_by_movement[stream.target]] += stream.flow_vps * stream.length_m
        return np.asarray(distance_mps / np.maximum(self.link_flow_vps, 1e-9))

    def get_signal_index(self, movement: Movement) -> int:
        return int(self.link_signal[self.network.link_by_movement[movement]])

    @cached_property
    def arcs(self) -> list[SignalArc]:
        between: dict[tuple[int, int], list[Stream]] = defaultdict(list)
        for stream in self.streams:
            if stream.source and self.get_signal_index(stream.source) != self.get_signal_index(stream.target):
                between[self.get_signal_index(stream.source), self.get_signal_index(stream.target)].append(stream)
        arcs = []
        for (source, target), streams in sorted(between.items()):
            main = max(streams, key=lambda stream: stream.flow_vps)
            arcs.append(SignalArc(source, target, sum(s.flow_vps for s in streams), main.time_s, main.length_m, main))
        return arcs


def _build_streams(
    legs: LegArrays, flows_vps: Floats, movements: list[Movement], routes: Sequence[Route]
) -> list[Stream]:
    source = np.full(len(legs.route), len(movements))
    source[legs.following] = legs.movement[legs.following - 1]
    _, first, stream = np.unique(source * len(movements) + legs.movement, return_index=True, return_inverse=True)
    flow_vps, time_s, length_m = (np.bincount(stream, flows_vps * values) for values in (1, legs.time_s, legs.length_m))
    order, by_index = np.argsort(first), [*movements, None]
    positions = legs.route[first], legs.last_edge[first - 1], legs.last_edge[first] + 2
    columns = source[first], legs.movement[first], flow_vps, time_s / flow_vps, length_m / flow_vps, *positions
    rows = zip(*(column[order].tolist() for column in columns), strict=True)
    return [
        Stream(by_index[before], movements[movement], flow, time, length, routes[route][start:end])
        for before, movement, flow, time, length, route, start, end in rows
    ]


def _find_continuing_lanes(network: Network, edges: Route) -> frozenset[int]:
    """Return the lanes of `edges[0]` from which a vehicle follows `edges` with the fewest lane changes."""
    *movements, last = pairwise(edges)
    lanes = {connection.lane for connection in network.movements[last]}
    for movement in reversed(movements):
        # A connection holds its highest target lane, and also reaches those above the previous connection's.
        change_counts, lowest = {}, 0
        for connection in sorted(network.movements[movement], key=lambda c: c.lane):
            lowest = min(lowest, connection.target_lane)
            change_counts[connection.lane] = min(max(0, lowest - lane, lane - connection.target_lane) for lane in lanes)
            lowest = connection.target_lane + 1
        lanes = {lane for lane, count in change_counts.items() if count == min(change_counts.values())}
    return frozenset(lanes)
