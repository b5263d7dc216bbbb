import numpy as np
import pytest

from graphtsc.networks.objective import ObjectiveWeights
from graphtsc.networks.trial import TrialResult
from graphtsc.twin.planning.verification import AcceptanceCriteria, verify_plan


def run_verification(network, gain, seed=0, noise=0.025, harm_s=0, teleports=0, **criteria):
    rng, links = np.random.default_rng(seed), len(network.links)

    def build_result(factor, first_link_s, teleport_count):
        link_totals = np.full((links, 3), 100 * 40 * factor)
        link_totals[0, 0] += 100 * first_link_s
        return TrialResult(np.full(3, 1e5 * factor), 2000, teleport_count, 900, 0, link_totals, np.full(links, 100.0))

    def run_pair(_):
        return build_result(1, 0, 0), build_result(1 - gain + rng.normal(0, noise), harm_s, teleports)

    return verify_plan(network, run_pair, AcceptanceCriteria(ObjectiveWeights(), 0.02, 60, **criteria))


def test_a_clear_result_stops_after_one_pair_and_a_close_one_does_not(network):
    verdicts = run_verification(network, 0.3), run_verification(network, -0.1)
    assert [(verdict.accepted, len(verdict.pairs)) for verdict in verdicts] == [(True, 1), (False, 1)]
    assert len(run_verification(network, 0.04).pairs) > 1


@pytest.mark.parametrize("noise", [0.025, 0.04])
def test_the_false_acceptance_rate_of_a_slightly_worse_plan_is_under_5_percent(network, noise):
    assert np.mean([run_verification(network, -0.01, seed, noise).accepted for seed in range(300)]) < 0.05


def test_harm_to_an_approach_or_more_teleports_reject_a_plan_despite_its_gain(network):
    harmed = run_verification(network, 0.3, harm_s=400)
    assert not harmed.accepted and network.links[0].edge in harmed.reason
    assert "got stuck" in run_verification(network, 0.3, teleports=50).reason


def test_a_gain_must_exceed_its_spread_over_the_demands(network):
    verdicts = [run_verification(network, 0.2, noise=0, max_pairs=6, demand_sigma=sigma) for sigma in (0.05, 0.4)]
    assert [verdict.accepted for verdict in verdicts] == [True, False]
    (low, high), (wide_low, wide_high) = (verdict.gain_range for verdict in verdicts)
    assert wide_low < low < 0.2 < high < wide_high


def test_the_range_covers_the_gain_of_a_further_run(network):
    gains = np.random.default_rng(1).normal(0.2, 0.03, 100)
    ranges = np.array([run_verification(network, 0.2, seed, 0.03).gain_range for seed in range(100)])
    assert 0.8 <= np.mean((ranges[:, 0] < gains) & (gains < ranges[:, 1])) < 0.98


def test_the_gain_is_the_share_of_the_total_delay_of_all_pairs(network):
    def build_result(delay_s):
        links = len(network.links)
        return TrialResult(np.full(3, delay_s), 2000, 0, 900, 0, np.ones((links, 3)), np.full(links, 100.0))

    pairs = [(build_result(1e5), build_result(0.99e5)), (build_result(9e5), build_result(3.01e5))]
    verdict = verify_plan(network, pairs.__getitem__, AcceptanceCriteria(ObjectiveWeights(), max_pairs=2, z_score=0))
    assert verdict.gain == pytest.approx(0.6)
