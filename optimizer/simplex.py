"""Nelder-Mead on offsets (Algorithm 1, line 28, of the GRAPH-TSC paper).

The method needs few dimensions, so it is limited to the signal of highest cost and its neighbours.
"""

import numpy as np
from scipy.optimize import minimize

from graphtsc.networks.arrays import Floats
from graphtsc.networks.batch import Evaluator, PlanBatch
from graphtsc.optimizer.graph import SignalGraph
from graphtsc.optimizer.settings import SearchParameters


def refine_offsets(
    graph: SignalGraph, evaluator: Evaluator, plan: PlanBatch, evaluations: int, parameters: SearchParameters
) -> tuple[PlanBatch, int]:
    """Return the plan, with offsets rounded to seconds, and the evaluation count."""
    worst = np.argmax(np.where(graph.layout.unlocked, evaluator.compute_costs(plan)[0], -1), keepdims=True)
    block = graph.get_neighbourhood(worst)
    block = block[graph.layout.unlocked[block]][: parameters.simplex_signal_count]
    scored, trial = np.sort(graph.get_neighbourhood(block)), plan.take_rows([0])

    def compute_cost(offsets_s: Floats) -> float:
        trial.offsets_s[0, block] = offsets_s % plan.periods_s[0, block]
        return float(evaluator.compute_costs(trial, scored).sum())

    start_s = plan.offsets_s[0, block].astype(float)
    simplex = start_s + parameters.simplex_step_s * np.eye(len(block) + 1, len(block), -1)
    options = {"maxfev": evaluations, "initial_simplex": simplex, "xatol": 0.5, "fatol": np.inf}
    result = minimize(compute_cost, start_s, method="Nelder-Mead", options=options)
    compute_cost(np.rint(result.x))
    return trial, int(result.nfev)
