"""Attributes the delay, stops and CO2 in SUMO's trip output to links."""

import xml.etree.ElementTree as ET
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from graphtsc.networks.arrays import Floats
from graphtsc.networks.modes import DelayTotal
from graphtsc.networks.objective import CO2
from graphtsc.networks.paths import RouteArrays
from graphtsc.networks.roads import Network, Route
from graphtsc.networks.trial import TripTotals

STOP_DELAY_S = 6
"""The approximate time lost by decelerating to a stop and accelerating. A smaller delay implies no stop."""
GREEN_WAVE_TIME_FACTOR = 1.25
"""The ratio of a slow driver's unimpeded travel time to the free-flow time."""


@dataclass(frozen=True)
class Journey:
    route: Route
    due_s: float
    exits_s: list[float]
    dwells_s: Sequence[tuple[float, float]] = ()
    """The start and end of each completed scheduled stop, such as a bus's."""


def read_journeys(path: Path) -> dict[str, Journey]:
    journeys = {}
    for vehicle in ET.parse(path).getroot():
        route = vehicle.find("route")
        if vehicle.tag == "vehicle" and route is not None and vehicle.attrib["depart"][0].isdigit():
            exits_s = [time_s for time_s in map(float, route.get("exitTimes", "").split()) if time_s >= 0]
            edges = tuple(route.attrib["edges"].split())
            stops = [(float(stop.get("started", -1)), float(stop.get("ended", -1))) for stop in vehicle.iter("stop")]
            dwells_s = [(started_s, ended_s) for started_s, ended_s in stops if 0 <= started_s <= ended_s]
            journeys[vehicle.attrib["id"]] = Journey(edges, float(vehicle.attrib["depart"]), exits_s, dwells_s)
    return journeys


def compute_stop_weights(delay_s: Floats) -> Floats:
    """The relative shares of a trip's stops for parts of it with these delays."""
    return np.asarray(np.clip(delay_s - STOP_DELAY_S, 0, 60) ** 0.25)


def attribute_to_links(
    network: Network,
    journeys: dict[str, Journey],
    trips: Sequence[ET.Element],
    from_s: int,
    end_s: int,
    classes: Mapping[str, str],
) -> tuple[Floats, Floats, TripTotals]:
    """Return measures and vehicle counts by link, with an extra row for travel after a route's last signal.

    Delay comes from the times at which a vehicle crossed each stop line. SUMO gives stops and CO2 for whole trips:
    stops are attributed to the links that delayed the vehicle, and CO2 in proportion to the time on each link.
    `classes` gives the vehicle class of each vehicle type.
    """
    remainder_row = len(network.links)
    rows, sums, waves, by_class = [], np.zeros(4), [], dict[str, DelayTotal]()
    routes = [route for route in {j.route for j in journeys.values()} if all(map(network.edges.__contains__, route))]
    legs = dict(zip(routes, RouteArrays(network, routes).get_legs_by_route(), strict=True))
    for index, trip in enumerate(trips):
        journey = journeys.get(trip.get("id", ""))
        if trip.tag != "tripinfo" or not journey or journey.route not in legs:
            continue
        emissions, entered_s = trip.find("emissions"), float(trip.attrib["depart"])
        grams = np.nan if emissions is None else float(emissions.attrib["CO2_abs"]) / 1000
        trip_values = index, float(trip.attrib["waitingCount"]), grams, end_s if entered_s < 0 else entered_s
        start_s, arrival_s = journey.due_s, float(trip.attrib["arrival"])
        trip_end_s, distance_m = end_s if arrival_s < 0 else arrival_s, max(0, float(trip.attrib["routeLength"]))
        sums += arrival_s >= 0, trip_end_s - start_s, float(trip.attrib["waitingTime"]), distance_m
        vehicle_class = classes.get(trip.get("vType", "").partition("@")[0], "passenger")
        count, lost_s = by_class.get(vehicle_class, DelayTotal())
        lost_s += float(trip.attrib["timeLoss"]) + float(trip.attrib["departDelay"])
        by_class[vehicle_class] = DelayTotal(count + 1, lost_s)
        passed = ""  # For each signal crossed: "+" without a stop, "-" with one.
        for leg in legs[journey.route]:
            crossed = leg.last_edge < len(journey.exits_s)
            stop_s = journey.exits_s[leg.last_edge] if crossed else end_s
            spent_s = stop_s - start_s
            delay_s = spent_s - (leg.time_s if crossed else min(leg.time_s, spent_s))
            rows.append((leg.link, start_s, stop_s, delay_s, *trip_values))
            start_s = stop_s
            if not crossed:
                break
            passed += "-+"[spent_s < GREEN_WAVE_TIME_FACTOR * leg.time_s + STOP_DELAY_S]
        else:
            rows.append((remainder_row, start_s, trip_end_s, STOP_DELAY_S + 0.1, *trip_values))
        if len(passed) >= 3:
            waves.append("+++" in passed)
    link, start, stop, delay, trip_index, stops, co2, entered = np.array(rows).reshape(-1, 8).T
    link, trip_index = link.astype(int), trip_index.astype(int)

    def normalize_by_trip(weights: Floats) -> Floats:
        return np.asarray(weights / np.maximum(np.bincount(trip_index, weights)[trip_index], 1e-9))

    def sum_by_link(values: Floats) -> Floats:
        measured = np.clip((stop - from_s) / np.maximum(stop - start, 1e-9), 0, 1)
        return np.bincount(link, values * measured, remainder_row + 1).astype(float)

    driven_s = np.maximum(0, stop - np.maximum(start, entered))
    totals = np.zeros((remainder_row + 1, 3))
    stop_shares = normalize_by_trip(compute_stop_weights(delay))
    totals[:, :CO2] = np.transpose([sum_by_link(delay), sum_by_link(stops * stop_shares)])
    # Each link's CO2 rate from the sampled vehicles, shrunk towards the network's rate with a weight of 300 s.
    sampled_g = sum_by_link(np.nan_to_num(co2) * normalize_by_trip(driven_s))
    sampled_s = sum_by_link(driven_s * np.isfinite(co2))
    rate = sampled_g.sum() / max(float(sampled_s.sum()), 1)
    totals[:, CO2] = sum_by_link(driven_s) * (sampled_g + 300 * rate) / (sampled_s + 300)
    green_wave = float(np.mean(waves)) if waves else None
    trip_totals = TripTotals(int(sums[0]), sums[1], sums[2], sums[3], green_wave, by_class)
    return np.maximum(totals, 0), sum_by_link(np.ones(len(link))), trip_totals
