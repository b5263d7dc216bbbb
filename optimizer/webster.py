"""Webster's cycle and splits, with green-wave offsets: the colony's heuristic, and the main baseline."""

import numpy as np
from scipy.optimize import linprog
from scipy.sparse import coo_array

from graphtsc.networks.arrays import Floats
from graphtsc.networks.batch import PlanBatch, PlanLayout
from graphtsc.networks.loads import NetworkLoads
from graphtsc.networks.splits import assemble_plans
from graphtsc.optimizer.graph import SignalGraph

DISCHARGE_FACTORS = {"G": 1, "O": 1, "g": 0.5, "o": 0.5, "s": 0.3}
"""The discharge rate under each indication, relative to saturation flow. Lower-case indications must yield."""
MIN_DISCHARGE_FACTOR = 0.2
MAX_RATIO = 0.9


def compute_flow_ratios(loads: NetworkLoads, layout: PlanLayout) -> Floats:
    """Each green's critical flow ratio: the minimum shares of the cycle that would serve every lane.

    It is a linear programme, because a lane may move in several intervals.
    """
    lane_ratios, factors = list[float](), list[float]()
    rows, columns = list[int](), list[int]()
    for lane in loads.lanes:
        index = int(loads.link_signal[lane.link])
        signal = layout.signals[index]
        ratios = {m: loads.flow_vps[m] * share * loads.compute_headway_s(m) for m, share in lane.shares.items()}
        model = loads.network.signal_models[signal.id]
        indications = {movement: model.indications[loads.get_link_index(movement, lane.index)] for movement in ratios}
        lane_ratio, served = sum(ratios.values()), {}
        total = lane_ratio + 1e-9
        for interval_index, interval in enumerate(model.intervals):
            factor = sum(DISCHARGE_FACTORS.get(indications[m][interval_index], 0) * ratios[m] for m in ratios) / total
            if interval_index not in signal.adjustable:
                lane_ratio -= factor * interval.duration_s / signal.installed.cycle_s
            elif factor >= MIN_DISCHARGE_FACTOR:
                served[layout.first_phase[index] + interval_index] = factor
        if served and lane_ratio > 0:
            rows += [len(lane_ratios)] * len(served)
            columns += served
            factors += served.values()
            lane_ratios.append(lane_ratio)
    if not lane_ratios:
        return np.zeros(len(layout.base_durations_s))
    serves = coo_array((factors, (rows, columns)), shape=(len(lane_ratios), len(layout.base_durations_s)))
    # Break ties in favour of the interval that serves more traffic.
    costs = 1 - 0.01 * np.minimum(np.array(lane_ratios) @ serves, 10)
    return np.asarray(np.clip(linprog(costs, -serves, -np.array(lane_ratios)).x, 0, 1))


def compute_optimal_cycles_s(layout: PlanLayout, ratios: Floats) -> Floats:
    """Eq. 7 for each signal, within its range."""
    lost_s = np.bincount(layout.phase_signal, layout.base_durations_s * (layout.slack_s == 0))
    total = np.minimum(np.bincount(layout.phase_signal, ratios), MAX_RATIO)
    return np.asarray(np.clip((1.5 * lost_s + 5) / (1 - total), *layout.cycle_range_s.T))


def compute_group_cycles_s(graph: SignalGraph, ratios: Floats) -> Floats:
    """Each group's cycle: the upper quartile of its signals' optimal cycles, so that no outlier determines it."""
    cycles_s, unlocked = compute_optimal_cycles_s(graph.layout, ratios), graph.layout.unlocked
    members = [graph.group == group for group in range(graph.group_count)]
    return np.array(
        [np.quantile(cycles_s[m & unlocked if (m & unlocked).any() else m], 0.75, method="lower") for m in members]
    )


def build_webster_timings(graph: SignalGraph, ratios: Floats) -> PlanBatch:
    """One cycle for each group, equal saturation, and the offsets that suit the most traffic."""
    layout, periods_s = graph.layout, compute_group_cycles_s(graph, ratios)[graph.group][None]
    plan = assemble_plans(layout, ratios[None], np.zeros((1, graph.size)), periods_s)
    (source, target), cycles_s = graph.arcs.ends.T, plan.periods_s[0]
    waves = np.exp(2j * np.pi * graph.compute_green_wave_s(plan.durations_s[0]) / cycles_s[target])
    waves *= graph.arcs.flow_vps * (cycles_s[source] == cycles_s[target])
    coupling = coo_array((waves, (target, source)), shape=(graph.size,) * 2).tocsr()
    coupling = coupling + coupling.conj().T
    degree = np.asarray(abs(coupling).sum(axis=1)) + 1e-9
    # Offsets are angles, iterated towards their neighbours' green waves until they converge.
    angles = np.exp(2j * np.pi * plan.offsets_s[0] / cycles_s)
    for step in range(200):
        updated = coupling @ angles + 0.5 * degree * angles + 1e-12
        scale = abs(updated).mean() if step < 100 else abs(updated)
        angles = np.where(layout.unlocked, updated / scale, angles)
    return assemble_plans(layout, ratios[None], np.angle(angles)[None] / (2 * np.pi), periods_s)
