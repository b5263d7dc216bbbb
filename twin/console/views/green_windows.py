"""When each interval of a signal's program is planned to run, for time-space diagrams."""

from itertools import accumulate, pairwise

from graphtsc.adapters.sql.history import Record
from graphtsc.networks.phasing import describe_phasing
from graphtsc.networks.ring_cycle import build_cycle, find_cycle_start_s
from graphtsc.networks.signal import Signal, Timing


def compute_windows(signal: Signal, timing: Timing) -> Record | None:
    """`windows_s` has each interval's start and end in seconds from the sync time, or None for an unused phase.

    The phases of a ring-barrier controller overlap, and each is taken to run until its force-off. The result is None if
    the signal has no single cycle: it runs free, or follows its installed schedule.
    """
    program = signal.program
    if program.schedule and timing == signal.installed:
        return None
    if not program.rings:
        if (timing.actuation and not timing.actuation.coordinated) or not (timing.actuation or program.is_fixed_time):
            return None
        spans_s = pairwise(accumulate(timing.durations_s, initial=timing.offset_s))
        return {"cycle_s": timing.cycle_s, "windows_s": list(spans_s)}
    rings = describe_phasing(signal, timing)
    if not rings.timing.is_coordinated:
        return None
    cycle = build_cycle(rings, rings.timing, find_cycle_start_s(rings, rings.timing, 0, 0))
    windows_s = {
        rings.phase_by_number[number].state: (end_s - cycle.greens_s[number], end_s)
        for number, end_s in cycle.force_offs_s.items()
    }
    return {"cycle_s": rings.timing.cycle_s, "windows_s": [windows_s.get(each.state) for each in program.phases]}
