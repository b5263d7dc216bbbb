"""The paired test in SUMO of a candidate plan against a baseline: the installed plan, or the running one."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import asdict, dataclass, replace
from functools import partial

import numpy as np

from graphtsc.networks.demand import DemandEnsemble
from graphtsc.networks.objective import DELAY, ObjectiveWeights
from graphtsc.networks.plan import Plan
from graphtsc.networks.roads import Network
from graphtsc.networks.trial import Trial, TrialResult
from graphtsc.twin.planning.parameters import VERIFICATION
from graphtsc.twin.planning.person_delay import compare_crossings, compute_person_totals, count_effective_vehicles
from graphtsc.twin.planning.trial_executor import TrialExecutor

ResultPair = tuple[TrialResult, TrialResult]
"""The baseline's run and the candidate's, on the same seed."""


@dataclass(frozen=True)
class ApproachDelay:
    signal: str
    edge: str
    flow_vph: float
    before_s: float
    after_s: float
    """Mean delay."""
    error_s: float


@dataclass(frozen=True)
class AcceptanceCriteria:
    weights: ObjectiveWeights
    min_gain: float = 0
    max_harm_s: float = math.inf
    max_pairs: int = VERIFICATION.max_pairs
    demand_sigma: float = 0
    """The standard deviation of the gain over the demand ensemble, as the surrogate predicts it."""
    z_score: float = VERIFICATION.final_z_score


@dataclass(frozen=True)
class Verdict:
    accepted: bool
    reason: str
    gain: float
    """The share of delay saved."""
    error: float
    pairs: Sequence[ResultPair]
    approaches: Sequence[ApproachDelay]
    """Sorted by the increase in delay, largest first."""
    harmed: Sequence[ApproachDelay] = ()
    gain_range: tuple[float, float] = (0, 0)
    """Where the gain on the street is expected to lie, given the uncertainty of its demand."""

    def to_columns(self) -> dict[str, object]:
        """The measurements for the log's `plans` table."""
        gain = {"simulated_gain": self.gain, "simulated_gain_se": self.error}
        gain |= {"gain_low": self.gain_range[0], "gain_high": self.gain_range[1]}
        return gain | {"pairs": len(self.pairs), "approaches": list(map(asdict, self.approaches))}


class PlanVerifier:
    """Runs the pairs for `verify_plan`. The baseline is run once for each seed, however many candidates there are."""

    def __init__(
        self,
        network: Network,
        executor: TrialExecutor,
        create_trial: Callable[[Plan | None, int], Trial],
        seeds: Sequence[int],
        ensemble: DemandEnsemble | None = None,
        *,
        record_details: bool = False,
    ) -> None:
        """`create_trial` takes a candidate, or None for the baseline, and a seed.

        With an `ensemble`, each pair runs on the next of its check members.
        """
        self._network, self._executor, self._create_trial, self._seeds = network, executor, create_trial, seeds
        self._baselines: dict[int, Future[TrialResult]] = {}
        self._ensemble, self._record_details, self.run_count = ensemble, record_details, 0

    def submit_baseline(self, index: int) -> Future[TrialResult]:
        if index not in self._baselines:
            self._baselines[index] = self._submit_trial(None, index)
        return self._baselines[index]

    def verify_candidate(self, plan: Plan, criteria: AcceptanceCriteria, max_runs: int) -> Verdict:
        """At least one pair is run, whatever `max_runs` is."""
        pair_count = min(criteria.max_pairs, max_runs, (max_runs + len(self._baselines)) // 2)
        return verify_plan(self._network, partial(self._run_pair, plan), replace(criteria, max_pairs=pair_count))

    def _run_pair(self, plan: Plan, index: int) -> ResultPair:
        candidate = self._submit_trial(plan, index)
        return self.submit_baseline(index).result(), candidate.result()

    def _submit_trial(self, plan: Plan | None, index: int) -> Future[TrialResult]:
        self.run_count += 1
        trial = replace(self._create_trial(plan, self._seeds[index]), record_details=self._record_details)
        if self._ensemble:
            trial = replace(trial, demand=self._ensemble.get_check_member(index))
        return self._executor.submit_trial(trial)


def verify_plan(network: Network, run_pair: Callable[[int], ResultPair], criteria: AcceptanceCriteria) -> Verdict:
    """A sequential test on the objective of Eq. 1: it stops on a clear result, and adds seeds on a close one."""
    pairs: list[ResultPair] = []
    occupancies = criteria.weights.occupancies
    while True:
        pairs.append(run_pair(len(pairs)))
        totals = np.array([[compute_person_totals(result, occupancies) for result in pair] for pair in pairs])
        vehicles = pairs[0][0].vehicles
        costs = totals @ criteria.weights.compute_unit_costs(totals[:, 0].mean(axis=0))
        gain, error = _estimate_gain(costs, count_effective_vehicles(pairs[0][0], occupancies), criteria.demand_sigma)
        approaches = compare_approaches(network, pairs)
        harmed = [a for a in approaches if a.after_s - a.before_s > criteria.max_harm_s]
        is_last = len(pairs) >= criteria.max_pairs
        z_score = criteria.z_score if len(pairs) > 1 or is_last else VERIFICATION.first_pair_z_score
        significant = gain >= criteria.min_gain and gain > z_score * error
        harm_significant = any(a.after_s - a.before_s - a.error_s > criteria.max_harm_s for a in harmed)
        # The error falls with the square root of the pairs, so some gains cannot become significant in those left.
        final_error = error * math.sqrt(len(pairs) / max(len(pairs), criteria.max_pairs))
        is_futile = gain + error < max(criteria.min_gain, criteria.z_score * final_error)
        if is_last or is_futile or (significant and (not harmed or harm_significant)):
            break
    delays_s = np.array([[result.totals[DELAY] for result in pair] for pair in pairs])
    delay_gain, delay_error = _estimate_gain(delays_s, vehicles, criteria.demand_sigma)
    person_gain, _ = _estimate_gain(totals[..., DELAY], vehicles, 0)
    # The street is one more draw of a demand and a seed, so its variance adds to that of the mean.
    half_width = VERIFICATION.range_z_score * delay_error * math.sqrt(len(pairs) + 1)
    low, high = delay_gain - half_width, min(1, delay_gain + half_width)
    measured = f"delay {-delay_gain:+.1%} ({-high:+.1%} to {-low:+.1%})"
    measured += f" in {len(pairs)} paired SUMO run{'s' * (len(pairs) > 1)}"
    if not np.array_equal(totals[..., DELAY], delays_s):
        measured += f"; delay of persons {-person_gain:+.1%}"
    crossing, wait_before_s, wait_after_s = next(iter(compare_crossings(pairs)), ("", 0, 0))
    if wait_after_s - wait_before_s >= 1:
        measured += f"; pedestrians wait up to {wait_after_s - wait_before_s:.0f} s longer, at signal {crossing}"
    teleports = np.array([[result.teleports for result in pair] for pair in pairs]).mean(axis=0)
    rejection = ""
    if gain <= 0:
        rejection = "no better"
    elif gain < criteria.min_gain:
        rejection = f"under the {criteria.min_gain:.1%} gain needed"
    elif not significant:
        rejection = "within the noise"
    elif person_gain < 0 and criteria.weights.is_delay_dominant:
        rejection = "more delay"
    elif teleports[1] > teleports[0] + max(2, 0.005 * vehicles):
        rejection = f"{teleports[1]:.0f} vehicles got stuck, against {teleports[0]:.0f}"
    elif harmed:
        rejection = f"approach {harmed[0].edge} would wait {harmed[0].after_s - harmed[0].before_s:.0f} s longer"
    elif wait_after_s - wait_before_s > min(criteria.max_harm_s, VERIFICATION.max_crossing_harm_s):
        rejection = "too long a wait at a crossing"
    reason = f"{rejection}: {measured}" if rejection else measured
    harmed = harmed if significant else []
    return Verdict(not rejection, reason, delay_gain, delay_error, pairs, approaches, harmed, (low, high))


def _estimate_gain(costs: np.ndarray, vehicles: int, demand_sigma: float) -> tuple[float, float]:
    """The mean gain and its standard error. `costs` is pairs by the baseline and the candidate."""
    # A ratio of sums, so that a member with a jam weighs as much as its delay.
    baseline = max(costs[:, 0].mean(), 1e-9)
    gain = float(1 - costs[:, 1].mean() / baseline)
    residuals = ((1 - gain) * costs[:, 0] - costs[:, 1]) / baseline
    prior_count, prior_variance = VERIFICATION.prior_pair_count, VERIFICATION.prior_gain_sigma**2 / max(vehicles, 1)
    squares = (residuals**2).sum() + prior_count * (prior_variance + demand_sigma**2)
    return gain, math.sqrt(squares / (len(costs) - 1 + prior_count) / len(costs))


def compare_approaches(network: Network, pairs: Sequence[ResultPair]) -> list[ApproachDelay]:
    signals = {link.edge: link.signal for link in network.links}
    edge_index = {edge: index for index, edge in enumerate(signals)}
    edges = np.array([edge_index[link.edge] for link in network.links], np.int64)

    def sum_by_edge(result: TrialResult) -> list[np.ndarray]:
        return [np.bincount(edges, v, len(edge_index)) for v in (result.link_totals[:, DELAY], result.link_vehicles)]

    delay_s, vehicles = np.array([list(map(sum_by_edge, pair)) for pair in pairs]).transpose(2, 0, 1, 3)
    passed = vehicles.sum(axis=0)
    before_s, after_s = delay_s.sum(axis=0) / np.maximum(passed, 1)
    # Delay varies by about half its mean from one group of vehicles to the next.
    error_s = np.hypot(before_s, after_s) * np.sqrt(0.05 / len(pairs) + 0.5 / np.maximum(passed.min(axis=0), 1))
    flow_vph = passed.mean(axis=0) / len(pairs) * 3600 / pairs[0][0].duration_s
    columns = flow_vph, before_s, after_s, error_s
    approaches = [
        ApproachDelay(signals[edge], edge, *(round(float(column[index]), 1) for column in columns))
        for edge, index in edge_index.items()
        if passed[:, index].min() >= VERIFICATION.min_approach_vehicles
    ]
    return sorted(approaches, key=lambda approach: approach.before_s - approach.after_s)
