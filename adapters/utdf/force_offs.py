"""Keeps SUMO from skipping a phase of a coordinated controller.

SUMO skips a side-street phase whose minimum green would pass its force-off. With steps of one second a phase can
start late, so one whose MaxGreen equals its MinGreen would never be served.
"""

from dataclasses import replace

from graphtsc.adapters.utdf.controllers import extend_to_barriers
from graphtsc.networks.rings import RingProgram, RingTiming, compute_ring_cycle_s


def allow_late_starts(program: RingProgram, notes: list[str]) -> RingTiming:
    """The installed pattern, with spare green moved to each phase that SUMO would skip.

    No phase drops below its minimum green or its pedestrian times. Without spare green, the controller runs free.
    """
    pattern, installed_s = program.timing, program.timing.split_by_phase
    main, side = pattern.sequence
    is_fractional = any(round(time_s, 3) % 1 for time_s in (pattern.offset_s, *installed_s.values()))
    floors_s = {}
    for phase in program.phases:
        pedestrian_s = min(phase.walk_s + phase.pedestrian_clearance_s + phase.clearance_s, installed_s[phase.number])
        floors_s[phase.number] = round(max(phase.min_green_s + phase.clearance_s, pedestrian_s), 3)
    for ring in side:
        for index, number in enumerate(ring):
            phase = program.phase_by_number[number]
            previous = ring[index - 1 : index] or [each[-1] for each in main]
            clearances_s = [program.phase_by_number[each].clearance_s for each in previous]
            # The previous yellow starts on a whole second, and its clearance is rounded up.
            delay_s = max(-each_s % 1 + (is_fractional or bool(each_s % 1)) * 0.9 for each_s in clearances_s)
            floors_s[number] = round(max(floors_s[number], phase.min_green_s + phase.clearance_s + delay_s), 3)
    if not (short := [number for number in floors_s if floors_s[number] > installed_s[number]]):
        return pattern
    cause = f"SUMO would skip phase {' and '.join(map(str, short))}, whose MaxGreen is too near its MinGreen"
    if compute_ring_cycle_s(pattern.sequence, floors_s) > pattern.cycle_s:
        notes.append(f"{cause}, so the controller runs its splits free, without its offset")
        return replace(pattern, offset_s=0, is_coordinated=False)
    side_s = max(compute_ring_cycle_s((side,), splits_s) for splits_s in (installed_s, floors_s))
    splits_s = {number: max(installed_s[number], floor_s) for number, floor_s in floors_s.items()}
    for group, group_s in ((main, pattern.cycle_s - side_s), (side, side_s)):
        for ring in group:
            for number in sorted(ring, key=lambda number: floors_s[number] - splits_s[number]):
                excess_s = max(0, sum(splits_s[each] for each in ring) - group_s)
                splits_s[number] = round(max(floors_s[number], splits_s[number] - excess_s), 3)
    splits_s = extend_to_barriers(pattern.sequence, splits_s)
    changes = (
        f"{number} by {change_s:+g} s"
        for number in splits_s
        if (change_s := round(splits_s[number] - installed_s[number], 3))
    )
    notes.append(f"{cause}, so these splits are changed: phase {', '.join(changes)}")
    return replace(pattern, splits_s=tuple(splits_s.items()))
