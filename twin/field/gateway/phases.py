"""A signal's timing in the phases of its controller."""

from collections.abc import Sequence
from dataclasses import replace

from graphtsc.adapters.ntcip.patterns import PhasePlan, PhaseSplit
from graphtsc.networks.phasing import describe_phasing
from graphtsc.networks.rings import compute_reference_s, compute_starts_s
from graphtsc.networks.signal import Signal, Timing

type StageMap = Sequence[Sequence[int]]
"""For each stage in running order, the controller's phases that are green in it."""


def find_stage_map_error(signal: Signal, stages: StageMap) -> str:
    if signal.program.rings:
        return "stages does not apply to a ring-barrier signal" if stages else ""
    if len(stages) != (count := len(describe_phasing(signal, signal.installed).phases)):
        return f"stages needs a list of phases for each of the signal's {count} stages, and has {len(stages)}"
    for phase in sorted({phase for stage in stages for phase in stage}):
        if len(_list_first_stages(stages, phase)) != 1:
            return f"stages must have phase {phase} in consecutive stages, and not in all of them"
    return ""


def _list_first_stages(stages: StageMap, phase: int) -> list[int]:
    return [index for index, stage in enumerate(stages) if phase in stage and phase not in stages[index - 1]]


def find_unsupported_reason(signal: Signal, timing: Timing) -> str:
    """Why no pattern can express `timing`, or an empty string."""
    if timing.adaptation:
        return "adaptive control needs the field agent, and adaptive = true in the gateway's controllers file"
    if actuation := timing.actuation:
        installed = signal.installed.actuation
        if actuation.coordinated or not installed or actuation != replace(installed, max_s=actuation.max_s):
            return "its actuation changes minimum greens, gaps or windows, which the gateway never writes"
    return ""


def build_phase_plan(signal: Signal, timing: Timing, stages: StageMap) -> PhasePlan:
    """A phase that is green in several stages gets the sum of their splits."""
    if timing.actuation:  # It runs free, so its splits are its maximum greens.
        longest_s = list(timing.durations_s)
        for green in signal.adjustable:
            longest_s[green] = timing.actuation.max_s[green]
        timing = replace(timing, durations_s=tuple(longest_s))
    program, installed = describe_phasing(signal, timing), describe_phasing(signal, signal.installed).timing
    pattern = program.timing
    starts_s, coordinated = compute_starts_s(pattern), program.coordinated_phases
    phases = {
        number: PhaseSplit(
            starts_s[number],
            pattern.split_by_phase[number],
            phase.recall,
            number in coordinated,
            installed.split_by_phase[number],
        )
        for number, phase in program.phase_by_number.items()
    }
    if stages:
        phases = {number: _merge_stages([*phases.values()], stages, number) for stage in stages for number in stage}
    offset_s = pattern.offset_s - (compute_reference_s(program, pattern) if pattern.is_coordinated else 0)
    return PhasePlan(phases, pattern.cycle_s, offset_s, not pattern.is_coordinated)


def _merge_stages(splits: Sequence[PhaseSplit], stages: StageMap, phase: int) -> PhaseSplit:
    """A phase that continues from the last stage into the first starts before the cycle does."""
    [first] = _list_first_stages(stages, phase)
    parts = [split for split, stage in zip(splits, stages, strict=True) if phase in stage]
    is_coordinated = phase in stages[0]
    return PhaseSplit(
        splits[first].start_s - (sum(split.split_s for split in splits) if first and is_coordinated else 0),
        sum(part.split_s for part in parts),
        splits[first].recall,
        is_coordinated,
        sum(part.installed_split_s for part in parts),
    )
