"""Offline planning: search, refinement and verification for one network and one workload."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np

from graphtsc.adapters.sumo.rerouters import apply_rerouters
from graphtsc.networks.batch import PlanBatch
from graphtsc.networks.errors import InputError
from graphtsc.networks.evaluation import Evaluation
from graphtsc.networks.objective import DELAY
from graphtsc.networks.plan import Plan, get_installed_plan
from graphtsc.networks.splits import clamp_to_limits
from graphtsc.optimizer.actuation import COORDINATED, ActuationStyle
from graphtsc.optimizer.ring_patterns import FREE_RINGS, is_ring_free
from graphtsc.optimizer.steering import STEERING_STYLES
from graphtsc.twin.estimation.workload import Workload
from graphtsc.twin.planning.consensus import MemberConsensus
from graphtsc.twin.planning.parameters import REFINEMENT
from graphtsc.twin.planning.person_delay import compute_reference_costs
from graphtsc.twin.planning.phase_order import search_phase_orders
from graphtsc.twin.planning.plan_optimizer import load_initial_model
from graphtsc.twin.planning.problem import TimingProblem
from graphtsc.twin.planning.refinement import is_search_confirmed, refine_plan
from graphtsc.twin.planning.selection import Styles, compute_run_cost
from graphtsc.twin.planning.session import Candidate, RefinementSession
from graphtsc.twin.planning.trial_executor import draw_seeds, open_trial_executor
from graphtsc.twin.planning.verification import AcceptanceCriteria, PlanVerifier, Verdict
from graphtsc.twin.site import Site


@dataclass(frozen=True)
class OptimizationResult:
    plan: Plan
    """The installed plan, if the search's plan was rejected."""
    verdict: Verdict | None
    """None if no runs were allowed, so that the plan is unverified."""
    summary: dict[str, Any]
    """Measurements, under the keys of `optimize --json`."""
    before: Evaluation | None = None
    after: Evaluation | None = None
    """The tables of the installed plan and of `plan`, which `optimize_plan` builds from the verdict's runs."""
    check_seeds: Sequence[int] = ()
    """The seed of each of the verdict's pairs."""


def run_optimization(
    site: Site,
    workload: Workload,
    runs: int | None,
    on_progress: Callable[[float, str], None] = lambda *_: None,
    started_s: float = math.inf,
    *,
    record_details: bool = False,
) -> OptimizationResult:
    """With `runs` None the budget suits the network, and its deadline counts from `started_s`, a monotonic time."""
    settings, network, signals = site.settings, site.network, list(site.network.signals.values())
    installed_plan = get_installed_plan(network)
    if all(signal.locked for signal in signals):
        locked = Verdict(False, f"every signal is locked ({signals[0].locked})", 0, 0, [], [])
        return OptimizationResult(installed_plan, locked, {"evaluations": 0, "solve_s": 0.0, "sumo_runs": 0})
    if runs == 1:
        raise InputError("--runs 1 cannot compare two plans: give 0 for an unchecked plan, or at least 2")
    with open_trial_executor(site, lazy=runs == 0) as executor:
        rng, verdict = np.random.default_rng([settings.seed, 8]), None
        seeds = draw_seeds(rng, 16)
        verifier = PlanVerifier(
            network, executor, workload.create_trial, seeds, workload.ensemble, record_details=record_details
        )
        baseline = None if runs == 0 else verifier.submit_baseline(0)
        planned = replace(workload, demand=workload.ensemble.search) if workload.ensemble else workload
        modelled = apply_rerouters(site.scenario, planned.demand, planned.begin_s, planned.end_s)
        problem = TimingProblem(network, modelled, settings)
        session = RefinementSession(problem, planned, executor, rng, load_initial_model(site), on_progress)
        problem.warm_up(session.parameters)
        installed = clamp_to_limits(problem.layout, problem.layout.installed)
        first, unordered = session.find_best_plan(problem.webster_timings, installed), problem
        if not runs or runs >= 2 * REFINEMENT.min_runs:
            first = _choose_phase_orders(session, planned, first, is_checked=runs != 0)
            problem = session.problem
            installed = clamp_to_limits(problem.layout, problem.layout.installed)
        if runs is not None and runs < REFINEMENT.min_runs:
            session.fixed_styles = _get_installed_modes(problem)
        style = STEERING_STYLES[0] if settings.adaptive else COORDINATED if settings.actuate else None
        styles = problem.set_ring_styles((style or ActuationStyle(),) * problem.graph.size, session.fixed_styles)
        best = session.get_candidate(first, styles)
        if baseline:
            session.budget, refinement_start_s = runs or REFINEMENT.max_runs, time.monotonic()
            if session.budget >= REFINEMENT.min_runs:
                initial = [best] if settings.adaptive else []
                session.run_candidates([*initial, session.get_candidate(first)])
                if not (converged := runs is None and is_search_confirmed(session)):
                    others = [problem.webster_timings, installed][: session.budget - 1 - executor.run_count]
                    session.run_candidates(list(map(session.get_candidate, others)))
                if runs is None:
                    session.budget = _choose_budget(session)
                    time_limit_s = max(20, REFINEMENT.deadline_runs * baseline.result().wall_s)
                    session.deadline_s = min(started_s + REFINEMENT.deadline_s, refinement_start_s + time_limit_s)
                has_actuated = any(signal.program.is_actuated and not signal.locked for signal in signals)
                best = refine_plan(session, actuate=settings.actuate or has_actuated, converged=converged)
        best, gain_sigma = _keep_agreed_changes(session, best)
        if baseline:
            criteria = AcceptanceCriteria(problem.weights, demand_sigma=gain_sigma)
            verdict = verifier.verify_candidate(best.plan, criteria, session.budget - executor.run_count)
    gain, delay_s = problem.predict_gain(session.parameters, problem.layout.installed, best.timings)
    if problem is not unordered:  # The installed plan is modelled in its own phase order.
        _, installed_s = unordered.predict_gain(session.parameters, *[unordered.layout.installed] * 2)
        gain = 1 - delay_s / max(installed_s, 1e-9)
    summary: dict[str, Any] = {"evaluations": session.evaluations, "solve_s": round(session.solve_s, 3)}
    summary |= {"sumo_runs": executor.run_count, "predicted_gain": gain}
    if verdict:
        is_modelled = session.is_modelled(best) and not workload.ensemble
        summary |= _summarize_verdict(verdict, delay_s if is_modelled else None)
        is_accepted = verdict.accepted
    else:
        [before] = unordered.predict_person_delays(session.parameters, unordered.layout.installed)
        [after] = problem.predict_person_delays(session.parameters, best.timings)
        is_accepted = after < before or style is not None
    check_seeds = seeds[: len(verdict.pairs)] if verdict else []
    return OptimizationResult(best.plan if is_accepted else installed_plan, verdict, summary, check_seeds=check_seeds)


def _choose_phase_orders(
    session: RefinementSession, workload: Workload, timings: PlanBatch, *, is_checked: bool
) -> PlanBatch:
    """Give `session`, which has no runs yet, the surrogate's phase orders. If `is_checked`, SUMO must agree."""
    problem = session.problem
    if not (ordered := search_phase_orders(problem, session.parameters, timings, session.rng)):
        return timings
    if is_checked:
        [seed] = draw_seeds(session.rng, 1)
        plans = [*problem.build_plans(timings), *ordered.problem.build_plans(ordered.timings)]
        results = session.executor.run_trials(workload.create_trial(plan, seed) for plan in plans)
        unit_costs = compute_reference_costs(results[0], problem.weights)
        old_cost, new_cost = (compute_run_cost([each], unit_costs, problem.weights.occupancies) for each in results)
        if new_cost >= old_cost:
            return timings
    session.problem = ordered.problem
    return ordered.timings


def _get_installed_modes(problem: TimingProblem) -> Styles:
    """Only SUMO can compare coordinated with free, so without runs each controller keeps its mode."""
    signals = problem.network.signals.values()
    is_free = (signal.id in problem.sequences and is_ring_free(signal, signal.installed) for signal in signals)
    return tuple(ActuationStyle(rings=FREE_RINGS) if each else ActuationStyle() for each in is_free)


def _keep_agreed_changes(session: RefinementSession, best: Candidate) -> tuple[Candidate, float]:
    """`best` without the fixed timings that the ensemble disputes, and the standard deviation of its gain."""
    problem, layout = session.problem, session.problem.layout
    if problem.demand.member_count == 1 or not session.is_modelled(best):
        return best, 0
    consensus = MemberConsensus(problem, session.parameters.calibration)
    timings = consensus.limit_cycles(best.timings)
    is_disputed = consensus.find_disputed_signals(layout.installed, timings)
    kept = {signal.id: signal.installed for signal in compress(problem.network.signals.values(), is_disputed)}
    plan = {**session.get_candidate(timings).plan, **kept}
    timings = layout.mix_rows(PlanBatch.concatenate([timings, layout.installed]), 1 * is_disputed)
    return replace(best, timings=timings, plan=plan), consensus.compute_gain_sigma(layout.installed, timings)


def _choose_budget(session: RefinementSession) -> int:
    """The number of runs that the default budget buys, at the mean cost of the two cheapest runs so far."""
    cost = np.mean(sorted(candidate.results[0].vehicle_seconds for candidate in session.candidates)[:2])
    cost *= 1 + len(session.problem.network.edges) / REFINEMENT.cost_doubling_edge_count
    return int(np.clip(REFINEMENT.budget_vehicle_seconds / max(cost, 1), REFINEMENT.min_runs + 2, REFINEMENT.max_runs))


def _summarize_verdict(verdict: Verdict, predicted_s: float | None) -> dict[str, float | None]:
    means = np.mean([[(result.delay_s, result.teleports) for result in pair] for pair in verdict.pairs], axis=0)
    (installed_delay_s, installed_teleports), (delay_s, teleports) = means[[0, int(verdict.accepted)]].round(2).tolist()
    observed_s = np.mean([after.link_totals[:, DELAY].sum() / after.duration_s for _, after in verdict.pairs])
    return {
        "installed_delay_s": installed_delay_s,
        "delay_s": delay_s,
        "installed_teleports": installed_teleports,
        "teleports": teleports,
        "simulated_gain": verdict.gain,
        "simulated_gain_se": verdict.error,
        "gain_low": verdict.gain_range[0],
        "gain_high": verdict.gain_range[1],
        "surrogate_error": None if predicted_s is None else float(abs(predicted_s / max(observed_s, 1e-9) - 1)),
    }
