"""Refinement of a plan with SUMO runs: active learning, fine tuning, choice of policies, and final selection."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from graphtsc.networks.arrays import Floats
from graphtsc.networks.batch import PlanBatch
from graphtsc.networks.objective import DELAY
from graphtsc.networks.splits import scale_to_periods
from graphtsc.optimizer.actuation import ACTUATION_STYLES, COORDINATED, FREE, ActuationStyle
from graphtsc.optimizer.evolution import EvolutionStrategy, run_evolution
from graphtsc.optimizer.local_search import anneal_plan
from graphtsc.optimizer.ring_patterns import COORDINATED_RINGS, FREE_RINGS, RING_STYLES, RingStyle
from graphtsc.optimizer.steering import STEERING_STYLES
from graphtsc.surrogate.calibration import fit_calibration
from graphtsc.surrogate.evaluator import Predictor
from graphtsc.surrogate.residuals import ResidualModel
from graphtsc.surrogate.sampling import sample_latin_hypercube
from graphtsc.surrogate.training import compute_errors
from graphtsc.surrogate.training_set import TrainingSet
from graphtsc.twin.planning.parameters import REFINEMENT
from graphtsc.twin.planning.problem import TimingProblem
from graphtsc.twin.planning.selection import Style, Styles, choose_by_group, choose_by_neighbourhood
from graphtsc.twin.planning.session import Candidate, RefinementSession


def is_search_confirmed(session: RefinementSession) -> bool:
    """Whether the first run matches the surrogate so closely that further runs would not change the plan."""
    training_set = session.build_training_set()
    if compute_errors(session.parameters, training_set).links > REFINEMENT.accurate_link_error:
        return False
    session.train_model(gat=False)
    first = training_set.best_plan
    plans = PlanBatch.concatenate([first, session.find_best_plan(first, first)])
    first_cost, new_cost = session.problem.build_surrogate(session.parameters, first).compute_final_costs(plans)
    return bool(first_cost < (1 + REFINEMENT.convergence_tolerance) * new_cost)


def refine_plan(session: RefinementSession, *, actuate: bool, converged: bool = False) -> Candidate:
    """Divide the remaining runs among the four steps, and reserve some for the verification.

    If the timings have `converged` already, only policies are tried.
    """
    ring_runs = 0
    if session.problem.sequences:
        converged &= _choose_ring_modes(session)
        ring_runs = _count_style_runs(len(RING_STYLES), session.remaining_runs)
    total, size, min_tuning_runs = session.remaining_runs, REFINEMENT.round_size, REFINEMENT.min_fine_tuning_runs
    check_runs, selection_runs = 1 + 2 * min(1, total // 30), 2 * (total // 20)
    style_count = len(_list_styles(session.problem))
    policy_runs = _count_style_runs(style_count, total) if actuate else 0
    if session.problem.settings.adaptive:
        policy_runs = min(
            REFINEMENT.adaptive_runs_per_style * style_count, round(REFINEMENT.adaptive_run_share * total)
        )
    reserved = check_runs + selection_runs + policy_runs + ring_runs
    # Fine tuning changes greens by seconds, which does not matter to a base plan of adaptive control.
    needs_tuning = session.rank_candidates()[0] in session.modelled_candidates
    tuning_runs = round(0.6 * (total - reserved)) if needs_tuning and total - reserved >= 2 * min_tuning_runs else 0
    round_numbers = itertools.count(1)
    while not converged and (remaining := session.remaining_runs - reserved - tuning_runs) >= 2:
        count = size if total > 30 and remaining >= size else 2
        _run_round(session, count, train_gat=next(round_numbers) % REFINEMENT.gat_training_interval == 0)
        costs = np.array([session.compute_cost(candidate) for candidate in session.modelled_candidates])
        # If the last two rounds' plans cost about the same as the best, the surrogate is accurate near the optimum.
        tolerated_cost = (1 + REFINEMENT.convergence_tolerance) * costs.min()
        converged = len(costs) > 2 * size and np.quantile(costs[-2 * size :], 0.75) < tolerated_cost
        earlier_costs = costs[: -REFINEMENT.stalled_runs]
        if earlier_costs.min(initial=np.inf) < (1 + REFINEMENT.min_improvement) * costs.min():
            break
    if needs_tuning and not converged and (remaining := session.remaining_runs - reserved) >= min_tuning_runs:
        _fine_tune_plan(session, remaining)
    if policy_runs and session.remaining_runs > check_runs:
        _choose_policies(session, min(policy_runs, session.remaining_runs - check_runs))
    if ring_runs:
        base, runs = _rank_by_bound(session, 1)[0], min(ring_runs, session.remaining_runs - check_runs)
        _compare_styles(session, base, _list_ring_styles(session.problem, base.styles, RING_STYLES), runs)
    best = _select_best(session, min(2 if converged else selection_runs + 4, session.remaining_runs - check_runs))
    if total > 2:
        session.train_model(gat=bool(session.parameters.weights))
    return best


def _count_style_runs(style_count: int, total: int) -> int:
    """A run for each style and two for mixtures, but from a quarter to a half of `total`."""
    return min(max(style_count + 2, total // 4), (total + 1) // 2)


def _run_round(session: RefinementSession, count: int, *, train_gat: bool) -> None:
    """Train on all runs so far, then run the surrogate's best plan and `count` - 1 exploratory ones."""
    session.train_model(gat=train_gat)
    problem, rng = session.problem, session.rng
    ranked = sorted(session.modelled_candidates, key=session.compute_cost)
    best, training_set = ranked[0].timings, session.build_training_set()
    plans = [session.find_best_plan(best, best)]
    for number in range(1, count):
        # Thompson sampling: a calibration drawn by its likelihood explores where the surrogate is uncertain.
        parameters = replace(session.parameters, calibration=fit_calibration([training_set], rng))
        if parameters.gat_only:
            plans.append(sample_latin_hypercube(problem.layout, best, 1, 0.5, rng))
            continue
        if number == 1:
            start, temperature = _recombine_groups(session, ranked), 0.0
        elif number == 2:
            start = scale_to_periods(problem.layout, best, best.periods_s * rng.lognormal(0, 0.18))
            temperature = 0.02
        else:
            start, temperature = ranked[int(rng.integers(min(3, len(ranked))))].timings, 0.01
        surrogate, sweeps = problem.build_surrogate(parameters, best), REFINEMENT.annealing_sweeps
        arguments = problem.graph, surrogate, start.take_rows([0]), sweeps, temperature, rng.spawn(1)[0]
        plans.append(anneal_plan(*arguments, free_cycles=number > 2)[0])
    session.run_timings(PlanBatch.concatenate(plans))


def _recombine_groups(session: RefinementSession, ranked: list[Candidate]) -> PlanBatch:
    """For each group of signals, the timings of the candidate with the lowest cost in that group."""
    graph, leaders = session.problem.graph, ranked[:6]
    rows = choose_by_group(graph, session.compute_signal_costs(leaders))
    return graph.layout.mix_rows(PlanBatch.concatenate([c.timings for c in leaders]), rows)


def _list_styles(problem: TimingProblem) -> list[Style]:
    """In order of expected benefit. The detection that adaptive control needs also allows actuation."""
    if problem.settings.adaptive:
        return [STEERING_STYLES[0], FREE, *STEERING_STYLES[1:], COORDINATED]
    return [replace(style, adds_actuation=problem.settings.actuate) for style in ACTUATION_STYLES]


def _choose_policies(session: RefinementSession, runs: int) -> None:
    problem = session.problem
    styles = _list_styles(problem)[: max(1, runs - 2)]
    if len(styles) > 1 and any(signal.program.is_actuated for signal in problem.layout.signals):
        styles[-1] = ActuationStyle(as_installed=True)
    rows = [problem.set_ring_styles((style,) * problem.graph.size, session.fixed_styles) for style in styles]
    _compare_styles(session, _get_best_modelled(session), rows, runs)


def _list_ring_styles(problem: TimingProblem, base: Styles, styles: Sequence[RingStyle]) -> list[Styles]:
    return [row for style in styles if (row := problem.set_ring_styles(base, style)) != base]


def _choose_ring_modes(session: RefinementSession) -> bool:
    """Choose between coordinated and free before tuning the timings. Returns whether every mode stayed the same."""
    base, before = _get_best_modelled(session), session.fixed_styles
    rows = _list_ring_styles(session.problem, before, (COORDINATED_RINGS, FREE_RINGS))
    _compare_styles(session, base, rows, min(len(rows) + 2, session.remaining_runs - 1))
    modes = session.problem.set_ring_styles
    session.fixed_styles = next(c.styles for c in session.rank_candidates() if c.styles == modes(before, c.styles))
    return session.fixed_styles == before


def _compare_styles(session: RefinementSession, best: Candidate, rows: Sequence[Styles], runs: int) -> None:
    """Run each row on the timings of `best`, then give each signal the style with the lowest cost around it."""
    if runs < 1 or not rows:
        return
    graph, tried = session.problem.graph, [session.get_candidate(best.timings, row) for row in rows[: max(1, runs - 2)]]
    session.run_candidates(tried)
    _select_best(session, repeats := max(0, runs - len(tried) - 2) // 2)
    if runs - len(tried) >= 2:
        tried = sorted([best, *tried], key=session.compute_cost)
        costs = session.compute_signal_costs(tried)
        choices = choose_by_group(graph, costs), choose_by_neighbourhood(graph, costs)
        if session.problem.sequences:  # A mode acts mostly on its own signal, and the neighbours' modes add noise.
            choices = costs.argmin(axis=0), choices[graph.group_count == 1]
        mixtures = [tuple(tried[row].styles[signal] for signal, row in enumerate(each)) for each in choices]
        session.run_candidates([session.get_candidate(best.timings, mixture) for mixture in mixtures])
        _select_best(session, repeats)


def _get_best_modelled(session: RefinementSession) -> Candidate:
    return next(candidate for candidate in _rank_by_bound(session, 1) if candidate.styles == session.fixed_styles)


def _fine_tune_plan(session: RefinementSession, runs: int) -> None:
    """Repeatedly run perturbations of a centre plan, and move the centre to the optimum of a residual model."""
    graph, rng, reserved = session.problem.graph, session.rng, session.remaining_runs - runs
    centre = _get_best_modelled(session).timings
    while (remaining := session.remaining_runs - reserved - 2) >= 2:
        pair_count, spread = min(REFINEMENT.fine_tuning_pairs, remaining // 2), 0.6 + 0.6 * remaining / runs
        session.run_timings(EvolutionStrategy(graph, centre, rng).sample_plans(pair_count, spread))
        session.train_model(gat=False)
        nearby = session.build_training_set().select_near_best()
        centre = run_evolution(
            graph, _fit_cost_function(session, nearby), PlanBatch.concatenate([centre, nearby.plans]), rng
        )
    session.run_candidates([session.get_candidate(centre)] * 2)


def _fit_cost_function(session: RefinementSession, runs: TrainingSet) -> Callable[[PlanBatch], Floats]:
    """Costs by plan and signal: the residual model's, plus the pedestrians' delay."""
    persons, unit_costs = session.problem.persons, session.unit_costs
    model = ResidualModel(Predictor(runs.model, session.parameters), runs, unit_costs, persons.link_factors)
    return lambda plans: model.compute_costs(plans) + unit_costs[DELAY] * persons.compute_pedestrian_delays(plans)


def _select_best(session: RefinementSession, runs: int) -> Candidate:
    """The minimum of many single runs is biased low, so the two leading candidates are run again."""
    reserved = session.remaining_runs - runs
    while session.remaining_runs - reserved >= 2 and len(session.candidates) > 1:
        session.run_candidates(_rank_by_bound(session, -1)[:2])
    return _rank_by_bound(session, 1)[0]


def _rank_by_bound(session: RefinementSession, z_score: int) -> list[Candidate]:
    """By each candidate's mean cost plus `z_score` standard errors."""
    repeated = [[result.delay_s for result in c.results] for c in session.candidates if len(c.results) > 1]
    noise = np.mean([np.std(delays, ddof=1) / (np.mean(delays) + 1e-9) for delays in repeated] + [0.015])
    return sorted(
        session.candidates, key=lambda c: session.compute_cost(c) * (1 + z_score * noise / np.sqrt(len(c.results)))
    )
