"""Times at which a ring-barrier signal can jump between two patterns that both keep running, as SUMO's programs do.

A coordinated pattern is certain to display the phases that end its first barrier group during a part of each cycle.
A jump is safe while both patterns are in that part. A pattern that runs free has no such part.
"""

import math
from dataclasses import replace

from graphtsc.networks.rings import RingProgram, RingTiming, compute_reference_s, compute_starts_s

MARGIN_S = 2
"""Allows for SUMO's rounding of force-offs to its steps."""
MAX_TRANSITION_CYCLES = 10


def find_pattern_switches(
    program: RingProgram, running: RingTiming, target: RingTiming, time_s: int
) -> list[tuple[int, RingTiming]] | None:
    """The safe jumps from `time_s` on, or None if there are none. All but the last are to `target` at other offsets."""
    if not (running.is_coordinated and target.is_coordinated and _list_ends(running) == _list_ends(target)):
        return None
    switches, cycle_s = [], round(target.cycle_s)
    for _ in range(MAX_TRANSITION_CYCLES):
        times_s = range(time_s, time_s + math.ceil(running.cycle_s))
        exits_s = [second for second in times_s if _is_certainly_green(program, running, second, is_leaving=True)]
        bridges = (replace(target, offset_s=(target.offset_s + shift_s) % cycle_s) for shift_s in _list_shifts(cycle_s))
        options = ((second, each) for each in bridges for second in exits_s)
        switch = next((option for option in options if _is_certainly_green(program, option[1], option[0])), None)
        if not switch:
            return None
        switches.append(switch)
        time_s, running = switch[0] + 1, switch[1]
        if running == target:
            return switches
        time_s += cycle_s // 2
    return None


def _list_shifts(cycle_s: int) -> list[int]:
    return sorted(range(-cycle_s // 2, cycle_s // 2 + 1), key=abs)


def _list_ends(pattern: RingTiming) -> list[int]:
    return [ring[-1] for ring in pattern.sequence[0] if ring]


def _is_certainly_green(program: RingProgram, pattern: RingTiming, time_s: int, *, is_leaving: bool = False) -> bool:
    """With `is_leaving`, the phases must also have had their minimum greens and pedestrian times."""
    starts_s = compute_starts_s(pattern)
    position_s = (time_s - pattern.offset_s + compute_reference_s(program, pattern)) % pattern.cycle_s
    for phase in (program.phase_by_number[number] for number in _list_ends(pattern)):
        min_s = max(phase.min_green_s, phase.walk_s + phase.pedestrian_clearance_s) if is_leaving else 0
        green_s = pattern.split_by_phase[phase.number] - phase.clearance_s
        if not min_s + MARGIN_S <= position_s - starts_s[phase.number] <= green_s - MARGIN_S:
            return False
    return True
