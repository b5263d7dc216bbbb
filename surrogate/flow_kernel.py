"""The flow model: cyclic arrival and departure profiles at every queue, for `VECTOR_WIDTH` plans at once.

A profile has `BINS` bins over the period of its signal, and a mean of 1.
"""

from typing import Any, NamedTuple

import numpy as np

from graphtsc.networks.arrays import Floats, Ints
from graphtsc.networks.batch import VECTOR_WIDTH
from graphtsc.networks.jit import jit_compile_no_alloc
from graphtsc.networks.simd import equal, floor, load, maximum, minimum, splat, sqrt, store
from graphtsc.surrogate.queues import Queues

_int64: Any = np.int64
"""Wraps integer literals, since numba would compile a specialisation for each literal argument."""
BINS = 32


class Coefficients(NamedTuple):
    """For each queue: the capacity factor, the cost of one second of delay, and the cost of one stop."""

    capacity: Floats
    delay_cost: Floats
    stop_cost: Floats


class Workspace(NamedTuple):
    """Timings and results, with a column for each plan."""

    durations_s: Floats
    offsets_s: Floats
    periods_s: Floats
    starts_s: Floats
    cycles_s: Floats
    base: Floats
    """Each queue's default departure profile, used while it has no slot in `profiles`."""
    profiles: Floats
    slots: Ints
    """Each queue's index in `profiles`, or -1."""
    order: Ints
    listed: Ints
    delay: Floats
    """Vehicle-seconds per second."""
    stops: Floats
    saturation: Floats
    arrivals: Floats
    capacity: Floats
    red_share: Floats
    """The share of each bin that follows the end of the last green."""
    temp: Floats


def allocate_workspace(queues: Queues) -> Workspace:
    count, signals, phases = len(queues.signal), len(queues.first_phase) - 1, int(queues.first_phase[-1])

    def allocate_rows(row_count: int) -> Floats:
        # Rows that straddle cache lines are slower to load.
        memory = np.zeros((row_count + 1) * VECTOR_WIDTH, np.float32)
        skip = -memory.ctypes.data % 64 // 4
        return memory[skip : skip + row_count * VECTOR_WIDTH].reshape(row_count, VECTOR_WIDTH)

    row_counts = dict.fromkeys(("durations_s", "starts_s"), phases)
    row_counts |= dict.fromkeys(("offsets_s", "periods_s", "cycles_s"), signals)
    row_counts |= dict.fromkeys(("delay", "stops", "saturation"), count)
    row_counts |= dict.fromkeys(("arrivals", "capacity", "red_share", "temp"), BINS)
    return Workspace(
        base=np.ones((count, BINS), np.float32),
        profiles=allocate_rows(count * BINS),
        slots=np.full(count, -1),
        order=np.zeros(count, np.int64),
        listed=np.zeros(count, np.int64),
        **{name: allocate_rows(row_count) for name, row_count in row_counts.items()},
    )


@jit_compile_no_alloc
def set_signal(queues: Queues, work: Workspace, signal: int, plans: tuple[Floats, Floats, Floats], rows: Ints) -> None:
    """Fill each column of a signal's timing from a row of `plans`."""
    durations_s, offsets_s, periods_s = plans
    for column in range(VECTOR_WIDTH):
        work.offsets_s[signal, column] = offsets_s[rows[column], signal]
        work.periods_s[signal, column] = periods_s[rows[column], signal]
    time_s = load(work.offsets_s, signal)
    for phase in range(queues.first_phase[signal], queues.first_phase[signal + 1]):
        for column in range(VECTOR_WIDTH):
            work.durations_s[phase, column] = durations_s[rows[column], phase]
        store(work.starts_s, phase, time_s)
        time_s += load(work.durations_s, phase)
    store(work.cycles_s, signal, time_s - load(work.offsets_s, signal))


@jit_compile_no_alloc
def _compute_arrivals(queues: Queues, work: Workspace, queue: int) -> None:
    """Fill `work.arrivals` in veh/s: dispersed platoons from signals with the same period, plus uniform flow."""
    signal, arrivals, temp = queues.signal[queue], work.arrivals, work.temp
    period_s = load(work.periods_s, signal)
    periods_equal = True
    for column in range(1, VECTOR_WIDTH):
        periods_equal &= work.periods_s[signal, column] == work.periods_s[signal, 0]
    uniform_vps = splat(queues.flow_vps[queue])
    for t in range(BINS):
        store(arrivals, t, 0.0)
    for feed in range(queues.first_feed[queue], queues.first_feed[queue + 1]):
        same_period = equal(period_s, load(work.periods_s, queues.feed_signal[feed]))
        for t in range(BINS):
            store(temp, t, 0.0)
        for part in range(queues.first_part[feed], queues.first_part[feed + 1]):
            source, flow = queues.part_queue[part], same_period * queues.part_vps[part]
            uniform_vps -= flow
            row = work.slots[source] * BINS
            if row >= 0:
                for t in range(BINS):
                    store(temp, t, load(temp, t) + flow * load(work.profiles, row + t))
            else:
                for t in range(BINS):
                    store(temp, t, load(temp, t) + flow * work.base[source, t])
        for column in range(1 if periods_equal else VECTOR_WIDTH):
            shift = queues.feed_time_s[feed] * BINS / work.periods_s[signal, column]
            shift_bins = int(shift)
            shift_fraction = np.float32(shift - shift_bins)
            if periods_equal:
                preceding = load(temp, (-shift_bins - 1) & (BINS - 1))
                for t in range(BINS):
                    current = load(temp, (t - shift_bins) & (BINS - 1))
                    store(arrivals, t, load(arrivals, t) + current + (preceding - current) * shift_fraction)
                    preceding = current
            else:
                previous = temp[(-shift_bins - 1) & (BINS - 1), column]
                for t in range(BINS):
                    value = temp[(t - shift_bins) & (BINS - 1), column]
                    arrivals[t, column] += value + (previous - value) * shift_fraction
                    previous = value
    # Robertson's platoon dispersion. The first loop finds the filter's state at the start of the cycle.
    gain = period_s / (period_s + BINS * queues.dispersion_s[queue])
    level, decay = queues.flow_vps[queue] - uniform_vps, 1.0 - gain
    for t in range(BINS // 2, BINS):
        level = level * decay + gain * load(arrivals, t)
    for t in range(BINS):
        level = level * decay + gain * load(arrivals, t)
        store(arrivals, t, level + uniform_vps)


@jit_compile_no_alloc
def _compute_capacity(queues: Queues, coefficients: Coefficients, work: Workspace, queue: int) -> Any:
    """Fill `work.capacity` in vehicles per bin and `work.red_share`.

    Return the mean capacity in veh/s, and the fraction of the saturation flow that is lost by yielding.
    """
    signal, unopposed = queues.signal[queue], splat(1e-3)
    cycle_s, bin_s = load(work.cycles_s, signal), load(work.periods_s, signal) * (1 / BINS)
    per_cycle, per_bin, mean = 1.0 / cycle_s, 1.0 / bin_s, splat(1e-3)
    for t in range(BINS):
        store(work.capacity, t, bin_s * 1e-3)
        store(work.red_share, t, 1.0)
    for window in range(queues.first_window[queue], queues.first_window[queue + 1]):
        first, last = queues.window_phases[window, 0], queues.window_phases[window, 1]
        start_s = load(work.starts_s, first) + queues.windows[window, 0]
        end_s = load(work.starts_s, last) + load(work.durations_s, last) + queues.windows[window, 1]
        green_s = maximum(end_s - start_s + cycle_s * (last < first), 0.1)
        rate, yielding = splat(queues.windows[window, 2]), queues.windows[window, 3]
        unopposed += rate * coefficients.capacity[queue] * green_s * per_cycle
        if yielding > 0:
            # Gaps come only after the opposing queue has cleared.
            opposing, share = queues.windows[window, 5], green_s * per_cycle
            clear = maximum(share - opposing, 0.0) / (share * (1 - opposing))
            gaps = clear * queues.windows[window, 4] + queues.windows[window, 6] / maximum(green_s, 10.0)
            opposed = 1.0 / ((1 - yielding) / rate + yielding / minimum(gaps + 1e-3, rate))
            # The window's capacity is concentrated in the part after the opposing queue has cleared.
            open_share = maximum(1.0 - queues.windows[window, 7] * (1.0 - clear), opposed / rate)
            start_s, green_s, rate = start_s + green_s * (1.0 - open_share), green_s * open_share, opposed / open_share
        rate *= coefficients.capacity[queue]
        mean += rate * green_s * per_cycle
        time_s, served = cycle_s - start_s, splat(0.0)
        for t in range(BINS + 1):
            cycle_count = floor(time_s * per_cycle)
            position_s = time_s - cycle_count * cycle_s
            cumulative_s = cycle_count * green_s + minimum(position_s, green_s)
            if t:
                store(work.capacity, t - 1, load(work.capacity, t - 1) + rate * (cumulative_s - served))
                red_share = maximum(position_s - green_s, 0.0) * per_bin
                store(work.red_share, t - 1, minimum(load(work.red_share, t - 1), red_share))
            time_s, served = time_s + bin_s, cumulative_s
    return mean, maximum(1.0 - mean / unopposed, 0.0)


@jit_compile_no_alloc
def _compute_overflow(queues: Queues, queue: int, capacity_vps: Any, cycle_s: Any, yield_loss: Any) -> Any:
    """Return the mean queue at the end of green, carrying the residual from each demand slice into the next.

    The result is the mean over the demand's members, each of which starts without a residual.
    """
    total, slices = splat(0.0), queues.slices_vps.shape[1]
    member_slices = max(1, slices // queues.member_count)
    served = capacity_vps * queues.slice_s
    constants = queues.constants
    scale, margin = constants.overflow_scale, constants.overflow_margin + constants.yield_overflow_margin * yield_loss
    threshold = served * maximum(1.0 - margin / sqrt(sqrt(maximum(capacity_vps * cycle_s, 1.0))), 0.0)
    for first in range(0, slices, member_slices):
        residual = splat(0.0)
        for index in range(first, first + member_slices):
            demand = residual + queues.slices_vps[queue, index] * queues.slice_s
            half = 0.5 * (scale + served - demand)
            current = maximum(sqrt(maximum(half * half + scale * (demand - threshold), 0.0)) - half, 0.0)
            total += 0.5 * (residual + current)
            residual = current
        # Add the delay of discharging the final residual queue.
        total += 0.5 * residual
    return total * (1 / slices)


@jit_compile_no_alloc
def _discharge_queue(queues: Queues, coefficients: Coefficients, work: Workspace, queue: int, slot: int) -> None:
    _compute_arrivals(queues, work, queue)
    capacity_vps, yield_loss = _compute_capacity(queues, coefficients, work, queue)
    signal, flow_vps, constants = queues.signal[queue], queues.flow_vps[queue], queues.constants
    period_s = load(work.periods_s, signal)
    overflow = _compute_overflow(queues, queue, capacity_vps, load(work.cycles_s, signal), yield_loss)
    # Flow above capacity is counted in `overflow`, so arrivals are scaled to keep the cyclic queue stable.
    scale = minimum(capacity_vps * (0.999 / flow_vps), 1.0) * period_s * (1 / BINS)
    # Vehicles that arrive after a green has ended cannot use the capacity of the same bin. If they could, the cost
    # would depend on where the bin boundaries fall, and the search would optimise that.
    length = splat(0.0)
    for t in range(BINS):
        arriving = scale * load(work.arrivals, t)
        length = maximum(length + (arriving - load(work.capacity, t)), arriving * load(work.red_share, t))
    waiting, stopped, spilled, to_profile = splat(0.0), splat(0.0), splat(0.0), 1.0 / (scale * flow_vps)
    free_storage = queues.storage[queue] - overflow
    for t in range(BINS):
        arriving = scale * load(work.arrivals, t)
        after = maximum(length + (arriving - load(work.capacity, t)), arriving * load(work.red_share, t))
        store(work.profiles, slot * BINS + t, (length + arriving - after) * to_profile)
        waiting += after
        stopped += minimum(arriving, after)
        spilled += maximum(after - free_storage, 0.0)
        length = after
    stops = stopped / period_s + overflow / load(work.cycles_s, signal)
    delay = (waiting + constants.spillback_cost * spilled) * (1 / BINS) + overflow
    delay += constants.stop_loss_s * minimum(stops, flow_vps) + constants.gap_wait_s * yield_loss * flow_vps
    store(work.stops, queue, stops)
    store(work.delay, queue, delay)
    store(work.saturation, queue, flow_vps / capacity_vps)
    work.slots[queue] = slot


@jit_compile_no_alloc
def _compute_queue_cost(coefficients: Coefficients, work: Workspace, queue: int) -> Any:
    delay, stops = load(work.delay, queue), load(work.stops, queue)
    return delay * coefficients.delay_cost[queue] + stops * coefficients.stop_cost[queue]


@jit_compile_no_alloc
def _list_queues(queues: Queues, work: Workspace, signals: Ints) -> int:
    count = 0
    for signal in signals:
        for queue in range(queues.first_queue[signal], queues.first_queue[signal + 1]):
            work.order[count], work.listed[queue] = queue, 1
            count += 1
    return count


@jit_compile_no_alloc
def _sweep_queues(
    queues: Queues, coefficients: Coefficients, work: Workspace, first: int, end: int, sweeps: int
) -> None:
    for sweep in range(sweeps):
        for step in range(end - first):
            slot = end - 1 - step if sweep % 2 else first + step
            _discharge_queue(queues, coefficients, work, work.order[slot], slot)


@jit_compile_no_alloc
def _release_slots(work: Workspace, count: int, kept_column: int) -> None:
    """Release the first `count` slots. If `kept_column` >= 0, copy that column of their profiles to `work.base`."""
    for slot in range(count):
        queue = work.order[slot]
        work.slots[queue], work.listed[queue] = -1, 0
        for t in range(BINS if kept_column >= 0 else 0):
            work.base[queue, t] = work.profiles[slot * BINS + t, kept_column]


@jit_compile_no_alloc
def evaluate_plans(
    queues: Queues,
    coefficients: Coefficients,
    work: Workspace,
    plans: tuple[Floats, Floats, Floats],
    rows: Ints,
    signals: Ints,
    sweeps: int,
    kept_column: int,
) -> None:
    """Compute the queues of `signals` under the given rows of `plans`."""
    for signal in signals:
        set_signal(queues, work, signal, plans, rows)
    count = _list_queues(queues, work, signals)
    _sweep_queues(queues, coefficients, work, _int64(0), count, sweeps)
    _release_slots(work, count, kept_column)


@jit_compile_no_alloc
def choose_variants(
    queues: Queues,
    coefficients: Coefficients,
    work: Workspace,
    variants: tuple[Floats, Floats, Floats],
    first: Ints,
    members: Ints,
    penalties: Floats,
    depth: int,
    rows: Ints,
    chosen: Ints,
) -> None:
    """For each block, recompute its queues and those up to `depth` downstream, and keep the variant of least cost."""
    for block in range(len(first) - 1):
        signals = members[first[block] : first[block + 1]]
        for column in range(VECTOR_WIDTH):
            rows[column] = column
        for signal in signals:
            set_signal(queues, work, signal, variants, rows)
        expanded_count, count = _int64(0), _list_queues(queues, work, signals)
        _sweep_queues(queues, coefficients, work, expanded_count, count, min(2, len(signals)))
        for _ in range(depth):
            end = count
            for source in work.order[expanded_count:end]:
                for queue in queues.followers[queues.first_follower[source] : queues.first_follower[source + 1]]:
                    if not work.listed[queue]:
                        work.order[count], work.listed[queue] = queue, 1
                        count += 1
            _sweep_queues(queues, coefficients, work, end, count, _int64(1))
            expanded_count = end
        cost = load(penalties, block)
        for queue in work.order[:count]:
            cost += _compute_queue_cost(coefficients, work, queue)
        store(work.temp, 0, cost)
        best = _int64(0)
        for column in range(1, VECTOR_WIDTH):
            if work.temp[0, column] < work.temp[0, best]:
                best = column
        for column in range(VECTOR_WIDTH):
            rows[column] = best
        for signal in signals:
            chosen[signal] = best
            set_signal(queues, work, signal, variants, rows)
        _release_slots(work, count, best)


@jit_compile_no_alloc
def sum_signal_costs(
    queues: Queues, coefficients: Coefficients, work: Workspace, signals: Ints, costs: Floats, group: int
) -> None:
    """Sum each signal's queues into one group of `VECTOR_WIDTH` columns of its row of `costs`."""
    for row, signal in enumerate(signals):
        cost = splat(0.0)
        for queue in range(queues.first_queue[signal], queues.first_queue[signal + 1]):
            cost += _compute_queue_cost(coefficients, work, queue)
        store(costs, row * (costs.shape[1] // VECTOR_WIDTH) + group, cost)
