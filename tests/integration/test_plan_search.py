from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from graphtsc.networks.batch import PlanBatch
from graphtsc.networks.demand import DEFAULT_TYPE, Demand
from graphtsc.networks.plan import check_plan
from graphtsc.networks.splits import assemble_plans
from graphtsc.optimizer.alignment import align_offsets
from graphtsc.optimizer.colony import AntColony
from graphtsc.optimizer.evolution import run_evolution
from graphtsc.optimizer.hierarchy import partition_graph
from graphtsc.optimizer.search import search_plans
from graphtsc.optimizer.settings import SearchParameters, SearchSettings
from graphtsc.surrogate.training_set import SurrogateParameters
from graphtsc.twin.planning.problem import TimingProblem
from graphtsc.twin.scenarios.demand_patterns import build_gravity_demand
from graphtsc.twin.scenarios.grids import build_grid_network
from graphtsc.twin.settings import Settings
from tests.support import load_test_scenario


def solve_problem(network, demand, **settings):
    problem = TimingProblem(network, demand, Settings(**settings))
    surrogate = problem.build_surrogate(
        SurrogateParameters.create_untrained(len(network.links)), problem.webster_timings
    )
    result = problem.search_plans(surrogate, np.random.default_rng(0))
    check_plan(network, plan := problem.layout.unpack_plan(result.plans))
    return plan, result.costs[0], problem, surrogate


def test_one_way_corridor_gets_green_wave_offsets(tmp_path):
    network = load_test_scenario(build_grid_network(2, 1, tmp_path / "pair"), tmp_path).network
    routes = (("A1-B1", "B1-C1", "C1-D1"), ("B0-B1", "B1-B2"), ("C0-C1", "C1-C2"))
    plan, *_ = solve_problem(network, Demand(routes, (DEFAULT_TYPE,) * 3, np.array([[900.0, 700, 700]]), 3600, {}))
    assert plan["B1"].cycle_s == plan["C1"].cycle_s
    assert (plan["C1"].offset_s - plan["B1"].offset_s) % plan["B1"].cycle_s == pytest.approx(300 / 13.89 + 2, abs=5)
    assert plan["B1"].durations_s[3] == 7


def test_search_improves_on_webster_and_is_independent_of_the_thread_count(network, demand):
    _, cost, problem, surrogate = solve_problem(network, demand)
    assert cost < surrogate.compute_final_costs(problem.webster_timings)[0]
    result = [
        search_plans(
            problem.graph, problem.ratios, surrogate, SearchSettings(), np.random.default_rng(5), ThreadPoolExecutor(n)
        )
        for n in (1, 3)
    ]
    assert problem.layout.unpack_plan(result[0].plans) == problem.layout.unpack_plan(result[1].plans)


def run_search(network, demand, **settings):
    problem = TimingProblem(network, demand, Settings(search=SearchSettings(**settings)))
    surrogate = problem.build_surrogate(
        SurrogateParameters.create_untrained(len(network.links)), problem.webster_timings
    )
    return problem.search_plans(surrogate, np.random.default_rng(0))


def test_sweeps_setting_enables_local_search(network, demand):
    off, on = (run_search(network, demand, iterations=1, sweeps=count, simplex_evaluations=0) for count in (0, 48))
    assert off.evaluations == SearchSettings().ants < on.evaluations
    assert on.costs[0] < 0.98 * off.costs[0]


def test_simplex_evaluations_setting_enables_nelder_mead(network, demand):
    off, on = (run_search(network, demand, iterations=1, sweeps=0, simplex_evaluations=count) for count in (0, 30))
    assert (len(off.plans), off.evaluations) == (1, SearchSettings().ants)
    assert len(on.plans) == 2 and 0 < on.evaluations - off.evaluations <= 30
    assert on.costs[0] < off.costs[0]


@pytest.mark.parametrize("values", [{"max_part_size": 0}, {"cycle_factors": (1, -1)}, {"stages": ((1, 0, 0),)}])
def test_invalid_parameter_error_names_the_field(values):
    with pytest.raises(ValueError, match=next(iter(values))):
        SearchParameters(**values)


def run_colony(network, demand, **settings):
    """Run one iteration with equal costs for all ants. Return the colony and the sampled plans."""
    problem, batches = TimingProblem(network, demand, Settings()), []

    def score_plans(plans):
        batches.append(plans)
        return np.ones_like(plans.offsets_s)

    colony = AntColony(problem.graph, problem.ratios, score_plans, SearchSettings(**settings), np.random.default_rng(0))
    colony.run_iterations(1)
    return colony, batches[0]


@pytest.mark.parametrize("diffusion", [0, 0.3])
def test_diffusion_deposits_pheromone_in_proportion_to_saturation(network, demand, diffusion):
    colony, _ = run_colony(network, demand, diffusion=diffusion, elite=1, evaporation=0.5)
    offsets, saturation = colony.pheromone.offsets, colony.graph.arcs.saturation.sum()
    without_diffusion = 0.5 * offsets.size + len(offsets)
    assert saturation > 0.1
    assert offsets.sum() - without_diffusion == pytest.approx(diffusion * saturation, abs=1e-5)


def test_graph_walk_setting_couples_neighbouring_offsets(network, demand):
    def get_concentration(graph_walk):
        """The mean resultant length of neighbours' relative offsets: 0 if they are uniform, 1 if they are fixed."""
        colony, plans = run_colony(network, demand, ants=2000, heuristic_power=8, graph_walk=graph_walk)
        angles, (first, second) = np.exp(2j * np.pi * plans.offsets_s / plans.periods_s), colony.graph.pairs.T
        return np.abs((angles[:, second] / angles[:, first]).mean(axis=0)).mean()

    assert get_concentration(False) < 0.06 < 0.2 < get_concentration(True)


def test_plan_satisfies_configured_limits_locks_and_groups(grid_config, demand, tmp_path):
    network = load_test_scenario(
        grid_config, tmp_path, min_green_s=12, min_cycle_s=80, max_cycle_s=100, locked=frozenset(["C2"])
    ).network
    plan, *_ = solve_problem(network, demand, groups=[["B1", "B2", "C1"]])
    assert plan.pop("C2") == network.signals["C2"].installed
    assert len({timing.cycle_s for timing in plan.values()}) == 1
    assert all(80 <= timing.cycle_s <= 100 and min(timing.durations_s[::3]) >= 12 for timing in plan.values())


def test_hierarchical_cost_is_within_3_percent_of_a_single_colony(tmp_path):
    network = load_test_scenario(build_grid_network(8, 7, tmp_path / "large"), tmp_path).network
    demand = build_gravity_demand(network, 9000, {}, 0)
    hierarchical_cost, single_colony_cost = (
        solve_problem(network, demand, search=SearchSettings(hierarchy_above=limit))[1] for limit in (50, 100)
    )
    assert hierarchical_cost < 1.03 * single_colony_cost
    assert hierarchical_cost < 0.98
    assert hierarchical_cost != single_colony_cost
    graph = TimingProblem(network, demand, Settings()).graph
    parts = [part.tolist() for part in partition_graph(graph, SearchParameters())]
    assert parts == [part.tolist() for part in partition_graph(graph, SearchParameters())]
    assert set().union(*parts) == set(range(56)) and all(19 <= len(part) <= 29 for part in parts)
    # Three parts chosen at random would contain under half of the adjacent pairs.
    assert np.any([np.isin(graph.pairs, part).all(axis=1) for part in parts], axis=0).mean() > 0.8


def test_alignment_removes_a_common_offset_shift(network, demand):
    problem = TimingProblem(network, demand, Settings())
    plan = problem.webster_timings
    shifted = replace(plan, offsets_s=(plan.offsets_s + 17) % plan.periods_s)
    assert align_offsets(problem.layout, shifted, plan, problem.loads).offsets_s.tolist() == plan.offsets_s.tolist()


def test_evolution_improves_a_poor_plan_from_costs_alone(network, demand):
    *_, problem, surrogate = solve_problem(network, demand)
    layout = problem.layout
    poor = assemble_plans(layout, np.ones_like(layout.installed.durations_s), np.zeros((1, 4)), np.full((1, 4), 90.0))
    result = run_evolution(problem.graph, surrogate.compute_costs, poor, np.random.default_rng(0))
    before, after = surrogate.compute_final_costs(PlanBatch.concatenate([poor, result]))
    assert after < 0.95 * before
    assert len(set(result.periods_s[0, problem.graph.group == 0])) == 1
    check_plan(network, layout.unpack_plan(result))


def test_signal_with_its_own_period_is_a_separate_cycle_block(network, demand):
    problem = TimingProblem(network, demand, Settings())
    plan = problem.webster_timings.take_rows([0])
    assert len(problem.graph.get_period_blocks(plan)) == 1
    plan.periods_s[0, 1] += 20
    blocks = problem.graph.get_period_blocks(plan)
    assert [block.tolist() for block in np.split(blocks.signals, blocks.first[1:-1])] == [[0, 2, 3], [1]]
