"""Each vehicle's passages through signals, from SUMO's trip output and the times at which it left each edge."""

import xml.etree.ElementTree as ET
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from graphtsc.adapters.sumo.journeys import STOP_DELAY_S, Journey, compute_stop_weights
from graphtsc.networks.arrays import Floats, Ints
from graphtsc.networks.paths import RouteArrays
from graphtsc.networks.roads import Network

APPROACH_M = 300
"""Delay on an edge that ends further upstream counts only if the queue reaches it."""
PACE_RANGE = 0.4, 10
"""The limits of a vehicle's free-flow time over that at the speed limits. A teleport distorts the ratio."""


class Passages(NamedTuple):
    """One value for each vehicle and stop line that it crossed or was approaching when the run ended."""

    trip: Ints
    link: Ints
    movement: Ints
    previous: Ints
    """The trip's previous signalled movement, or -1. Movements are numbered in the network's order."""
    arrival_s: Floats
    """When it would have reached the stop line without delay."""
    crossing_s: Floats
    """Infinite if it had not crossed."""
    is_queued: np.ndarray
    delay_s: Floats
    stop_count: Floats
    travel_s: Floats
    """From the previous stop line, or from when the trip was due to start."""
    driven_s: Floats
    """The part of `travel_s` that it spent in the network."""


def find_passages(
    network: Network, journeys: Sequence[Journey], trips: Sequence[ET.Element], end_s: int, junction_loss_s: Floats
) -> Passages:
    """`trips` has the `tripinfo` of each journey, and `junction_loss_s` each movement's time loss in its junction.

    A step is one edge of one trip. A passage's delay is the difference between two steps' cumulative delays.
    """
    paths = RouteArrays(network, [journey.route for journey in journeys])
    legs, trip, first = paths.legs, paths.route, paths.first_step[:-1]
    keys = "depart", "departPos", "routeLength", "duration", "timeLoss", "departDelay", "stopTime", "waitingCount"
    values = np.array([[each.attrib[key] for key in keys] for each in trips], float).reshape(-1, len(keys))
    depart_s, depart_m, driven_m, duration_s, loss_s, depart_delay_s, dwell_s, stop_count = values.T
    due_s, trip_delay_s = np.array([journey.due_s for journey in journeys]), loss_s + depart_delay_s

    # Both cumulative sums continue across trips, so that one interpolation serves all of them.
    edge_costs = np.array([(edge.time_s, edge.length_m) for edge in network.edges.values()])[paths.edge]
    turn_costs = np.array([*((c.time_s, c.time_s * c.speed_mps) for c, *_ in network.movements.values()), (0, 0)])
    ends = np.cumsum(edge_costs + turn_costs[np.roll(paths.movement, 1)], axis=0)
    nominal_s, distance_m = ends.T
    start_m = distance_m[first] - edge_costs[first, 1] + np.maximum(depart_m, 0)
    start_s, reached_s = np.interp(
        [start_m, start_m + np.maximum(driven_m, 0)], np.r_[0, distance_m], np.r_[0, nominal_s]
    )
    pace = np.clip((duration_s - loss_s - dwell_s) / np.maximum(reached_s - start_s, 1e-9), *PACE_RANGE)
    pace[reached_s - start_s < 1] = 1

    exit_s, scheduled_s = np.full(len(trip), np.inf), np.zeros(len(trip))
    for index, journey in zip(first.tolist(), journeys, strict=True):
        exits_s = journey.exits_s[: len(journey.route)]
        exit_s[index : index + len(exits_s)] = exits_s
        for started_s, ended_s in journey.dwells_s:
            scheduled_s[index : index + len(exits_s)] += np.clip(np.array(exits_s) - started_s, 0, ended_s - started_s)
    lost_s = exit_s - due_s[trip] - pace[trip] * (nominal_s - start_s[trip]) - scheduled_s
    lost_s = np.where(np.isfinite(exit_s), lost_s, trip_delay_s[trip])

    stop = first[legs.route] + legs.last_edge
    is_following = np.diff(legs.route, prepend=-1) == 0
    has_crossed = np.isfinite(exit_s[stop])
    crossed_counts = np.bincount(legs.movement, has_crossed, len(junction_loss_s))
    junction_s = has_crossed * (junction_loss_s / np.maximum(crossed_counts, 1))[legs.movement]
    lost_before_s = np.roll(lost_s, 1)
    lost_before_s[stop + 1] += junction_s
    lost_before_s[first] = 0

    # An approach starts at the first edge of its leg that is near, or from which the speed is under half of free flow.
    leg_start = np.where(is_following, np.roll(stop, 1) + 1, first[legs.route])
    step_counts = stop - leg_start + 1
    offsets, own_stop = np.cumsum(step_counts) - step_counts, np.repeat(stop, step_counts)
    steps = np.arange(step_counts.sum()) + np.repeat(leg_start - offsets, step_counts)
    is_near = distance_m[own_stop] - distance_m[steps] < APPROACH_M
    is_congested = lost_s[own_stop] - lost_before_s[steps] > nominal_s[own_stop] - nominal_s[steps]
    entry = np.minimum.reduceat(np.where(is_near | is_congested, steps, own_stop), offsets)
    queue_s = lost_s[stop] - lost_before_s[entry]

    leg_start_s = np.where(is_following, np.roll(exit_s[stop], 1), due_s[legs.route])
    remaining_s = np.where(has_crossed, 0, np.maximum(0, nominal_s[stop] - reached_s[legs.route]))
    leg_end_s = np.minimum(exit_s[stop], end_s)
    arrival_s = leg_end_s + remaining_s - queue_s
    is_counted = np.isfinite(leg_start_s) & (has_crossed | (arrival_s < end_s))
    delay_s = is_counted * (queue_s + junction_s)

    # SUMO counts stops for whole trips, so they are divided among the parts of the trip that delayed the vehicle.
    weights = compute_stop_weights(delay_s)
    other_weights = compute_stop_weights(trip_delay_s - np.bincount(legs.route, delay_s, len(trips)))
    trip_weights = np.bincount(legs.route, weights, len(trips)) + other_weights
    stops = stop_count[legs.route] * weights / np.maximum(trip_weights[legs.route], 1e-9)
    entered_s = np.where(depart_s < 0, end_s, depart_s)[legs.route]
    columns = (
        *(legs.route, legs.link, legs.movement, np.where(is_following, np.roll(legs.movement, 1), -1)),
        *(arrival_s, exit_s[stop], queue_s > STOP_DELAY_S, delay_s, stops, leg_end_s - leg_start_s),
        np.maximum(0, leg_end_s - np.maximum(leg_start_s, entered_s)),
    )
    return Passages._make(column[is_counted] for column in columns)
