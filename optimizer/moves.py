"""Local search moves. Each returns `VECTOR_WIDTH` variants of a plan, of which the first is unchanged."""

import numpy as np

from graphtsc.networks.arrays import Floats, Ints
from graphtsc.networks.batch import VECTOR_WIDTH, PlanBatch, PlanLayout
from graphtsc.networks.jit import jit_compile
from graphtsc.networks.splits import scale_to_periods
from graphtsc.optimizer.graph import SignalGraph

_COPIES = np.zeros(VECTOR_WIDTH, np.int64)
STEP_SIZES_S = np.array([0, 1, -1, 2, -2, 3, -3, 4, -4, 6, -6, 8, -8, 11, -11, 14], np.float32)[:, None]


def perturb_offsets(plan: PlanBatch) -> PlanBatch:
    return _shift_offsets(plan, STEP_SIZES_S)


def rotate_offsets(plan: PlanBatch, rng: np.random.Generator) -> PlanBatch:
    """Shift the offsets by steps spaced evenly over the period."""
    fractions = np.concatenate([[0], (np.arange(1, VECTOR_WIDTH) + rng.random() - 0.5) / VECTOR_WIDTH])
    return _shift_offsets(plan, np.rint(fractions[:, None] * plan.periods_s).astype(np.float32))


def _shift_offsets(plan: PlanBatch, shifts_s: Floats) -> PlanBatch:
    return PlanBatch(plan.durations_s[_COPIES], (plan.offsets_s + shifts_s) % plan.periods_s, plan.periods_s[_COPIES])


def perturb_splits(layout: PlanLayout, plan: PlanBatch, rng: np.random.Generator) -> PlanBatch:
    """Move green time between two random phases of each signal."""
    variants = plan.take_rows(_COPIES)
    draws = rng.random((VECTOR_WIDTH, len(layout.signals), 4), np.float32)
    _transfer_green(layout.first_phase, layout.base_durations_s, layout.slack_s, *variants.arrays, draws)
    return variants


@jit_compile
def _transfer_green(
    first_phase: Ints,
    base_durations_s: Floats,
    slack_s: Ints,
    durations_s: Floats,
    offsets_s: Floats,
    periods_s: Floats,
    draws: Floats,
) -> None:
    greens = np.empty(len(base_durations_s), np.int64)
    for signal in range(len(first_phase) - 1):
        count = 0
        for phase in range(first_phase[signal], first_phase[signal + 1]):
            if slack_s[phase]:
                greens[count], count = phase, count + 1
        for row in range(1, VECTOR_WIDTH if count > 1 else 0):
            draw = draws[row, signal]
            index = int(draw[0] * count) % count
            donor, recipient = greens[index], greens[(index + 1 + int(draw[1] * (count - 1))) % count]
            available_s = round(durations_s[row, donor] - base_durations_s[donor])
            headroom_s = round(base_durations_s[recipient] + slack_s[recipient] - durations_s[row, recipient])
            moved_s = min(1 + int(9 * draw[2] ** 3), available_s, headroom_s)
            durations_s[row, donor] -= moved_s
            durations_s[row, recipient] += moved_s
            # Half of the variants shift the offset, so that the phases between the two keep their start times.
            if draw[3] < 0.5:
                shift_s = moved_s if donor < recipient else -moved_s
                offsets_s[row, signal] = (offsets_s[row, signal] + shift_s) % periods_s[row, signal]


def perturb_cycles(layout: PlanLayout, plan: PlanBatch) -> PlanBatch:
    """Change all periods by each of `STEP_SIZES_S`."""
    return _reset_first_variant(plan, scale_to_periods(layout, plan, plan.periods_s + STEP_SIZES_S))


def reassign_cycles(graph: SignalGraph, plan: PlanBatch, rng: np.random.Generator) -> PlanBatch:
    """Give each signal a random cycle near its own, a neighbour's cycle, or half of a neighbour's cycle."""
    degrees = np.diff(graph.first_neighbour)
    slots = graph.first_neighbour[:-1] + (rng.random((VECTOR_WIDTH, graph.size)) * degrees).astype(int)
    neighbours = np.where(degrees > 0, np.append(graph.neighbours, 0)[slots], np.arange(graph.size))
    kinds = np.arange(VECTOR_WIDTH)[:, None] % 3
    own_s = graph.layout.compute_cycles_s(plan) * rng.lognormal(0, 0.2, (VECTOR_WIDTH, 1))
    periods_s = np.where(graph.pinned, plan.periods_s, np.where(kinds == 0, own_s, plan.periods_s[0, neighbours]))
    variants = scale_to_periods(graph.layout, plan, periods_s, np.broadcast_to(kinds == 2, periods_s.shape))
    variants.offsets_s[:] = np.floor(rng.random((VECTOR_WIDTH, 1)) * variants.periods_s)
    return _reset_first_variant(plan, variants)


def _reset_first_variant(plan: PlanBatch, variants: PlanBatch) -> PlanBatch:
    for variant_array, plan_array in zip(variants.arrays, plan.arrays, strict=True):
        variant_array[0] = plan_array[0]
    return variants
