"""Converts green weights into whole-second splits that fill a cycle."""

import numpy as np

from graphtsc.networks.arrays import Bools, Floats, Ints
from graphtsc.networks.batch import PlanBatch, PlanLayout
from graphtsc.networks.jit import jit_compile


def allocate_greens(layout: PlanLayout, green_weights: Floats, cycles_s: Floats | Ints) -> Floats:
    """Durations in proportion to `green_weights` (plans by intervals), within all limits."""
    cycles_s = np.clip(np.rint(cycles_s), *layout.cycle_range_s.T).astype(np.int64)
    weights = np.ascontiguousarray(green_weights, np.float32)
    return _allocate_greens(layout.first_phase, layout.base_durations_s, layout.slack_s, weights, cycles_s)


@jit_compile
def _allocate_greens(
    first_phase: Ints, base_durations_s: Floats, slack_s: Ints, green_weights: Floats, cycles_s: Ints
) -> Floats:
    durations_s = np.empty_like(green_weights)
    for row in range(len(green_weights)):
        for signal in range(len(first_phase) - 1):
            first, end = first_phase[signal], first_phase[signal + 1]
            remaining_s, total_weight, green_s = float(cycles_s[row, signal]), 0.0, 0.0
            for interval in range(first, end):
                remaining_s -= base_durations_s[interval]
                if slack_s[interval]:
                    total_weight = total_weight + green_weights[row, interval] + 1e-6
                    green_s = green_s + base_durations_s[interval]
            unallocated_s = round(remaining_s)
            scale = (green_s + unallocated_s) / max(total_weight, 1e-9)
            for interval in range(first, end):
                added = min(
                    max(int(scale * green_weights[row, interval] - base_durations_s[interval]), 0), slack_s[interval]
                )
                durations_s[row, interval], unallocated_s = base_durations_s[interval] + added, unallocated_s - added
            while unallocated_s:
                step, best, best_priority = 1 if unallocated_s > 0 else -1, -1, -np.inf
                for interval in range(first, end):
                    duration_s = durations_s[row, interval]
                    if -0.5 < duration_s + step - base_durations_s[interval] < slack_s[interval] + 0.5:
                        priority = step * (green_weights[row, interval] + 1e-6) / (duration_s + 0.5 * step)
                        if priority > best_priority:
                            best, best_priority = interval, priority
                if best < 0:
                    break
                durations_s[row, best] += step
                unallocated_s -= step
    return durations_s


def assemble_plans(
    layout: PlanLayout, green_weights: Floats, offset_fractions: Floats, periods_s: Floats, halved: Bools | bool = False
) -> PlanBatch:
    """Plans from green weights, offsets as fractions of the period, and the period of each signal's group.

    A signal whose range excludes that period runs the nearest cycle on its own. Locked signals stay as installed.
    """
    shortest_s, longest_s = layout.cycle_range_s.T
    periods_s = np.rint(periods_s)
    halves = np.logical_and(halved, (periods_s % 2 == 0) & (periods_s >= 2 * shortest_s) & (periods_s <= 2 * longest_s))
    periods_s = np.where(halves, periods_s, np.clip(periods_s, shortest_s, longest_s))
    durations_s = allocate_greens(layout, green_weights, periods_s / (1 + halves))
    offsets_s = np.where(layout.unlocked, np.rint(offset_fractions * periods_s) % periods_s, layout.installed.offsets_s)
    return PlanBatch(durations_s, offsets_s.astype(np.float32), periods_s.astype(np.float32))


def clamp_to_limits(layout: PlanLayout, batch: PlanBatch) -> PlanBatch:
    """The nearest plans within the limits, which an installed plan may violate."""
    return scale_to_periods(layout, batch, batch.periods_s)


def scale_to_periods(
    layout: PlanLayout, batch: PlanBatch, periods_s: Floats, halved: Bools | bool | None = None
) -> PlanBatch:
    """One plan, or one for each row of `periods_s`, scaled to other periods."""
    if halved is None:
        halved = layout.compute_cycles_s(batch) < batch.periods_s - 0.5
    green_weights = np.broadcast_to(batch.durations_s, (len(periods_s), batch.durations_s.shape[1]))
    return assemble_plans(layout, green_weights, batch.offsets_s / batch.periods_s, periods_s, halved)
