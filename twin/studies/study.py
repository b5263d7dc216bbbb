"""A study's design and its run. Each cell (network, scenario, method, seed) is a file, so a study can resume."""

import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from typing import Any

from graphtsc.adapters.files import write_bytes
from graphtsc.adapters.sumo.scenario import Scenario
from graphtsc.networks.errors import InputError, TwinError
from graphtsc.networks.modes import compute_mode_delays
from graphtsc.networks.objective import CO2, STOPS
from graphtsc.networks.trial import TrialResult
from graphtsc.twin.estimation.workload import load_workload
from graphtsc.twin.field.demand import apply_demand_pattern
from graphtsc.twin.planning.trial_executor import open_trial_executor
from graphtsc.twin.scenarios.demand_patterns import parse_scenario_name
from graphtsc.twin.settings import Settings
from graphtsc.twin.site import Site, open_site
from graphtsc.twin.studies.closed_loop import run_closed_loop
from graphtsc.twin.studies.methods import METAHEURISTICS, MethodBudget, MethodFactory

Cell = dict[str, Any]
FIRST_SEED = 5000
UNHASHED_SETTINGS = ("network", "additional", "model", "workers", "log_format", "adaptive")
"""Settings that may change before a study is resumed. Input files are hashed by their content instead."""
VARIANTS: dict[str, dict[str, Any]] = {
    "actuate": {"actuate": True},
    "adaptive": {"adaptive": True},
    "prior": {},
    "flow-only": {"surrogate": "flow"},
    "gat-only": {"surrogate": "gat"},
    "periodic": {"trigger": "periodic"},
    "once": {"trigger": "once"},
    "no-diffusion": {"diffusion": 0},
    "no-hierarchy": {"hierarchy_above": 100_000},
    "no-local-search": {"sweeps": 0, "simplex_evaluations": 0},
    "no-graph-walk": {"graph_walk": False},
    "paper-weights": {"delay_weight": 0.6, "stops_weight": 0.2, "co2_weight": 0.2},
    "colony-alone": {"sweeps": 0, "simplex_evaluations": 0, "patience": 200},
    "ants-10": {"ants": 10},
    "ants-200": {"ants": 200},
    "evaporation-0.3": {"evaporation": 0.3},
    "diffusion-0.6": {"diffusion": 0.6},
    "heuristic-power-1": {"heuristic_power": 1},
    "sweeps-3000": {"sweeps": 3000},
}
"""Suffixes of a method's name, each after a ":". With "prior", the daemon is given the unshaped demand."""
BASELINES = ("installed", "webster", "sumo-scripts", "sumo-actuated", "scats", "maxpressure", *METAHEURISTICS)
SUMO_SCORED = [f"{name}+sumo" for name in METAHEURISTICS]
SEARCH_ABLATIONS = ("no-diffusion", "no-hierarchy", "no-local-search", "no-graph-walk", "paper-weights")
ADAPTIVE_METHODS = ("adaptive", "graph-tsc:adaptive")
"""The adaptive policy alone, on the installed plan, and steered by the daemon."""
STUDIES = {
    "methods": (*BASELINES, "dqn", "colight", "optimize", "graph-tsc", "graph-tsc:actuate"),
    "rivals": ("webster", "sumo-actuated", "scats", "maxpressure", "graph-tsc", "graph-tsc:actuate"),
    "search": ("webster", *METAHEURISTICS, *SUMO_SCORED, "search:colony-alone", "search", "optimize"),
    "ablations": (
        *("search", *(f"search:{variant}" for variant in SEARCH_ABLATIONS)),
        *("optimize", "optimize:flow-only", "optimize:gat-only"),
        *("graph-tsc", "graph-tsc:periodic", "graph-tsc:once"),
    ),
    "sensitivity": ("search", *(f"search:{variant}" for variant in list(VARIANTS)[-6:])),
    "scaling": ("webster", "search"),
}


@dataclass(frozen=True)
class StudyDesign:
    networks: Sequence[str]
    scenarios: Sequence[str]
    methods: Sequence[str]
    seeds: int
    hours: float
    budget: MethodBudget

    def __post_init__(self) -> None:
        known = sorted({name.partition(":")[0] for names in (*STUDIES.values(), ADAPTIVE_METHODS) for name in names})
        for method, *variants in (name.split(":") for name in self.methods):
            if method not in known or not VARIANTS.keys() >= set(variants):
                choices = f"{', '.join(known)}; after ':', from {', '.join(VARIANTS)}"
                raise InputError(f"method {method!r}: choose from {choices}")
            if method.partition("+")[0] in METAHEURISTICS and not find_spec("pymoo"):
                raise InputError("the search baselines need pymoo: reinstall graphtsc-twin with its `bench` extra")

    def get_label(self, network: str) -> str:
        """The network's file name without suffixes, or its whole path if that name is ambiguous."""
        names = {other: Path(other).name.partition(".")[0] for other in self.networks}
        return names[network] if list(names.values()).count(names[network]) == 1 else network


def select_cases(
    study: str, networks: Sequence[str], scenarios: Sequence[str], methods: Sequence[str], *, adaptive: bool = False
) -> tuple[list[str], list[str], list[str]]:
    """The networks, scenarios and methods, normalised and distinct. An empty one takes the default of `study`.

    `adaptive` adds `ADAPTIVE_METHODS`.
    """
    if study not in (*STUDIES, "all"):
        raise InputError(f"study {study!r} is not one of {', '.join(STUDIES)} or all")
    networks = networks or (["grid5", "grid8", "grid10"] if study in ("scaling", "all") else ["grid5"])
    networks = [str(Path(name).resolve()) if Path(name).exists() else name for name in networks]
    scenarios = [parse_scenario_name(name) for name in scenarios or ["S1"]]
    methods = methods or [name for key, names in STUDIES.items() if study in (key, "all") for name in names]
    methods = [*methods, *ADAPTIVE_METHODS] if adaptive else methods
    return [*dict.fromkeys(networks)], [*dict.fromkeys(scenarios)], [*dict.fromkeys(methods)]


def run_study(
    settings: Settings, design: StudyDesign, output_directory: Path, on_progress: Callable[[float, str], None]
) -> list[Cell]:
    cells, seeds = list[Cell](), range(FIRST_SEED, FIRST_SEED + design.seeds)
    total = len(design.networks) * len(design.scenarios) * len(design.methods) * design.seeds
    (directory := output_directory / "cells").mkdir(parents=True, exist_ok=True)
    for network, scenario in product(design.networks, design.scenarios):
        with open_site(settings.model_copy(update={"network": network})) as base_site:
            shaped, end_s = apply_demand_pattern(base_site, scenario, design.hours)
            site = replace(base_site, scenario=replace(shaped, end_s=end_s))
            inputs = _hash_inputs(site)
            for method in design.methods:
                labels = {"scenario": scenario, "method": method, "hours": design.hours}
                key = hashlib.sha256(json.dumps([inputs, labels, asdict(design.budget)]).encode()).hexdigest()[:16]
                labels = {"network": design.get_label(network)} | labels
                on_progress(len(cells) / total, f"{labels['network']} {scenario} {method}")
                paths = {seed: directory / f"{key}-{seed}.json" for seed in seeds}
                missing = [seed for seed in seeds if not paths[seed].exists()]
                for seed, cell in _measure_method(site, base_site.scenario, scenario, method, missing, design.budget):
                    write_bytes(paths[seed], json.dumps(labels | {"seed": seed} | cell).encode())
                cells += [json.loads(path.read_text()) | labels for path in paths.values()]
    return cells


def _hash_inputs(site: Site) -> str:
    """All that a result depends on, apart from the method and the seed."""
    scenario, settings = site.scenario, site.settings
    files = [scenario.net_file, scenario.additional_file, *scenario.route_files, *scenario.option_files, settings.model]
    hashed_settings = {name: value for name, value in settings.dump_public().items() if name not in UNHASHED_SETTINGS}
    contents = [hashlib.sha256(path.read_bytes()).hexdigest() for path in files if path]
    return json.dumps([version("graphtsc-twin"), contents, scenario.options, scenario.begin_s, hashed_settings])


def _measure_method(
    site: Site, prior_scenario: Scenario, scenario: str, name: str, seeds: list[int], budget: MethodBudget
) -> Iterator[tuple[int, Cell]]:
    """On each seed, every method gets the same vehicles."""
    if not seeds:
        return
    method, *variants = name.split(":")
    changes: dict[str, Any] = {"adaptive": False}  # The setting adds methods, and must not change the others.
    changes |= {key: value for variant in variants for key, value in VARIANTS[variant].items()}
    search = {key: changes.pop(key) for key in list(changes) if hasattr(site.settings.search, key)}
    changes["search"] = replace(site.settings.search, **search)
    site = replace(site, settings=site.settings.model_copy(update=changes))
    workload = load_workload(site, None)
    trials = [workload.create_trial(None, seed) for seed in seeds]
    if method == "graph-tsc":
        change_s = (2 * workload.begin_s + workload.end_s) // 3 if scenario in ("S3", "S4") else None
        for trial in trials:
            result, notes = run_closed_loop(site, prior_scenario if "prior" in variants else None, trial, change_s)
            yield trial.seed, _extract_measures(site, result) | notes
        return
    with open_trial_executor(site) as executor:
        try:
            prepared = MethodFactory(site, workload, executor, budget).prepare_method(method)
        except TwinError as error:
            if method != "sumo-scripts":
                raise
            yield from ((seed, {"failed": str(error)}) for seed in seeds)
            return
        jobs = [executor.submit_trial(prepared.apply_to_trial(site.network, trial)) for trial in trials]
        for seed, job in zip(seeds, jobs, strict=True):
            measures = _extract_measures(site, result := job.result()) | prepared.notes
            if method in METAHEURISTICS:  # Only these evaluate whole plans, so only they compare with a SUMO run.
                measures["speed_up"] = result.wall_s * measures["evaluations"] / measures["optimisation_s"]
            yield seed, measures


def _extract_measures(site: Site, result: TrialResult) -> Cell:
    """Vehicles that are still driving or waiting to enter count in all but throughput."""
    trips, vehicles = result.trips, max(1, result.vehicles)
    approaches = len({link.edge for link in site.network.links})
    return {
        "delay_s": result.delay_s,
        "throughput_vph": trips.arrived * 3600 / result.duration_s,
        "stops": float(result.totals[STOPS]) / vehicles,
        "travel_time_s": trips.travel_s / vehicles,
        "co2_g_km": 1000 * float(result.totals[CO2]) / max(1, trips.distance_m),
        "queue_veh": trips.stopped_s / result.duration_s / max(1, approaches),
        "green_wave": trips.green_wave,
        "teleports": result.teleports,
        **compute_mode_delays(trips.by_class),
    }
