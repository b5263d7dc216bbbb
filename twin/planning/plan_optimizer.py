"""The daemon's CPU-bound steps, which run in a worker process: proposing, sampling and retraining."""

import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress, cycle

import numpy as np

from graphtsc.networks.arrays import Floats
from graphtsc.networks.batch import PlanBatch, PlanLayout
from graphtsc.networks.demand import Demand
from graphtsc.networks.plan import Plan, lock_signals
from graphtsc.networks.roads import Network
from graphtsc.networks.splits import clamp_to_limits
from graphtsc.networks.trial import TrialResult
from graphtsc.optimizer.actuation import ONLINE_COORDINATED, ONLINE_FREE, ActuationStyle
from graphtsc.optimizer.alignment import align_offsets
from graphtsc.optimizer.graph import SignalGraph
from graphtsc.optimizer.local_search import anneal_plan
from graphtsc.optimizer.ring_patterns import (
    COORDINATED_RINGS,
    FREE_RINGS,
    build_staged_loads,
    get_sequences,
    is_ring_free,
)
from graphtsc.optimizer.steering import STEERING_STYLES, SteeringStyle, compute_flow_change, find_style
from graphtsc.surrogate.flow import FlowModel
from graphtsc.surrogate.storage import read_model
from graphtsc.surrogate.training import PredictionErrors, compute_difference_se, compute_errors
from graphtsc.surrogate.training_set import SurrogateParameters, TrainingSet
from graphtsc.twin.planning.consensus import MemberConsensus
from graphtsc.twin.planning.parameters import REPLANNING, SELECTION, TRAINING
from graphtsc.twin.planning.phase_order import search_phase_orders
from graphtsc.twin.planning.problem import TimingProblem, fit_surrogate
from graphtsc.twin.planning.selection import Style, Styles
from graphtsc.twin.settings import Settings
from graphtsc.twin.site import Site

ONLINE_STYLES: tuple[Style, ...] = (
    STEERING_STYLES[0],
    ONLINE_FREE,
    *STEERING_STYLES[1:3],
    ActuationStyle(),
    *STEERING_STYLES[3:],
)
"""The daemon's candidates with `adaptive`. A small budget of runs tries only the first few."""


@dataclass(frozen=True, eq=False)
class Proposal:
    alternatives: Sequence[Plan]
    """The same timings under different policies, in order of expected benefit. The surrogate cannot rank them."""
    predicted_gain: float
    """The share of the running plan's delay that the surrogate expects to save, if both plans were fixed-time."""
    solve_s: float
    graph: SignalGraph
    gain_sigma: float = 0
    """The standard deviation of `predicted_gain` over the demand's members."""
    person_gain: float | None = None
    """As `predicted_gain`, with delay weighted by occupancy."""
    link_factors: Floats | int = 1
    """Those of `PersonModel`."""

    @property
    def plan(self) -> Plan:
        return self.alternatives[0]


@dataclass(frozen=True, eq=False)
class SimulatedPlans:
    """SUMO runs of some plans under one demand."""

    demand: Demand
    plans: Sequence[Plan]
    results: Sequence[TrialResult]


@dataclass(frozen=True, eq=False)
class RetrainingResult:
    parameters: SurrogateParameters
    errors_before: PredictionErrors
    errors_after: PredictionErrors
    difference_se: float
    """The standard error of the difference between the errors by link."""


def load_initial_model(site: Site, stored: bytes | None = None) -> SurrogateParameters:
    """The `model` setting, else the `stored` model if it is of the configured kind, else an untrained one."""
    settings = site.settings
    if settings.model:
        return read_model(settings.model, site.network)
    if stored:
        (path := site.scenario.work_directory / "stored.safetensors").write_bytes(stored)
        if (parameters := read_model(path, site.network)).gat_only == (settings.surrogate == "gat"):
            return parameters
    return SurrogateParameters.create_untrained(len(site.network.links), gat_only=settings.surrogate == "gat")


class PlanOptimizer:
    def __init__(self, network: Network, settings: Settings) -> None:
        self._network, self._settings = network, settings

    def warm_up(self, demand: Demand) -> None:
        """Load the compiled code while the twin is still filling with vehicles."""
        parameters = SurrogateParameters.create_untrained(len(self._network.links))
        TimingProblem(self._network, demand, self._settings).warm_up(parameters)

    def propose_plan(
        self,
        demand: Demand,
        running: Plan,
        parameters: SurrogateParameters,
        seed: int,
        fixed: Collection[str] = (),
        edge_weights: Mapping[str, float] | None = None,
        max_alternatives: int = SELECTION.min_alternatives,
    ) -> Proposal:
        """Signals in `fixed` keep their running timings, and the others are coordinated with them."""
        started_s, network = time.perf_counter(), lock_signals(self._network, running, fixed)
        problem = TimingProblem(network, demand, self._settings, get_sequences(running))
        layout, current = problem.layout, problem.layout.pack_plans([running])
        if not layout.unlocked.any():
            return Proposal([running], 0, 0, problem.graph)
        surrogate = problem.build_surrogate(parameters, problem.webster_timings, edge_weights)
        rng, start = np.random.default_rng(seed), clamp_to_limits(layout, current)
        full = problem.find_best_plan(surrogate, rng, start)
        start, sweeps = start.take_rows([0]), REPLANNING.incremental_sweeps
        incremental, _ = anneal_plan(problem.graph, surrogate, start, sweeps, 0, rng.spawn(1)[0], free_cycles=False)
        full_cost, incremental_cost = surrogate.compute_final_costs(PlanBatch.concatenate([full, incremental]))
        best = full if full_cost < (1 - REPLANNING.transition_cost) * incremental_cost else incremental
        consensus = MemberConsensus(problem, parameters.calibration)
        best = align_offsets(layout, consensus.limit_cycles(best), current, problem.loads)
        is_disputed = consensus.find_disputed_signals(current, best)
        kept, disputed = {name: running[name] for name in fixed}, set(compress(network.signals, is_disputed))
        if self._settings.actuate or self._settings.adaptive:
            # The new policy is still tried at those signals, on timings that are within the limits.
            best = layout.mix_rows(PlanBatch.concatenate([best, start]), 1 * is_disputed)
        else:
            is_staged = np.isin(list(network.signals), list(problem.sequences))
            best = layout.mix_rows(PlanBatch.concatenate([best, current, start]), is_disputed * (1 + is_staged))
            kept |= {name: running[name] for name in disputed - problem.sequences.keys()}
        gain, _ = problem.predict_gain(parameters, current, best)

        def build_plan(styles: Styles) -> Plan:
            plan = {**problem.build_styled_plan(best, styles, parameters.calibration, edge_weights), **kept}
            for name in disputed & problem.sequences.keys():  # Only a change of mode is still tried there.
                if is_ring_free(network.signals[name], running[name]) == plan[name].runs_free:
                    plan[name] = running[name]
            return plan

        first, *others = _add_ring_modes(problem, self._list_styles(running))
        plan = build_plan(first)
        if others and compute_flow_change(running, plan) < SELECTION.retuning_flow_change:
            others = [others[seed % len(others)]]
        plans = [plan, *map(build_plan, others[: max_alternatives - 1])]
        if ordered := search_phase_orders(problem, parameters, best, rng):
            timings = align_offsets(ordered.problem.layout, ordered.timings, current, problem.loads)
            plans.append({**ordered.problem.build_styled_plan(timings, first, parameters.calibration), **kept})
        gain_sigma = consensus.compute_gain_sigma(current, best)
        before, after = problem.predict_person_delays(parameters, PlanBatch.concatenate([current, best]))
        person_gain, solve_s = float(1 - after / max(before, 1e-9)), time.perf_counter() - started_s
        return Proposal(plans, gain, solve_s, problem.graph, gain_sigma, person_gain, problem.persons.link_factors)

    def _list_styles(self, running: Plan) -> list[Styles]:
        """The styles of each alternative. In the first, a signal that is already steered keeps its style."""
        signals = self._network.signals.values()

        def repeat_style(style: Style) -> Styles:
            is_steering = isinstance(style, SteeringStyle)
            return tuple(style if is_steering or not each.program.is_actuated else ActuationStyle() for each in signals)

        if not self._settings.adaptive:
            styles = [ONLINE_COORDINATED, ONLINE_FREE] if self._settings.actuate else [ActuationStyle()]
            return list(map(repeat_style, styles))
        adaptations = (running[signal.id].adaptation for signal in signals)
        current = tuple(find_style(each) if each and each.flows_vph else STEERING_STYLES[0] for each in adaptations)
        uniform = list(map(repeat_style, ONLINE_STYLES))
        return [current, *(styles for styles in uniform if styles != current)]

    def sample_plans(
        self, demand: Demand, running: Plan, parameters: SurrogateParameters, count: int, seed: int
    ) -> list[Plan]:
        """Plans to train on: the search's best, and samples around it and around the running plan."""
        problem = TimingProblem(self._network, demand, self._settings, get_sequences(running))
        rng = np.random.default_rng(seed)
        current = clamp_to_limits(problem.layout, problem.layout.pack_plans([running]))
        best = problem.find_best_plan(problem.build_surrogate(parameters, problem.webster_timings), rng, current)
        return problem.build_plans(problem.sample_plans([best, current], count, TRAINING.online_spread, rng))

    def retrain_surrogate(
        self, before: SurrogateParameters, history: Sequence[SimulatedPlans], held_out: SimulatedPlans, seed: int
    ) -> RetrainingResult:
        *training_sets, test = map(self._build_training_set, [*history, held_out])
        after = fit_surrogate(self._settings, before, training_sets, np.random.default_rng(seed))
        errors = compute_errors(before, test), compute_errors(after, test)
        return RetrainingResult(after, *errors, compute_difference_se(before, after, test))

    def _build_training_set(self, simulated: SimulatedPlans) -> TrainingSet:
        loads = build_staged_loads(self._network, simulated.demand, get_sequences(simulated.plans[0]))
        model = FlowModel(loads, layout := PlanLayout(loads.network.signals.values()))
        return TrainingSet.from_results(model, layout.pack_plans(simulated.plans), simulated.results, sampled=True)


def _add_ring_modes(problem: TimingProblem, rows: list[Styles]) -> list[Styles]:
    """Ring-barrier controllers are coordinated in the first alternative and free in the second, and so on."""
    if not problem.sequences:
        return rows
    rows = rows * 2 if len(rows) == 1 else rows
    return list(map(problem.set_ring_styles, rows, cycle((COORDINATED_RINGS, FREE_RINGS)), strict=False))
