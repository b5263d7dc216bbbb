"""Keeps only those changes of timing on which the members of the demand ensemble agree."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from graphtsc.networks.arrays import Bools, Floats, Ints
from graphtsc.networks.batch import PlanBatch
from graphtsc.networks.loads import NetworkLoads
from graphtsc.networks.objective import DELAY
from graphtsc.networks.plan import Plan
from graphtsc.networks.roads import Network
from graphtsc.networks.splits import scale_to_periods
from graphtsc.optimizer.ring_patterns import is_ring_free
from graphtsc.optimizer.webster import compute_optimal_cycles_s
from graphtsc.surrogate.flow import Calibration, FlowModel
from graphtsc.twin.planning.parameters import CONSENSUS
from graphtsc.twin.planning.problem import TimingProblem


class MemberConsensus:
    """Has a flow model for each search member, since turn shares change a shared lane's capacity and its flow."""

    def __init__(self, problem: TimingProblem, calibration: Calibration) -> None:
        self._problem, self._calibration = problem, calibration
        members = problem.demand.split_members() if problem.demand.member_count > 1 else []
        self._models = [FlowModel(NetworkLoads(problem.loads.network, member), problem.layout) for member in members]

    def limit_cycles(self, plan: PlanBatch) -> PlanBatch:
        """`plan` with Webster's cycle wherever the members do not agree that a far longer one is needed for capacity.

        Below capacity, a long cycle gains only while a side road is empty, and its first vehicle waits for minutes.
        """
        problem, blocks = self._problem, self._find_blocks(plan)
        webster_s = np.zeros(blocks.max() + 1)
        np.maximum.at(webster_s, blocks, compute_optimal_cycles_s(problem.layout, problem.ratios))
        # A block with a locked signal has that signal's cycle as its Webster cycle, so it stays coordinated.
        is_long = problem.layout.compute_cycles_s(plan)[0] > CONSENSUS.long_cycle_factor * webster_s[blocks]
        is_long = np.isin(blocks, blocks[is_long])
        if not self._models or not is_long.any():
            return plan
        shorter = scale_to_periods(problem.layout, plan, webster_s[blocks][None], halved=False)
        is_full = problem.model.compute_measures(shorter, self._calibration)[1][0] > CONSENSUS.long_cycle_saturation
        is_agreed = self._find_agreed_signals(shorter, plan) & np.isin(
            blocks, blocks[problem.loads.link_signal[is_full]]
        )
        return problem.layout.mix_rows(PlanBatch.concatenate([shorter, plan]), 1 * (is_agreed | ~is_long))

    def find_disputed_signals(self, baseline: PlanBatch, plan: PlanBatch) -> Bools:
        """The signals that should keep their timings in `baseline`."""
        if not self._models:
            return np.zeros(self._problem.graph.size, bool)
        return ~self._find_agreed_signals(baseline, plan)

    def compute_gain_sigma(self, baseline: PlanBatch, plan: PlanBatch) -> float:
        """The standard deviation, over the members, of the share of delay that `plan` saves."""
        if not self._models:
            return 0
        before, after = self._compute_measures(baseline, plan)[..., DELAY].sum(axis=2).T
        return float(np.std(1 - after / np.maximum(before, 1e-9), ddof=1))

    def _find_agreed_signals(self, baseline: PlanBatch, plan: PlanBatch) -> Bools:
        """A block's change is agreed if the members that gain from it save several times what the others lose."""
        measures, blocks = self._compute_measures(baseline, plan), self._find_blocks(plan)
        persons, plans = self._problem.persons, PlanBatch.concatenate([baseline, plan])
        unit_costs = self._problem.weights.compute_unit_costs(
            persons.sum_measures(measures[:, 0], baseline).mean(axis=0)
        )
        costs = (measures * persons.link_factors) @ unit_costs
        old_waits, new_waits = unit_costs[DELAY] * persons.compute_pedestrian_delays(plans)
        pedestrian_gains = np.bincount(blocks, old_waits - new_waits)
        link_blocks = blocks[self._problem.loads.link_signal]
        gains = [np.bincount(link_blocks, old - new, blocks.max() + 1) + pedestrian_gains for old, new in costs]
        saved, lost = (np.maximum(0, sign * np.array(gains)).sum(axis=0) for sign in (1, -1))
        is_agreed = saved > CONSENSUS.min_gain_to_loss * lost
        return np.asarray(is_agreed[blocks])

    def _compute_measures(self, baseline: PlanBatch, plan: PlanBatch) -> Floats:
        """Members by the two plans by links by measures."""
        plans = PlanBatch.concatenate([baseline, plan])
        return np.array([model.compute_measures(plans, self._calibration)[0] for model in self._models])

    def _find_blocks(self, plan: PlanBatch) -> Ints:
        """Each signal's block: the signals that `plan` coordinates with it, which must change together."""
        graph, periods_s = self._problem.graph, plan.periods_s[0]
        first, second = graph.pairs.T
        is_joined = (periods_s[first] == periods_s[second]) & (graph.group[first] == graph.group[second])
        pairs = coo_array((np.ones(is_joined.sum()), graph.pairs[is_joined].T), shape=(graph.size,) * 2)
        return np.asarray(connected_components(pairs, directed=False)[1], np.int64)


def get_fixed_share(network: Network, plan: Plan) -> float:
    """The share of the signals whose own detectors do not correct an error in the demand."""
    signals = [signal for signal in network.signals.values() if not signal.locked]
    timings = [plan[signal.id] for signal in signals if not is_ring_free(signal, plan[signal.id])]
    return sum(not (timing.actuation or timing.adaptation) for timing in timings) / max(1, len(signals))
