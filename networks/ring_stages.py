"""A ring-barrier controller as one cycle of stages, which is the form that the search and the surrogate work on."""

import math
import operator
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

from graphtsc.networks.phasing import build_timing
from graphtsc.networks.rings import PhaseSequence, RingProgram, RingTiming, compute_reference_s, compute_starts_s
from graphtsc.networks.roads import Network
from graphtsc.networks.signal import GREEN, Interval, Program, Signal, Timing

LETTER_PRIORITY = "GgOosyYur"
"""A link that several phases control displays the first of their indications."""
MIN_STAGE_GREEN_S = 1
SPLIT_MARGIN_S = 2
"""A coordinated controller skips a phase whose minimum green would pass its force-off. SUMO rounds each green and
clearance up to its time step, so a phase can start late, and a split at its minimum may never be served."""

type Stages = tuple[frozenset[int], ...]
"""The phase numbers that are green together, in running order."""


@dataclass(frozen=True, kw_only=True)
class StagedSignal(Signal):
    """The fixed-time equivalent of `source` in one phase order. Each stage has a green and a clearance interval."""

    source: Signal
    sequence: PhaseSequence
    stages: Stages

    def convert_to_stages(self, timing: Timing) -> Timing:
        """The stage durations nearest to a timing of `source`, in which every phase runs its whole split."""
        rings = _get_rings(self.source)
        return _fit_stages(rings, replace(timing.rings or rings.timing, sequence=self.sequence), self.stages)

    def convert_to_rings(self, timing: Timing) -> Timing:
        """The coordinated timing of `source` whose splits are the sums of these stage durations."""
        rings, splits_s = _get_rings(self.source), dict.fromkeys(self.source.split_range_by_phase, 0)
        for stage, split_s in zip(self.stages, self.compute_stage_splits_s(timing), strict=True):
            splits_s |= {number: splits_s[number] + round(split_s) for number in stage}
        pattern = RingTiming(self.sequence, tuple(splits_s.items()), round(timing.cycle_s), 0, True)
        offset_s = round(timing.offset_s + compute_reference_s(rings, pattern)) % pattern.cycle_s
        return build_timing(self.source, replace(pattern, offset_s=offset_s))

    @staticmethod
    def compute_stage_splits_s(timing: Timing) -> list[float]:
        return list(map(sum, zip(timing.durations_s[::2], timing.durations_s[1::2], strict=True)))


def build_staged_network(network: Network, templates: Mapping[str, RingTiming]) -> Network:
    """`network` with a `StagedSignal` for each controller. A signal without a template uses its installed pattern."""
    staged = {
        name: build_staged_signal(signal, templates.get(name, signal.program.rings.timing))
        for name, signal in network.signals.items()
        if signal.program.rings and not signal.program.unsupported
    }
    return replace(network, signals={**network.signals, **staged}) if staged else network


def build_staged_signal(source: Signal, template: RingTiming) -> StagedSignal:
    """`template` gives the phase order and, by its splits, which ring changes phase first in each barrier group."""
    rings = _get_rings(source)
    stages = tuple(_list_stages(rings, template))
    timing = _fit_stages(rings, replace(rings.timing, sequence=template.sequence), stages)
    states = []
    for stage, ending in zip(stages, _list_ending_phases(stages), strict=True):
        states += [_compose_state(rings, stage, ()), _compose_state(rings, stage, ending)]
    durations_s, cycle_s = timing.durations_s, round(timing.cycle_s)
    intervals = tuple(map(Interval, range(len(states)), states, durations_s, strict=True))
    program = Program(source.id, "static", intervals, timing.offset_s)
    signal = StagedSignal(
        program, durations_s, durations_s, (cycle_s, cycle_s), source=source, sequence=template.sequence, stages=stages
    )
    if source.locked:
        return replace(signal, locked=source.locked)
    clearances_s = durations_s[1::2]
    for margin_s in range(SPLIT_MARGIN_S, -1, -1):
        min_s, max_s = _compute_stage_limits_s(source, stages, clearances_s, margin_s)
        cycle_range_s = max(source.cycle_range_s[0], sum(min_s)), min(source.cycle_range_s[1], sum(max_s))
        if cycle_range_s[0] <= cycle_range_s[1] and all(map(operator.le, min_s, max_s, strict=True)):
            break
    else:
        return replace(signal, locked="its stages do not fit the limits of its splits and cycle")
    # The fraction keeps a green adjustable if its limits are equal, and adds no whole second to its slack.
    longest_s = _expand_splits([split_s + 0.5 for split_s in max_s], clearances_s)
    shortest_s = _expand_splits(min_s, clearances_s)
    return replace(signal, shortest_s=shortest_s, longest_s=longest_s, cycle_range_s=cycle_range_s)


def _get_rings(signal: Signal) -> RingProgram:
    assert signal.program.rings
    return signal.program.rings


def _list_stages(rings: RingProgram, template: RingTiming) -> Iterator[frozenset[int]]:
    """Phases that end within a clearance of each other end together, because a stage cannot be shorter than that."""
    for group in template.sequence:
        pending = [list(ring) for ring in group if ring]
        ends_s = dict[int, float]()
        for ring in pending:
            ends_s |= zip(ring, accumulate(template.split_by_phase[number] for number in ring), strict=True)
        while pending:
            yield frozenset(ring[0] for ring in pending)
            if not (changing := [ring for ring in pending if len(ring) > 1]):
                break
            first_end_s = min(ends_s[ring[0]] for ring in changing)
            for ring in changing:
                if ends_s[ring[0]] < first_end_s + rings.phase_by_number[ring[0]].clearance_s + MIN_STAGE_GREEN_S:
                    del ring[0]


def _list_ending_phases(stages: Stages) -> list[frozenset[int]]:
    return [stage - following or stage for stage, following in pairwise([*stages, stages[0]])]


def _compose_state(rings: RingProgram, numbers: Collection[int], ending: Collection[int]) -> str:
    """As in SUMO, a link that loses a protected green displays the yellow even if the other ring permits it."""
    letters = []
    for link in range(len(rings.phases[0].state)):
        by_phase = {number: rings.phase_by_number[number].state[link] for number in numbers}
        if protected := [number for number, letter in by_phase.items() if letter == "G"]:
            by_phase = {number: by_phase[number] for number in protected}
        shown = ("y" if number in ending and letter in GREEN else letter for number, letter in by_phase.items())
        letters.append(min(shown, key=LETTER_PRIORITY.find))
    return "".join(letters)


def _expand_splits(splits_s: Collection[float], clearances_s: Collection[float]) -> tuple[float, ...]:
    pairs_s = zip(splits_s, clearances_s, strict=True)
    return tuple(each for split_s, clearance_s in pairs_s for each in (round(split_s - clearance_s, 3), clearance_s))


def _fit_stages(rings: RingProgram, pattern: RingTiming, stages: Stages) -> Timing:
    starts_s, endings = compute_starts_s(pattern), _list_ending_phases(stages)
    clearances_s = [max(rings.phase_by_number[number].clearance_s for number in ending) for ending in endings]
    ends_s = [max(starts_s[number] + pattern.split_by_phase[number] for number in ending) for ending in endings]
    spans_s = zip(pairwise([0, *ends_s]), clearances_s, strict=True)
    greens_s = [max(MIN_STAGE_GREEN_S, end_s - start_s - clearance_s) for (start_s, end_s), clearance_s in spans_s]
    scale = max(pattern.cycle_s - sum(clearances_s), MIN_STAGE_GREEN_S) / sum(greens_s)
    splits_s = [scale * green_s + clearance_s for green_s, clearance_s in zip(greens_s, clearances_s, strict=True)]
    splits_s = [end_s - start_s for start_s, end_s in pairwise(round(s, 3) for s in accumulate(splits_s, initial=0))]
    offset_s = (pattern.offset_s - compute_reference_s(rings, pattern)) % pattern.cycle_s
    return Timing(_expand_splits(splits_s, clearances_s), round(offset_s, 3))


def _compute_stage_limits_s(
    source: Signal, stages: Stages, clearances_s: Collection[float], margin_s: int
) -> tuple[list[int], list[int]]:
    """Each stage's shortest and longest split, such that any splits between them keep every phase within its range."""
    spans = {n: [index for index, stage in enumerate(stages) if n in stage] for n in source.split_range_by_phase}
    min_s = [math.ceil(clearance_s + MIN_STAGE_GREEN_S) for clearance_s in clearances_s]
    for number, span in sorted(spans.items(), key=lambda item: len(item[1])):
        if span:
            phase = _get_rings(source).phase_by_number[number]
            served_s = math.ceil(round(phase.min_green_s + phase.clearance_s, 3)) + margin_s
            missing_s = max(source.split_range_by_phase[number][0], served_s) - sum(min_s[index] for index in span)
            min_s[max(span, key=min_s.__getitem__)] += max(0, missing_s)
    slack_s = {
        number: (source.split_range_by_phase[number][1] - sum(min_s[index] for index in span)) // max(1, len(span))
        for number, span in spans.items()
    }
    return min_s, [low_s + min(slack_s[n] for n in stage) for low_s, stage in zip(min_s, stages, strict=True)]
