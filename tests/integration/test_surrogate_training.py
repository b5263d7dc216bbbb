from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from graphtsc.adapters.sumo.trials import TrialRunner
from graphtsc.networks.batch import PlanBatch
from graphtsc.networks.errors import InputError
from graphtsc.networks.objective import DELAY
from graphtsc.networks.trial import Trial
from graphtsc.optimizer.evolution import EvolutionStrategy
from graphtsc.surrogate.calibration import fit_calibration
from graphtsc.surrogate.evaluator import Predictor
from graphtsc.surrogate.flow import Calibration
from graphtsc.surrogate.residuals import ResidualModel
from graphtsc.surrogate.sampling import sample_latin_hypercube
from graphtsc.surrogate.storage import read_model, serialize_model
from graphtsc.surrogate.training import compute_difference_se, compute_errors, train_surrogate
from graphtsc.surrogate.training_set import SurrogateParameters, TrainingSet
from graphtsc.twin.planning.problem import TimingProblem
from graphtsc.twin.settings import Settings


@pytest.fixture(scope="module")
def problem(network, demand):
    return TimingProblem(network, demand, Settings())


@pytest.fixture(scope="module")
def training_sets(scenario, problem):
    plans = sample_latin_hypercube(problem.layout, problem.webster_timings, 12, 0.8, np.random.default_rng(0))
    outcomes = [
        TrialRunner(scenario).run_trial(Trial(row, 0, 3600, problem.layout.unpack_plan(plans, row)))
        for row in range(12)
    ]
    return [
        TrainingSet.from_results(problem.model, plans.take_rows(range(12)[part]), outcomes[part])
        for part in (slice(9), slice(9, None))
    ]


@pytest.mark.parametrize("gat_only", [False, True])
def test_training_lowers_the_held_out_error_and_the_model_file_round_trips(network, problem, training_sets, gat_only):
    before = SurrogateParameters.create_untrained(len(network.links), gat_only=gat_only)
    after = train_surrogate(before, training_sets[:1], np.random.default_rng(0))
    assert compute_errors(after, training_sets[1]).links < compute_errors(before, training_sets[1]).links
    assert (
        compute_difference_se(after, after, training_sets[1])
        == 0
        < compute_difference_se(before, after, training_sets[1])
    )
    assert compute_errors(after, training_sets[1]).network < (0.2 if gat_only else 0.06)
    Path("model").write_bytes(serialize_model(after, network))
    assert compute_errors(read_model(Path("model"), network), training_sets[1]) == compute_errors(
        after, training_sets[1]
    )
    surrogate = problem.build_surrogate(after, problem.webster_timings)
    assert problem.search_plans(surrogate, np.random.default_rng(0)).costs[0] <= 1.001


def test_untrained_flow_model_has_under_15_percent_network_error(network, training_sets):
    assert compute_errors(SurrogateParameters.create_untrained(len(network.links)), training_sets[0]).network < 0.15


def test_calibration_recovers_a_reduced_link_capacity(network, problem, training_sets):
    busiest, truth = int(problem.loads.link_flow_vps.argmax()), Calibration.create_neutral(len(network.links))
    truth.capacity[busiest] = 0.4
    result = fit_calibration(
        [replace(training_sets[0], measured=problem.model.compute_measures(training_sets[0].plans, truth)[0])]
    )
    assert result.capacity[busiest] == pytest.approx(0.4, abs=0.05)
    assert np.median(result.capacity) == pytest.approx(1, abs=0.06)


def test_residual_model_fits_an_offset_effect_missing_from_the_flow_model(network, problem):
    predictor = Predictor(problem.model, SurrogateParameters.create_untrained(len(network.links)))
    unit_costs = np.array([1.0, 0, 0])
    rng, arc = np.random.default_rng(0), max(problem.loads.arcs, key=lambda arc: arc.flow_vps)
    plans = EvolutionStrategy(problem.graph, problem.webster_timings, rng).sample_plans(40, 1)
    link = network.link_by_movement[arc.main_stream.target]
    relative_offsets_s = plans.offsets_s[:, arc.target] - plans.offsets_s[:, arc.source]
    angle = 2 * np.pi * relative_offsets_s / plans.periods_s[:, arc.target]
    modelled = predictor.predict_measures(plans)
    truth = modelled.copy()
    truth[:, link] *= 3 * np.exp(np.sin(angle - angle[0]))[:, None]
    training_set = TrainingSet(
        problem.model, plans.take_rows(range(50)), truth[:50] * rng.lognormal(0, 0.05, truth[:50].shape), np.ones(50)
    )
    result = (
        ResidualModel(predictor, training_set, unit_costs).compute_costs(plans.take_rows(range(50, 80))).sum(axis=1)
    )
    expected, uncorrected = (measures[50:, :, DELAY].sum(axis=1) for measures in (truth, modelled))
    assert np.abs(result / expected - 1).mean() < 0.03
    assert np.std(result - expected) < 0.5 * np.std(uncorrected - expected)


def test_blocked_lane_and_time_varying_demand_increase_delay(network, demand, problem):
    def predict_delay(modified_demand):
        model = TimingProblem(network, modified_demand, Settings()).model
        predictor = Predictor(model, SurrogateParameters.create_untrained(len(network.links)))
        return predictor.predict_measures(problem.webster_timings)[..., DELAY].sum()

    heavy = replace(demand, flows_vph=np.tile(1.5 * demand.mean_vph, (2, 1)), slice_s=1800)
    link = network.links[int(problem.loads.link_flow_vps.argmax())]
    assert predict_delay(replace(heavy, blocked_lanes=((link.edge, 1),))) > 1.03 * predict_delay(heavy)
    assert predict_delay(replace(heavy, flows_vph=heavy.flows_vph * [[0.3], [1.7]])) > 1.1 * predict_delay(heavy)


def test_prediction_is_independent_of_the_batch(network, problem, training_sets):
    plans = PlanBatch.concatenate([training_set.plans for training_set in training_sets] * 2)
    predictor = Predictor(problem.model, SurrogateParameters.create_untrained(len(network.links)))
    assert predictor.predict_measures(plans)[19] == pytest.approx(
        predictor.predict_measures(plans.take_rows([19]))[0], rel=1e-3
    )


def test_prediction_is_nearly_independent_of_a_common_shift_of_the_offsets(network, problem):
    predictor = Predictor(problem.model, SurrogateParameters.create_untrained(len(network.links)))
    surrogate = problem.build_surrogate(predictor.parameters, problem.webster_timings)
    plans = problem.find_best_plan(surrogate, np.random.default_rng(0), problem.webster_timings).take_rows([0] * 8)
    plans.offsets_s[:] += np.arange(8)[:, None]
    delays = predictor.predict_measures(plans)[..., DELAY].sum(axis=1)
    assert np.ptp(delays) < 0.008 * delays.mean()


def test_read_model_rejects_another_network_and_an_invalid_file(network):
    Path("model").write_bytes(serialize_model(SurrogateParameters.create_untrained(len(network.links)), network))
    with pytest.raises(InputError, match="another network"):
        read_model(Path("model"), replace(network, signals=dict(reversed(network.signals.items()))))
    Path("model").write_text("not a model")
    with pytest.raises(InputError, match="not a model"):
        read_model(Path("model"), network)
