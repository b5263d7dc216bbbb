"""The daemon's planning job: one search and its verification, from a snapshot of the twin."""

import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from graphtsc.adapters.workers import WorkerPool
from graphtsc.networks.arrays import Ints
from graphtsc.networks.demand import DemandEnsemble
from graphtsc.networks.plan import Plan, build_adaptive_plan, get_installed_plan, has_adaptive_signals
from graphtsc.networks.timeline import Timelines, change_plan, get_target_plan
from graphtsc.networks.trial import Snapshot, Trial, TrialResult
from graphtsc.optimizer.ring_patterns import get_sequences, has_free_rings
from graphtsc.surrogate.training_set import SurrogateParameters
from graphtsc.twin.planning.consensus import get_fixed_share
from graphtsc.twin.planning.parameters import REPLANNING, SELECTION, VERIFICATION
from graphtsc.twin.planning.person_delay import compute_reference_costs
from graphtsc.twin.planning.plan_optimizer import PlanOptimizer, Proposal
from graphtsc.twin.planning.problem import get_weights
from graphtsc.twin.planning.selection import choose_by_neighbourhood, compute_run_cost, compute_signal_costs
from graphtsc.twin.planning.trial_executor import TrialExecutor, draw_seeds
from graphtsc.twin.planning.verification import AcceptanceCriteria, PlanVerifier, Verdict
from graphtsc.twin.site import Site


@dataclass(frozen=True, eq=False)
class PlanningRequest:
    snapshot: Snapshot
    ensemble: DemandEnsemble
    parameters: SurrogateParameters
    fixed_signals: Collection[str]
    vehicle_count: int
    min_gain: float = 0
    """It applies where it exceeds the setting of that name."""
    is_estimate_usable: bool = True
    """If not, the candidate is adaptive control without steering, which does not depend on the estimate."""

    @property
    def running_plan(self) -> Plan:
        return get_target_plan(self.snapshot.timelines)

    @property
    def max_runs(self) -> int:
        return max(REPLANNING.min_runs, REPLANNING.vehicle_budget // max(1, self.vehicle_count))

    @property
    def alternative_count(self) -> int:
        return min(SELECTION.max_alternatives, max(SELECTION.min_alternatives, self.max_runs // 2))

    @property
    def due_s(self) -> int:
        """When the plan's transition begins, both in its verification and in a replay."""
        is_large = self.max_runs == REPLANNING.min_runs
        return self.snapshot.time_s + (REPLANNING.large_network_latency_s if is_large else REPLANNING.latency_s)


@dataclass(frozen=True, eq=False)
class PlanningDecision:
    request: PlanningRequest
    plan: Plan
    predicted_gain: float | None
    """None if this plan or the running one has adaptive or free signals, which the surrogate does not model."""
    verdict: Verdict | None
    """None if the expected gain was too small to justify a check."""
    solve_s: float
    wall_s: float

    @property
    def reason(self) -> str:
        if self.verdict:
            return self.verdict.reason
        if self.plan == self.request.running_plan and self.predicted_gain is not None:
            return "too small a gain: the demands that fit the readings agree on no change"
        if self.predicted_gain is None:
            return "too small a gain: no new policy or steering is better in one SUMO run of each"
        return f"too small a gain: the surrogate expects {self.predicted_gain:.1%}"


def run_replanning(
    site: Site, optimizer: WorkerPool[PlanOptimizer], executor: TrialExecutor, request: PlanningRequest
) -> PlanningDecision:
    """If a plan gains overall but harms an approach, the search is repeated with more weight on that approach."""
    started_s, settings, snapshot, demand = (
        time.perf_counter(),
        site.settings,
        request.snapshot,
        request.ensemble.search,
    )
    *pair_seeds, style_seed, search_seed = draw_seeds(np.random.default_rng([settings.seed, 2, snapshot.time_s]), 16)
    running, weights, fixed = request.running_plan, get_weights(settings), set(request.fixed_signals)
    if not settings.adaptive:
        fixed.update(name for name, timing in running.items() if timing.adaptation)

    def change_timelines(plan: Plan) -> Timelines:
        return change_plan(site.network, snapshot.timelines, plan, request.due_s, settings.transition)

    def create_trial(plan: Plan | None, seed: int) -> Trial:
        timelines = change_timelines(plan) if plan else snapshot.timelines
        return Trial(seed, snapshot.time_s, snapshot.time_s + REPLANNING.horizon_s, None, timelines, demand, snapshot)

    def run_plans(plans: Sequence[Plan]) -> list[TrialResult]:
        """A separate seed keeps the selection bias out of the verification."""
        return executor.run_trials(create_trial(plan, style_seed) for plan in plans)

    verifier = PlanVerifier(site.network, executor, create_trial, pair_seeds, request.ensemble)
    criteria = AcceptanceCriteria(weights, max(settings.min_gain, request.min_gain), settings.max_harm_s)
    if running != get_installed_plan(site.network):
        criteria = replace(criteria, z_score=VERIFICATION.replacement_z_score)
    if not request.is_estimate_usable:
        plan: Plan = {**build_adaptive_plan(site.network, running), **{name: running[name] for name in fixed}}
        check = verifier.verify_candidate(plan, criteria, request.max_runs) if plan != running else None
        return PlanningDecision(request, plan, None, check, 0, time.perf_counter() - started_s)
    edge_weights = dict[str, float]()
    # Adaptive control gains so much that the first such plan gets every attempt, whatever the budget.
    needs_all_attempts, rows = settings.adaptive and not has_adaptive_signals(running), None
    for _ in range(REPLANNING.max_attempts):
        arguments = demand, running, request.parameters, search_seed, fixed, edge_weights, request.alternative_count
        proposal, verdict = optimizer.submit(PlanOptimizer.propose_plan, *arguments).result(), None
        plan = proposal.plan
        if _is_gain_too_small(site, request, proposal, criteria.min_gain):
            break
        rows = _choose_alternatives(site, proposal, running, run_plans) if rows is None else rows
        if (mixture := _mix_plans([*proposal.alternatives, running], rows)) == running:
            break
        plan = mixture
        # The surrogate's spread is for a plan in step, which a check reaches only after the latency and the transition.
        in_step_s = np.mean([max(request.due_s, line.in_step_s) for line in change_timelines(plan).values()])
        in_step_share = max(0.0, 1 - float(in_step_s - snapshot.time_s) / REPLANNING.horizon_s)
        demand_sigma = in_step_share * get_fixed_share(site.network, plan) * proposal.gain_sigma
        criteria = replace(criteria, demand_sigma=demand_sigma)
        verdict = verifier.verify_candidate(plan, criteria, request.max_runs - verifier.run_count)
        if not verdict.harmed or (verifier.run_count >= request.max_runs and not needs_all_attempts):
            break
        edge_weights |= {a.edge: REPLANNING.harm_weight_factor * edge_weights.get(a.edge, 1) for a in verdict.harmed}
    is_adaptive = any(timing.adaptation for name in running.keys() - fixed for timing in (running[name], plan[name]))
    is_free = any(has_free_rings(site.network, each) for each in (running, plan))
    gain = None if is_adaptive or is_free else proposal.predicted_gain
    return PlanningDecision(request, plan, gain, verdict, proposal.solve_s, time.perf_counter() - started_s)


def _is_gain_too_small(site: Site, request: PlanningRequest, proposal: Proposal, min_gain: float) -> bool:
    """By the surrogate's prediction, which is invalid for a plan that adds actuation or has new adaptive control."""
    running, settings = request.running_plan, site.settings
    if all(plan == running for plan in proposal.alternatives):
        return True
    adds_actuation = any(timing.actuation and not running[name].actuation for name, timing in proposal.plan.items())
    # A controller's modes have not been compared while it runs as installed.
    is_untried = any(not running[name].rings for name in get_sequences(proposal.alternatives[-1]))
    if is_untried or has_free_rings(site.network, running):
        return False
    if settings.adaptive or adds_actuation or not get_weights(settings).is_delay_dominant:
        return False
    gain = proposal.predicted_gain if proposal.person_gain is None else proposal.person_gain
    return gain < min_gain + REPLANNING.transition_cost * (request.max_runs < REPLANNING.scarce_run_count)


def _choose_alternatives(
    site: Site, proposal: Proposal, running: Plan, run_plans: Callable[[Sequence[Plan]], list[TrialResult]]
) -> Ints:
    """For each signal, its index in the proposal's alternatives. The index after the last keeps its running timing."""
    settings, plans, size = site.settings, list(proposal.alternatives), len(running)
    has_rings = any(map(get_sequences, plans))
    if is_refresh := has_adaptive_signals(running) if settings.adaptive else has_rings:
        plans.append(running)
    if all(plan == plans[0] for plan in plans):
        return np.zeros(size, np.int64)
    results = run_plans(plans)
    unit_costs, occupancies = compute_reference_costs(results[0], get_weights(settings)), settings.occupancies
    costs = np.array([compute_run_cost([result], unit_costs, occupancies) for result in results])
    costs[-1] *= 1 - is_refresh * settings.min_gain
    order = np.argsort(costs, kind="stable")
    uniform = np.full(size, order[0])
    if not (settings.adaptive or has_rings):
        return uniform
    signal_costs = compute_signal_costs(
        site.network, [[results[row]] for row in order], unit_costs, proposal.link_factors
    )
    rows = order[choose_by_neighbourhood(proposal.graph, signal_costs, SELECTION.min_local_gain)]
    if (mixture := _mix_plans(plans, rows)) in plans:
        return uniform
    return rows if compute_run_cost(run_plans([mixture]), unit_costs, occupancies) < costs.min() else uniform


def _mix_plans(plans: Sequence[Plan], rows: Ints) -> Plan:
    return {name: plans[row][name] for name, row in zip(plans[0], rows, strict=True)}
