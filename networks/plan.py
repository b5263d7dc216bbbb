"""Timing plans, and the safety check that precedes every use of a plan."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from graphtsc.networks.errors import TwinError
from graphtsc.networks.phasing import describe_phasing
from graphtsc.networks.ring_rules import find_pattern_violations
from graphtsc.networks.roads import Network
from graphtsc.networks.rules import TimingRules, apply_timing_rules
from graphtsc.networks.signal import Adaptation, Signal, Timing

ADAPTATION_LIMITS = {
    "flows_vph": 20_000,
    "saturation_factors": 10,
    "prices": 100,
    "plan_weight": 1,
    "change_cost_s": 1000,
}
"""The upper limit of each field of an `Adaptation`. The lower limit is 0, and a saturation factor must exceed it."""

Plan = Mapping[str, Timing]
"""A timing for every signal. No timing holds a state, so a plan cannot change what an interval displays."""


class UnsafePlanError(TwinError):
    """A plan breaks a timing rule."""


def get_installed_plan(network: Network) -> Plan:
    return {signal.id: signal.installed for signal in network.signals.values()}


def build_adaptive_plan(network: Network, base: Plan | None = None) -> Plan:
    """Adaptive control without steering at every signal that is not locked, over `base` or the installed plan."""
    return {
        name: timing if network.signals[name].locked else replace(timing, adaptation=Adaptation())
        for name, timing in (base or get_installed_plan(network)).items()
    }


def find_changed_signals(before: Plan, after: Plan) -> list[str]:
    return [signal for signal in after if after[signal] != before[signal]]


def has_adaptive_signals(plan: Plan) -> bool:
    return any(timing.adaptation for timing in plan.values())


def lock_signals(network: Network, plan: Plan, names: Collection[str]) -> Network:
    """The network with some signals locked at their timings in `plan`."""
    signals = dict(network.signals)
    for name in names:
        program, timing = signals[name].program, plan[name]
        intervals = tuple(replace(p, duration_s=d) for p, d in zip(program.phases, timing.durations_s, strict=True))
        program = replace(program, phases=intervals, offset_s=timing.offset_s)
        if program.rings and timing.rings:
            rings = describe_phasing(signals[name], timing)
            program = replace(program, rings=rings, coordinated=timing.rings.is_coordinated)
        signals[name] = apply_timing_rules(program, TimingRules(locked=frozenset(names)))
    return replace(network, signals=signals) if names else network


def check_plan(network: Network, plan: Plan) -> None:
    """Raise `UnsafePlanError` unless each signal keeps its installed timing or has one within its limits."""
    if plan.keys() != network.signals.keys():
        raise UnsafePlanError(f"the plan and the network differ in {sorted(plan.keys() ^ network.signals.keys())}")
    for signal in network.signals.values():
        check_timing(signal, plan[signal.id])


def check_timing(signal: Signal, timing: Timing) -> None:
    if timing != signal.installed and (violations := list(_find_violations(signal, timing))):
        raise UnsafePlanError(f"unsafe plan for signal {signal.id}: {'; '.join(violations)}")


def _find_adaptation_violations(signal: Signal, adaptation: Adaptation) -> Iterator[str]:
    link_count = len(signal.program.phases[0].state)
    for name, limit in ADAPTATION_LIMITS.items():
        values = getattr(adaptation, name)
        if not isinstance(values, tuple | list):
            values = (values,)
        elif len(values) not in (0, link_count):
            yield f"adaptation.{name} has {len(values)} values, and needs none or one for each of {link_count} links"
        if not all(0 <= value <= limit for value in values):
            yield f"adaptation.{name} must be from 0 to {limit}"
    if 0 in adaptation.saturation_factors:
        yield "adaptation.saturation_factors must be above 0"


def _find_ring_violations(signal: Signal, timing: Timing) -> Iterator[str]:
    if not signal.program.rings:
        yield "is not a ring-barrier controller, and is given a ring pattern"
    elif not timing.rings or timing.actuation:
        yield "is a ring-barrier controller, and needs a ring pattern"
    elif violations := list(find_pattern_violations(signal, timing.rings)):
        yield from violations
    elif (timing.cycle_s, timing.offset_s) != (timing.rings.cycle_s, timing.rings.offset_s):
        yield "its cycle and offset differ from those of its ring pattern"
    elif len(timing.durations_s) != len(signal.shortest_s):
        yield f"needs a duration for each of its {len(signal.shortest_s)} phases"


def _find_violations(signal: Signal, timing: Timing) -> Iterator[str]:
    if signal.locked:
        yield f"may not change ({signal.locked})"
        return
    if timing.adaptation:
        yield from _find_adaptation_violations(signal, timing.adaptation)
        if replace(timing, adaptation=None) == signal.installed:
            return
    if signal.program.rings or timing.rings:
        yield from _find_ring_violations(signal, timing)
        return
    actuation = timing.actuation
    if signal.program.is_actuated and not actuation:
        yield "an actuated signal must stay actuated"
    limits = (actuation.min_s, actuation.max_s) if actuation else (timing.durations_s, timing.durations_s)
    if {len(timing.durations_s), *map(len, limits)} != {len(signal.shortest_s)}:
        yield f"needs a duration for each of its {len(signal.shortest_s)} phases"
        return
    if actuation and actuation.windows_s is not None and len(actuation.windows_s) != len(signal.shortest_s):
        yield "needs a window for each of its phases"
    installed = signal.installed.actuation
    for interval, (min_s, duration_s, max_s) in enumerate(zip(limits[0], timing.durations_s, limits[1], strict=True)):
        keeps_maximum = installed and max_s == installed.max_s[interval]
        keeps_limits = installed and keeps_maximum and min_s == installed.min_s[interval]
        if installed and interval not in signal.adjustable and not keeps_limits:
            yield f"phase {interval} must keep its installed minimum and maximum"
        if not min_s >= signal.shortest_s[interval]:
            yield f"phase {interval} needs {signal.shortest_s[interval]:g} s and is given {min_s:g} s"
        if not (max_s <= signal.longest_s[interval] or keeps_maximum):
            yield f"phase {interval} may last {signal.longest_s[interval]:g} s and is given {max_s:g} s"
        if not min_s <= duration_s <= max_s:
            yield f"phase {interval} lasts {duration_s:g} s, outside its own {min_s:g} to {max_s:g} s"
    shortest_s, longest_s = signal.cycle_range_s
    if not shortest_s <= timing.cycle_s <= longest_s and timing.cycle_s != signal.installed.cycle_s:
        yield f"its cycle of {timing.cycle_s:g} s is outside {shortest_s} to {longest_s} s"
    if not 0 <= timing.offset_s < timing.cycle_s:
        yield f"its offset of {timing.offset_s:g} s is outside its cycle"
    if any(seconds % 1 for seconds in (timing.offset_s, *signal.compute_splits_s(timing.durations_s))):
        yield "its splits and offset must be whole seconds"
