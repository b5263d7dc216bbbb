"""The limits of a ring-barrier controller's pattern, and the check against them."""

import math
from collections.abc import Iterator, Mapping
from itertools import pairwise

from graphtsc.networks.rings import PhaseSequence, RingProgram, RingTiming, compute_ring_cycle_s
from graphtsc.networks.signal import GREEN, Signal


def find_yellow_traps(program: RingProgram, sequence: PhaseSequence) -> set[tuple[int, int]]:
    """The phases and link indices at which a permissive turn gets a yellow while the other ring may stay green."""
    traps = set()
    for group in sequence:
        numbers = {number for ring in group for number in ring}
        for ring in (ring for ring in group if numbers - set(ring)):
            for phase, following in pairwise(program.phase_by_number[number] for number in ring):
                for link, (letter, next_letter) in enumerate(zip(phase.state, following.state, strict=True)):
                    if letter == "g" and next_letter not in GREEN and link not in program.unopposed_links:
                        traps.add((phase.number, link))
    return traps


def find_sequence_violations(program: RingProgram, sequence: PhaseSequence) -> Iterator[str]:
    installed = program.timing.sequence
    if [list(map(sorted, group)) for group in sequence] != [list(map(sorted, group)) for group in installed]:
        yield f"its phase order may change only within a ring's barrier group, and is installed as {installed}"
        return
    for group, before in zip(sequence, installed, strict=True):
        numbers = [number for ring in group for number in ring]
        if group != before and len(set(numbers)) < len(numbers) and len(set(group)) > 1:
            yield f"the rings {group} share a phase, so their order may change only if they are identical"
    for number, link in sorted(find_yellow_traps(program, sequence) - find_yellow_traps(program, installed)):
        yield f"its phase order creates a yellow trap for link {link} at the end of phase {number}"


def find_pattern_violations(signal: Signal, pattern: RingTiming) -> Iterator[str]:
    program, splits_s = signal.program.rings, pattern.split_by_phase
    assert program
    if [number for number, _ in pattern.splits_s] != list(program.phase_by_number):
        yield f"needs one split for each of its phases {list(program.phase_by_number)}, in that order"
        return
    if violations := list(find_sequence_violations(program, pattern.sequence)):
        yield from violations
        return
    for number, (min_s, max_s) in signal.split_range_by_phase.items():
        if not splits_s[number] >= min_s:
            yield f"phase {number} needs a split of {min_s:g} s and is given {splits_s[number]:g} s"
        elif splits_s[number] > max_s:
            yield f"phase {number} may have a split of {max_s:g} s and is given {splits_s[number]:g} s"
    if any(seconds % 1 for seconds in (pattern.cycle_s, pattern.offset_s, *splits_s.values())):
        yield "its splits, cycle and offset must be whole seconds"
    if not 0 <= pattern.offset_s < pattern.cycle_s:
        yield f"its offset of {pattern.offset_s:g} s is outside its cycle"
    if (total_s := compute_ring_cycle_s(pattern.sequence, splits_s)) != pattern.cycle_s:
        yield f"its splits sum to {total_s:g} s, and its cycle is {pattern.cycle_s:g} s"
    if not pattern.is_coordinated:
        return
    for group in pattern.sequence:
        totals_s = [sum(splits_s[number] for number in ring) for ring in group if ring]
        if len(set(totals_s)) > 1:
            yield f"the rings {group} reach their barrier after {' and '.join(f'{s:g}' for s in totals_s)} s"
    shortest_s, longest_s = signal.cycle_range_s
    if not shortest_s <= pattern.cycle_s <= longest_s and pattern.cycle_s != program.timing.cycle_s:
        yield f"its cycle of {pattern.cycle_s:g} s is outside {shortest_s} to {longest_s} s"


def compute_longest_cycle_s(sequence: PhaseSequence, max_splits_s: Mapping[int, float]) -> int:
    """The longest cycle at which the rings reach each barrier together."""
    totals_s = ([sum(max_splits_s[number] for number in ring) for ring in group if ring] for group in sequence)
    return math.floor(sum(min(each, default=0) for each in totals_s))
