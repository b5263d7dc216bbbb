"""The limits of a signal that changes program by time of day: the strictest over its programs."""

from dataclasses import replace

from graphtsc.networks.roads import Network
from graphtsc.networks.rules import TimingRules, apply_timing_rules
from graphtsc.networks.signal import Program, Schedule, Signal


def find_locking_reason(program: Program, schedule: Schedule) -> str:
    """Why one timing cannot replace all the programs of `schedule`, or an empty string."""
    for switch in schedule.switches:
        other = switch.program
        if other.unsupported or other.rings:
            cause = other.unsupported or "it is a ring-barrier program"
            return f"it changes program by time of day (WAUT), and in program {switch.program_id!r} {cause}"
        if other.kind != program.kind or _list_states(other) != _list_states(program):
            return "it changes program by time of day (WAUT), and the programs differ in their type or phases"
    return program.unsupported


def _list_states(program: Program) -> list[tuple[int, str]]:
    return [(interval.index, interval.state) for interval in program.phases]


def apply_schedule_limits(network: Network, rules: TimingRules) -> Network:
    """Narrow the limits of each scheduled signal, so that a plan is within those of every one of its programs."""
    return replace(network, signals={name: _narrow_limits(signal, rules) for name, signal in network.signals.items()})


def _narrow_limits(signal: Signal, rules: TimingRules) -> Signal:
    program = signal.program
    if signal.locked or not program.schedule:
        return signal
    programs = {switch.program_id: switch.program for switch in program.schedule.switches}
    variants = [apply_timing_rules(replace(each, crossings=program.crossings), rules) for each in programs.values()]
    indices, variants = range(len(program.phases)), [signal, *variants]
    shortest_s = tuple(max(variant.shortest_s[index] for variant in variants) for index in indices)
    longest_s = tuple(
        max(shortest_s[index], min(variant.longest_s[index] for variant in variants)) for index in indices
    )
    warnings = tuple(dict.fromkeys(warning for variant in variants for warning in variant.warnings))
    strictest = replace(signal, shortest_s=shortest_s, longest_s=longest_s, warnings=warnings)
    min_s = round(sum(strictest.base_durations_s))
    lower_s = max(min_s, signal.cycle_range_s[0])
    upper_s = min(min_s + sum(strictest.slack_s), signal.cycle_range_s[1])
    # A plan cannot change the limits of an actuated program's fixed intervals.
    fixed = set(indices) - set(signal.adjustable) if program.is_actuated else set()
    keeps_fixed = all(shortest_s[index] == signal.shortest_s[index] for index in fixed)
    if strictest.adjustable == signal.adjustable and lower_s <= upper_s and keeps_fixed:
        return replace(strictest, cycle_range_s=(lower_s, upper_s))
    reason = "no timing is within the limits of all of its time-of-day programs (WAUT)"
    return apply_timing_rules(replace(program, unsupported=reason), rules)
