"""The GRAPH-TSC paper's five demand scenarios, for any network."""

import xml.etree.ElementTree as ET
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np

from graphtsc.adapters.sumo import xmlfile
from graphtsc.adapters.sumo.simulation import OBSTACLE_SETBACK_M
from graphtsc.networks.arrays import Floats
from graphtsc.networks.demand import DEFAULT_TYPE, Demand, Departure
from graphtsc.networks.errors import InputError
from graphtsc.networks.loads import NetworkLoads
from graphtsc.networks.roads import Network
from graphtsc.networks.routing import sample_routes

SCENARIOS = "steady", "S1", "S2", "S3", "S4", "S5"
"""Weekday, weekend, incident, event and gradual shift: see docs/networks.md."""
SLICE_S, ATTRACTION_SPREAD, DISTANCE_DECAY_M = 300, 0.4, 4000
TIDAL_FLOW_SHARE, OFF_PEAK_FACTOR, WEEKEND_FACTOR, SURGE_SHARE, SHIFT_SHARE = 0.35, 0.6, 0.7, 0.3, 0.8


@dataclass(frozen=True)
class Incident:
    edge: str
    lane: int
    from_s: int
    until_s: int
    closed: bool
    """If false, each vehicle in the lane stops briefly at the obstacle and then passes it."""


@dataclass(frozen=True)
class Traffic:
    demand: Demand
    begin_s: int
    end_s: int
    incident: Incident | None = None


def build_gravity_demand(network: Network, vph: float, mix: Mapping[str, float], seed: int) -> Demand:
    """A gravity model: random origin and destination weights, decaying with distance. `mix` is by vehicle type."""
    rng = np.random.default_rng([seed, 5])
    shares = sample_routes(network, min(40_000, 3000 + 120 * len(network.signals)), rng)
    if not shares:
        raise InputError("the network has no route that a car can drive")
    attraction = dict(zip(network.edges, rng.lognormal(0, ATTRACTION_SPREAD, (len(network.edges), 2)), strict=True))
    keys = sorted((route, kind) for route in shares for kind in mix or {DEFAULT_TYPE: 1})
    lengths_m = np.array([sum(network.edges[edge].length_m for edge in route) for route, _ in keys])
    weights = np.exp(-lengths_m / DISTANCE_DECAY_M) * [
        shares[route] * attraction[route[0]][0] * attraction[route[-1]][1] * mix.get(kind, 1) for route, kind in keys
    ]
    return Demand(tuple(k[0] for k in keys), tuple(k[1] for k in keys), (vph * weights / weights.sum())[None], 3600, {})


def parse_scenario_name(text: str) -> str:
    if (name := text.upper().replace("STEADY", "steady")) not in SCENARIOS:
        raise InputError(f"scenario {text!r} is not one of {', '.join(SCENARIOS)}")
    return name


def build_traffic(network: Network, base: Demand, scenario: str, begin_s: int, end_s: int, seed: int) -> Traffic:
    scenario, slices = parse_scenario_name(scenario), 3 * max(1, round((end_s - begin_s) / SLICE_S / 3))
    time = ((np.arange(slices) + 0.5) / slices)[:, None]
    middle, flows_vph = np.abs(time - 0.5) < 1 / 6, base.mean_vph
    ends = np.array([(network.edges[route[0]].shape[0], network.edges[route[-1]].shape[-1]) for route in base.routes])
    heading = (ends[:, 1] - ends[:, 0]) / (np.linalg.norm(ends[:, 1] - ends[:, 0], axis=1, keepdims=True) + 1e-9)

    def normalize_factors(factors: Floats) -> Floats:
        return np.asarray(factors * flows_vph.sum() / (factors @ flows_vph)[:, None])

    factors: Floats = np.ones((slices, len(flows_vph)))
    if scenario == "S1":
        tidal_factors = 1 + TIDAL_FLOW_SHARE * np.sign(0.5 - time) * ~middle * heading[:, 0]
        factors = normalize_factors(tidal_factors) * np.where(middle, OFF_PEAK_FACTOR, 1)
    elif scenario == "S2":
        route_factors = np.random.default_rng([seed, 6]).lognormal(0, ATTRACTION_SPREAD, (1, len(flows_vph)))
        factors = WEEKEND_FACTOR * normalize_factors(route_factors) * (1 - 0.15 * np.cos(2 * np.pi * time))
    elif scenario == "S4":
        factors = 1 + SURGE_SHARE * middle * (ends > ends.mean(axis=(0, 1))).all(axis=2).any(axis=1)
    elif scenario == "S5":
        shift = SHIFT_SHARE * np.cos(np.pi * np.clip(1.7 * time - 0.15, 0, 1))
        factors = normalize_factors(1 + shift * (2 * heading[:, 0] ** 2 - 1))
    demand = replace(base, flows_vph=factors * flows_vph, slice_s=(end_s - begin_s) / slices)
    third_s = (end_s - begin_s) // 3
    incident = _choose_incident(network, base, begin_s + third_s, end_s - third_s) if scenario == "S3" else None
    return Traffic(demand, begin_s, end_s, incident)


def _choose_incident(network: Network, demand: Demand, from_s: int, until_s: int) -> Incident:
    """Close a lane of the busiest link whose movements all have another lane. If none does, only obstruct one."""
    links = [network.links[index] for index in np.argsort(-NetworkLoads(network, demand).link_flow_vps)]
    links = [link for link in links if network.edges[link.edge].length_m > 30]
    if not links:
        raise InputError("S3 needs an approach that is over 30 m long")
    for link in links:
        exits = [network.movements[link.edge, target] for target in link.exits]
        for lane in link.lanes:
            if all(any(connection.lane != lane for connection in connections) for connections in exits):
                return Incident(link.edge, lane, from_s, until_s, closed=True)
    return Incident(links[0].edge, links[0].lanes[0], from_s, until_s, closed=False)


def write_routes(path: Path, network: Network, traffic: Traffic, types: list[ET.Element], seed: int) -> None:
    departures = traffic.demand.sample_departures(traffic.begin_s, traffic.end_s, np.random.default_rng([seed, 7]))
    vehicles = []
    for index, departure in enumerate(departures):
        start = {"depart": int(departure.time_s), "departLane": "best", "departSpeed": "max"}
        vehicles.append(xmlfile.create_element("vehicle", id=index, type=departure.vehicle_type, **start))
        vehicles[-1].append(xmlfile.create_element("route", edges=" ".join(departure.route)))
    if traffic.incident:
        _insert_incident(network, traffic.incident, departures, vehicles)
    xmlfile.write_document(path, "routes", [*types, *vehicles])


def _insert_incident(
    network: Network, incident: Incident, departures: Sequence[Departure], vehicles: list[ET.Element]
) -> None:
    edge, lane, from_s = incident.edge, incident.lane, incident.from_s
    position_m = round(network.edges[edge].length_m - OBSTACLE_SETBACK_M, 1)
    stop = partial(xmlfile.create_element, "stop", lane=f"{edge}_{lane}", endPos=position_m)
    if incident.closed:
        start = {"depart": from_s, "departLane": lane, "departPos": position_m - 6}
        obstacle = xmlfile.create_element("vehicle", id="incident", **start, insertionChecks="collision")
        obstacle.extend([xmlfile.create_element("route", edges=edge), stop(until=incident.until_s)])
        vehicles.insert(sum(departure.time_s < from_s for departure in departures), obstacle)
        return
    turns = {turn for turn, arcs in network.movements.items() if turn[0] == edge and any(a.lane == lane for a in arcs)}
    for departure, vehicle in zip(departures, vehicles, strict=True):
        if from_s <= departure.time_s < incident.until_s and not turns.isdisjoint(pairwise(departure.route)):
            vehicle.append(stop(duration=1))
