"""Builds the flow model's network: stop-line queues, their upstream feeds and their service windows."""

import math
from collections import defaultdict
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np

from graphtsc.networks.arrays import Floats, Ints, compute_offsets
from graphtsc.networks.batch import PlanLayout
from graphtsc.networks.loads import LaneLoad, NetworkLoads
from graphtsc.networks.roads import Movement, Network
from graphtsc.surrogate.hyperparameters import QUEUE

MOVING, YIELDING = "GgOos", "gos"


class KernelConstants(NamedTuple):
    """The fields of `QueueParameters` that the compiled kernel reads."""

    gap_wait_s: np.float32
    overflow_margin: np.float32
    overflow_scale: np.float32
    yield_overflow_margin: np.float32
    stop_loss_s: np.float32
    spillback_cost: np.float32


class Queues(NamedTuple):
    """Flat arrays for the compiled kernel. Each `first_*` holds CSR offsets into the arrays that follow it."""

    first_phase: Ints
    first_queue: Ints
    signal: Ints
    flow_vps: Floats
    slices_vps: Floats
    storage: Floats
    dispersion_s: Floats
    first_feed: Ints
    feed_signal: Ints
    feed_time_s: Floats
    first_part: Ints
    part_queue: Ints
    part_vps: Floats
    first_window: Ints
    window_phases: Ints
    windows: Floats
    first_follower: Ints
    followers: Ints
    slice_s: float
    member_count: int
    constants: KernelConstants


class _Service(NamedTuple):
    """The discharge rate and yielding behaviour of a queue during one phase."""

    rate_vps: float
    yielding_share: float
    gap_rate_vps: float
    opposing_saturation: float


@dataclass(frozen=True)
class _Queue:
    link: int
    lanes: int
    shares: dict[Movement, float]
    services: tuple[_Service | None, ...]


def build_queues(loads: NetworkLoads, layout: PlanLayout) -> tuple[Queues, Ints]:
    """Return the queues and the link index of each. Lanes without traffic have no queue."""
    network, queues = loads.network, _pool_lanes(loads)
    signal = np.array([loads.link_signal[queue.link] for queue in queues], dtype=np.int64)
    queue_shares: dict[Movement, list[tuple[int, float]]] = defaultdict(list)
    for index, queue in enumerate(queues):
        for movement, share in queue.shares.items():
            queue_shares[movement].append((index, share))
    arriving: list[dict[tuple[int, int], list[tuple[int, float, float]]]] = [defaultdict(list) for _ in queues]
    for stream in loads.streams:
        for source, leaving in queue_shares[stream.source] if stream.source else ():
            for target, joining in queue_shares[stream.target]:
                # Streams from one signal share a feed unless their path lengths differ.
                key = int(signal[source]), round(math.log(stream.length_m / 10 + 3) * 3)
                arriving[target][key].append((source, stream.flow_vps * leaving * joining, stream.time_s))
    feed_signal, feed_time_s, parts, dispersion_s = [], [], [], []
    followers: list[set[int]] = [set() for _ in queues]
    for target, feeds in enumerate(arriving):
        mean_time_s = _compute_mean_time_s([stream for streams in feeds.values() for stream in streams])
        dispersion_s.append(QUEUE.min_dispersion_s + QUEUE.dispersion * mean_time_s)
        for (source_signal, _), streams in feeds.items():
            flows_vps: dict[int, float] = defaultdict(float)
            for source, flow_vps, _ in streams:
                flows_vps[source] += flow_vps
                followers[source].add(target)
            parts.append(flows_vps)
            feed_signal.append(source_signal)
            travel_time_s = QUEUE.cruise_factor * _compute_mean_time_s(streams) + QUEUE.acceleration_loss_s
            feed_time_s.append(max(0, travel_time_s - dispersion_s[-1]))
    slices_vps = [sum(loads.slices_vps[m] * share for m, share in queue.shares.items()) for queue in queues]
    windows = [_build_service_windows(queue.services, layout.first_phase[signal[i]]) for i, queue in enumerate(queues)]
    entries = _find_upstream_edges(network)

    def to_floats(values: object, *shape: int) -> Floats:
        return np.array(values, dtype=np.float32).reshape(shape or -1)

    def to_ints(values: object, *shape: int) -> Ints:
        return np.array(values, dtype=np.int64).reshape(shape or -1)

    return Queues(
        layout.first_phase,
        np.searchsorted(signal, np.arange(len(network.signals) + 1)),
        signal,
        to_floats([np.mean(flows) for flows in slices_vps]),
        to_floats(slices_vps, len(queues), -1 if queues else 1),
        to_floats([_compute_storage(loads, queue, entries) for queue in queues]),
        to_floats(dispersion_s),
        compute_offsets([len(feeds) for feeds in arriving]),
        to_ints(feed_signal),
        to_floats(feed_time_s),
        compute_offsets([len(flows) for flows in parts]),
        to_ints([source for flows in parts for source in flows]),
        to_floats([flow for flows in parts for flow in flows.values()]),
        compute_offsets([len(items) for items in windows]),
        to_ints([phases for items in windows for phases, _ in items], -1, 2),
        to_floats([values for items in windows for _, values in items], -1, 8),
        compute_offsets([len(items) for items in followers]),
        to_ints([follower for items in followers for follower in sorted(items)]),
        float(loads.slice_s),
        loads.member_count,
        KernelConstants._make(np.float32(getattr(QUEUE, name)) for name in KernelConstants._fields),
    ), to_ints([queue.link for queue in queues])


def _compute_mean_time_s(streams: list[tuple[int, float, float]]) -> float:
    return sum(flow * time for _, flow, time in streams) / max(1e-12, sum(flow for _, flow, _ in streams))


def _pool_lanes(loads: NetworkLoads) -> list[_Queue]:
    """Create one queue per lane, merging the lanes of a link that have similar loads and the same service."""
    network = loads.network
    opposing_flows: dict[tuple[int, int], list[tuple[float, float]]] = defaultdict(list)
    for lane in loads.lanes:
        for movement, share in lane.shares.items():
            key = int(loads.link_signal[lane.link]), loads.get_link_index(movement, lane.index)
            opposing_flows[key].append((loads.flow_vps[movement] * share, lane.load))
    pools: dict[object, _Queue] = {}
    first_load: dict[object, float] = {}
    for lane in loads.lanes:
        if lane.load < 1e-6:
            continue
        states = network.signal_models[network.links[lane.link].signal].states
        services = tuple(_compute_service(loads, lane, state, opposing_flows) for state in states)
        green_patterns = {tuple(s[loads.get_link_index(m, lane.index)] in MOVING for s in states) for m in lane.shares}
        is_separate = len(green_patterns) > 1 or any(service and service.yielding_share > 0.02 for service in services)
        pool_key: object = lane.link, lane.index if is_separate else green_patterns.pop()
        if abs(math.log(lane.load / first_load.setdefault(pool_key, lane.load))) > QUEUE.pooling_load_tolerance:
            pool_key = lane.link, lane.index
        other = pools.get(pool_key, _Queue(lane.link, 0, {}, (None,) * len(states)))
        pools[pool_key] = _Queue(
            lane.link,
            other.lanes + 1,
            {m: other.shares.get(m, 0) + lane.shares.get(m, 0) for m in other.shares | lane.shares},
            tuple(
                added._replace(rate_vps=added.rate_vps + pooled.rate_vps, yielding_share=0)
                if added and pooled
                else added
                for added, pooled in zip(services, other.services, strict=True)
            ),
        )
    return list(pools.values())


def _compute_service(
    loads: NetworkLoads, lane: LaneLoad, state: str, opposing_flows: dict[tuple[int, int], list[tuple[float, float]]]
) -> _Service | None:
    signal = int(loads.link_signal[lane.link])
    total = moving = flow_ratio = yielding = opposing_vps = opposing_saturation = 0.0
    for movement, share in lane.shares.items():
        flow_vps = loads.flow_vps[movement] * share
        connection = next(c for c in loads.network.movements[movement] if c.lane == lane.index)
        total += flow_vps
        if state[connection.link_index] not in MOVING:
            continue
        # Lanes that merge into one target lane inside the junction share its saturation flow.
        merging_count = sum(c.target_lane == connection.target_lane for c in loads.network.movements[movement])
        moving += flow_vps
        flow_ratio += flow_vps * loads.compute_headway_s(movement) * merging_count
        opposing = [
            foe for index in connection.yields_to if state[index] in "GgO" for foe in opposing_flows[signal, index]
        ]
        if state[connection.link_index] in YIELDING and (foe_vps := sum(flow for flow, _ in opposing)) > 1e-4:
            yielding += flow_vps
            opposing_vps += flow_vps * foe_vps
            opposing_saturation += flow_vps * max(min(saturation, 4 * flow) for flow, saturation in opposing)
    if moving < 0.05 * total:
        return None
    discharge = QUEUE.typical_discharge
    unblocked = sum((moving / total) ** index for index in range(1, discharge + 1)) / discharge
    rate_vps = unblocked * moving / flow_ratio
    if not yielding:
        return _Service(round(rate_vps, 4), 0, 1, 0)
    opposing_vps /= yielding
    gaps_vps = opposing_vps * math.exp(-opposing_vps * QUEUE.critical_gap_s)
    gaps_vps /= 1 - math.exp(-opposing_vps * QUEUE.follow_up_s)
    return _Service(
        rate_vps,
        yielding / moving,
        gaps_vps,
        min(0.95, QUEUE.opposing_discharge_factor * opposing_saturation / yielding),
    )


def _build_service_windows(
    services: tuple[_Service | None, ...], first_phase: int
) -> list[tuple[list[int], list[float]]]:
    """For each run of phases with equal service, return [first, last phase] and the window's values.

    Those are [start lag, end lag, *service, turns at its end, blocked share of the opposing queue's discharge].
    """
    count = len(services)
    start = next((phase for phase in range(count) if services[phase] != services[phase - 1]), 0)
    windows = []
    for service, run in groupby(((start + step) % count for step in range(count)), services.__getitem__):
        first, *_, last = list(run) * 2
        if service:
            start_lag_s = 0 if services[first - 1] else QUEUE.start_loss_s
            end_lag_s = 0 if services[(last + 1) % count] else QUEUE.yellow_use_s
            turn_count = QUEUE.continued_turn_count if services[(last + 1) % count] else QUEUE.end_turn_count
            # The probability that one of the first vehicles has to yield, which blocks the lane.
            blocking = 1 - (1 - service.yielding_share) ** (QUEUE.typical_discharge / 2)
            values = [start_lag_s, end_lag_s, *service, turn_count, QUEUE.opposed_start_share * blocking]
            windows.append(([first_phase + first, first_phase + last], values))
    return windows


def _find_upstream_edges(network: Network) -> dict[str, list[str]]:
    entries = defaultdict(list)
    for (source, target), connections in network.movements.items():
        if connections[0].direction != "t":
            entries[target].append(source)
    return entries


def _compute_storage(loads: NetworkLoads, queue: _Queue, entries: dict[str, list[str]]) -> float:
    """Return the mean queue, in vehicles, above which a queue blocks the upstream junction or lanes."""
    network = loads.network
    edge = network.edges[network.links[queue.link].edge]
    length_m, lanes = edge.length_m, len(edge.lanes)
    for _ in range(8):
        upstream = [
            network.edges[name] for name in entries.get(edge.id, ()) if (name, edge.id) not in network.link_by_movement
        ]
        if not upstream or length_m > 300:
            break
        edge = max(upstream, key=lambda other: (len(other.lanes), other.speed_mps))
        length_m += QUEUE.upstream_storage_share * edge.length_m * min(1, len(edge.lanes) / lanes)
    space_m = np.mean([loads.mean_vehicle[movement].spacing_m for movement in queue.shares])
    vehicle_count, half_sigmas = length_m / space_m + 1, QUEUE.spillback_sigmas / 2
    # Solve q + spillback_sigmas * sqrt(q) = vehicle_count for the mean queue q.
    return float(queue.lanes * (math.sqrt(vehicle_count + half_sigmas**2) - half_sigmas) ** 2)
