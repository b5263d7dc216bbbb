"""Simulated annealing: each signal or block of signals in turn selects one of `VECTOR_WIDTH` variants."""

import numpy as np

from graphtsc.networks.batch import VECTOR_WIDTH, Evaluator, PlanBatch
from graphtsc.optimizer import moves
from graphtsc.optimizer.graph import SignalGraph
from graphtsc.optimizer.settings import DEFAULT_PARAMETERS, SearchParameters


def anneal_plan(
    graph: SignalGraph,
    evaluator: Evaluator,
    plan: PlanBatch,
    sweeps: int,
    initial_temperature: float,
    rng: np.random.Generator,
    free_cycles: bool,
    parameters: SearchParameters = DEFAULT_PARAMETERS,
) -> tuple[PlanBatch, int]:
    """Return the plan and the evaluation count. `initial_temperature` is relative to the median signal's cost."""
    layout, cursor, evaluation_count = graph.layout, evaluator.create_cursor(plan), 0
    median_cost = float(np.median(evaluator.compute_costs(plan)[0, layout.unlocked]))
    for sweep in range(sweeps):
        plan, step, depth = cursor.plan, sweep % 8, 1
        temperature = initial_temperature * median_cost * max(0, 1 - 1.25 * sweep / sweeps) ** 2
        size = int(rng.choice(parameters.block_sizes)) if step in (3, 6) else 1
        blocks = graph.sample_blocks(size, rng)
        if step in (0, 3):
            variants = moves.rotate_offsets(plan, rng)
        elif step in (5, 6):
            variants = moves.perturb_offsets(plan)
        elif sweep % 16 in (7, 12) and free_cycles:
            variants, blocks, temperature = moves.perturb_cycles(layout, plan), graph.get_period_blocks(plan), 0
        elif sweep % 16 in (9, 15) and free_cycles:
            # This runs within the first, short stage, so that one signal's long cycle does not set its group's.
            variants, temperature, depth = moves.reassign_cycles(graph, plan, rng), 0, 2
        else:
            variants, temperature = moves.perturb_splits(layout, plan, rng), temperature / 4
        # With Gumbel noise, the variant of minimum cost is a sample from the Boltzmann distribution.
        penalties = (-temperature * rng.gumbel(size=(len(blocks), VECTOR_WIDTH))).astype(np.float32)
        cursor.choose_variants(variants, blocks, penalties, depth)
        evaluation_count += len(blocks) * (VECTOR_WIDTH - 1)
    return cursor.plan, evaluation_count
