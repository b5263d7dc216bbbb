"""Finds the highest synthetic demand that a network carries without gridlock under Webster's plan."""

import logging
import shutil
import tempfile
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import batched
from pathlib import Path

import numpy as np

from graphtsc.adapters.sumo.prior import read_prior
from graphtsc.adapters.sumo.scenario import Scenario, load_scenario
from graphtsc.adapters.sumo.trials import TrialRunner
from graphtsc.adapters.sumo.twin_simulation import TwinSimulation
from graphtsc.adapters.workers import WorkerPool
from graphtsc.networks.demand import Demand
from graphtsc.networks.errors import InputError
from graphtsc.networks.paths import RouteArrays
from graphtsc.networks.plan import get_installed_plan
from graphtsc.networks.readings import TICK_S, create_stop_line_detectors
from graphtsc.networks.rules import TimingRules
from graphtsc.networks.timeline import create_steady_timelines
from graphtsc.networks.trial import Trial
from graphtsc.twin.scenarios.congestion import CongestionFeedback
from graphtsc.twin.scenarios.demand_patterns import build_gravity_demand
from graphtsc.twin.scenarios.writer import write_scenario

logger = logging.getLogger("graphtsc")
LEVELS, LEVEL_S, TRIAL_HOURS = np.geomspace(0.15, 1, 12), 360, 0.75
MIN_DEPARTURE_SHARE, MIN_TRIP_LENGTH_RATIO = 0.9, 0.8
"""The ramp stops when congestion reduces departures, or the mean trip length, below these fractions."""
MAX_TELEPORT_SHARE, MIN_ARRIVED_SHARE = 0.003, 0.78
"""A trial is gridlocked if the teleported fraction is above the first, or the arrived fraction below the second."""


def find_feasible_demand(net: Path, vph: float, mix: Mapping[str, float], seed: int) -> Demand:
    """Ramp demand up to `vph` while rerouting around congestion. Return the highest level without gridlock."""
    with tempfile.TemporaryDirectory(prefix="graphtsc-") as temp_directory, ThreadPoolExecutor(2) as threads:

        def build_scenario(demand: Demand | float) -> Scenario:
            directory = Path(tempfile.mkdtemp(dir=temp_directory))
            net_copy = Path(shutil.copy(net, directory))
            config = write_scenario(net_copy, directory, "steady", TRIAL_HOURS, demand, seed, mix)
            return load_scenario(config, [], TimingRules(), directory)

        def is_feasible(demand: Demand) -> bool:
            return _runs_without_gridlock(build_scenario(demand), demand.total_vph * TRIAL_HOURS)

        levels = _ramp_demand(build_scenario(vph / 2), vph, mix, seed)[::-1]
        for pair in batched(levels, 2, strict=False):
            for demand, feasible in zip(pair, threads.map(is_feasible, pair), strict=True):
                if feasible:
                    logger.info(f"demand is {demand.total_vph:,.0f} simulated trips an hour")
                    return demand
                logger.info(f"{demand.total_vph:,.0f} trips an hour gridlock under Webster's plan")
    raise InputError(f"{net}: gridlocks even at {vph * LEVELS[0]:,.0f} trips an hour: give --vph to build it anyway")


def _ramp_demand(scenario: Scenario, vph: float, mix: Mapping[str, float], seed: int) -> list[Demand]:
    read_prior(scenario)  # Writes the vehicle type file that SUMO loads.
    network, rng, demands = scenario.network, np.random.default_rng([seed, 10]), list[Demand]()
    base, timelines = build_gravity_demand(network, 1, mix, seed), create_steady_timelines(get_installed_plan(network))
    congestion, shares = CongestionFeedback(network, RouteArrays(network, base.routes)), base.flows_vph
    lengths_m = np.array([sum(network.edges[edge].length_m for edge in route) for route in base.routes])
    detectors = list(create_stop_line_detectors(network).values())
    with WorkerPool(1, partial(TwinSimulation, scenario)) as twin:
        twin.submit(TwinSimulation.start_simulation, 1000, 0, timelines, detectors).result()
        for step, level in enumerate(np.round(vph * LEVELS, -1)):
            for second in range(step * LEVEL_S, (step + 1) * LEVEL_S, TICK_S):
                offered = replace(base, flows_vph=level * shares * congestion.departure_factors)
                departures = offered.sample_departures(second, second + TICK_S, rng)
                tick = twin.submit(TwinSimulation.run_tick, timelines, departures).result()
                congestion.update_delays(tick, (), offered.flows_vph[0] * TICK_S / 3600)
                shares = shares * congestion.route_factors**0.3 / (shares @ congestion.route_factors**0.3)
            congested = shares @ congestion.departure_factors < MIN_DEPARTURE_SHARE
            if demands and (congested or shares @ lengths_m < MIN_TRIP_LENGTH_RATIO * base.flows_vph @ lengths_m):
                break
            demands.append(replace(base, flows_vph=level * shares))
    return demands


def _runs_without_gridlock(scenario: Scenario, trips: float) -> bool:
    with WorkerPool(1, partial(TrialRunner, scenario)) as worker:
        trial = Trial(1000, 0, round(3600 * TRIAL_HOURS), max_teleports=MAX_TELEPORT_SHARE * trips)
        outcome = worker.submit(TrialRunner.run_trial, trial).result()
    enough_arrived = outcome.trips.arrived >= MIN_ARRIVED_SHARE * trips
    return enough_arrived and outcome.teleports <= MAX_TELEPORT_SHARE * outcome.vehicles
