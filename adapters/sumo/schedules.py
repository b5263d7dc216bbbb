"""Writes a time-of-day schedule as one SUMO file, whose switches cut no clearance and no minimum green."""

import hashlib
import math
import xml.etree.ElementTree as ET
from collections.abc import Sequence
from itertools import groupby, pairwise
from pathlib import Path
from typing import NamedTuple

from graphtsc.adapters.sumo import xmlfile
from graphtsc.adapters.sumo.program_builder import build_tl_logic
from graphtsc.adapters.sumo.waut import build_override, build_waut, repeat_switches, set_switch_point
from graphtsc.networks.phasing import build_timing, describe_phasing
from graphtsc.networks.plan import Plan, check_plan
from graphtsc.networks.ring_switching import find_pattern_switches
from graphtsc.networks.roads import Network
from graphtsc.networks.signal import Program, Signal, Timing
from graphtsc.networks.timeline import DAY_S

WEEK_S = 7 * DAY_S

type PlanSwitches = Sequence[tuple[int, Plan]]
"""Each plan with its start in seconds from Monday 00:00, sorted. The first starts at 0."""


class _Entry(NamedTuple):
    time_s: float
    program: Program
    timing: Timing


def write_schedule(path: Path, network: Network, switches: PlanSwitches, main_plan: Plan, begin_s: float) -> list[str]:
    """Write the programs and `WAUT`s of a week, for a simulation that starts at `begin_s`.

    Returns the ring-barrier signals that SUMO cannot switch safely. They run their timing in `main_plan` all week.
    """
    for plan in (main_plan, *(plan for _, plan in switches)):
        check_plan(network, plan)
    digest = hashlib.sha256(repr(switches).encode()).hexdigest()[:10]
    elements, unswitched = [], []
    for name, signal in network.signals.items():
        if signal.locked or (signal.program.schedule and all(plan[name] == signal.installed for _, plan in switches)):
            continue
        entries = _list_entries(signal, switches)
        if signal.program.rings and not (entries := _time_ring_entries(signal, entries)):
            entries = [_Entry(0, signal.program, main_plan[name])]
            unswitched.append(name)
        elements += _build_elements(signal, entries, f"graphtsc-{digest}", begin_s)
    xmlfile.write_document(path, "additional", elements)
    return unswitched


def _get_period_s(signal: Signal) -> int:
    schedule = signal.program.schedule
    return math.lcm(WEEK_S, math.ceil(schedule.period_s)) if schedule else WEEK_S


def _list_entries(signal: Signal, switches: PlanSwitches) -> list[_Entry]:
    """What the signal runs from when. Where a plan leaves it as installed, that is its installed schedule."""
    schedule, period_s, entries = signal.program.schedule, _get_period_s(signal), []
    timings = [(week_s + time_s, plan[signal.id]) for week_s in range(0, period_s, WEEK_S) for time_s, plan in switches]
    installed_s = [switch.time_s for switch in repeat_switches(schedule, period_s)] if schedule else []
    for (start_s, timing), (end_s, _) in pairwise([*timings, (period_s, signal.installed)]):
        if schedule and timing == signal.installed:
            for time_s in (start_s, *(time_s for time_s in installed_s if start_s < time_s < end_s)):
                program = schedule.get_switch(time_s).program
                entries.append(_Entry(time_s, program, program.timing))
        else:
            entries.append(_Entry(start_s, signal.program, timing))
    return [next(group) for _, group in groupby(entries, key=lambda entry: (entry.program.definition, entry.timing))]


def _time_ring_entries(signal: Signal, entries: list[_Entry]) -> list[_Entry]:
    """SUMO's NEMA logic has no switch point, so each switch gets a safe second. Empty if one has none."""
    timed = entries[:1]
    for time_s, program, timing in entries[1:]:
        running, target = (describe_phasing(signal, each) for each in (timed[-1].timing, timing))
        jumps = find_pattern_switches(running, running.timing, target.timing, int(max(time_s, timed[-1].time_s + 1)))
        if jumps is None:
            return []
        timed += [_Entry(second, program, build_timing(signal, pattern)) for second, pattern in jumps]
    return timed


def _build_elements(signal: Signal, entries: list[_Entry], prefix: str, begin_s: float) -> list[ET.Element]:
    logics: dict[bytes, ET.Element] = {}
    switches = []
    for time_s, program, timing in entries:
        logic = build_tl_logic(program, timing, begin_s)
        if (key := ET.tostring(logic)) not in logics:
            logic.set("programID", f"{prefix}-{len(logics) + 1}")
            logics[key] = logic
        switches.append((time_s, logics[key].attrib["programID"]))
    elements, waut_id, period_s = list(logics.values()), f"{prefix}-{signal.id}", _get_period_s(signal)
    if signal.program.rings:  # Its safe seconds do not repeat in the next week.
        return elements + (build_waut(waut_id, signal.id, switches[0][1], switches[1:], 0) if switches[1:] else [])
    junction = {"procedure": "GSP", "synchron": str(_set_switch_points(signal, entries, elements)).lower()}
    schedule, wait_s = signal.program.schedule, 2 * math.ceil(max(entry.timing.cycle_s for entry in entries))
    installed_s = [switch.time_s for switch in repeat_switches(schedule, period_s)] if schedule else []
    avoided_s = [*installed_s, *(time_s + period_s for time_s in installed_s[:1])]
    by_time = {_advance_switch(time_s or period_s, avoided_s, wait_s) % period_s: to for time_s, to in switches}
    switches = sorted(by_time.items())
    start_id = switches[-1][1]
    if schedule:
        running = [(t, next((to for at_s, to in reversed(switches) if at_s < t), start_id)) for t in installed_s]
        elements += build_override(waut_id, signal.id, running, period_s, is_deferred=schedule.deferred)
    if len(logics) > 1:
        elements += build_waut(waut_id, signal.id, start_id, switches, period_s, **junction)
    return elements


def _advance_switch(time_s: float, installed_s: Sequence[float], wait_s: float) -> float:
    """The time at which to request a switch that is due at `time_s`.

    It is a second early, because SUMO loses the offset in a switch at a simulation's begin. It then waits up to
    `wait_s` for its switch point, and none of the switches at `installed_s` may happen meanwhile.
    """
    time_s -= 1
    for other_s in reversed(installed_s):
        if time_s <= other_s <= time_s + wait_s:
            time_s = other_s - wait_s - 1
    return time_s


def _set_switch_points(signal: Signal, entries: Sequence[_Entry], logics: Sequence[ET.Element]) -> bool:
    """Give all programs their `GSP` in the same interval. Returns whether SUMO may extend it to reach the offset.

    Fixed-time programs switch at the start of their longest green. SUMO finds an actuated program's point reliably
    only in the file's first interval, and does not restart that interval's timer, so its minimum must have elapsed.
    """
    intervals, timings = signal.program.phases, [entry.timing for entry in entries]
    if any(timing.actuation for timing in timings):
        first = min(range(len(intervals)), key=lambda index: intervals[index].index)
        min_s = min((timing.actuation.min_s if timing.actuation else timing.durations_s)[first] for timing in timings)
        interval, elapsed_s = intervals[first], max(0, math.floor(min_s) - 1)
    else:
        longest = max(signal.adjustable, key=lambda index: sum(timing.durations_s[index] for timing in timings))
        interval, elapsed_s = intervals[longest], 0
    for logic in logics:
        earlier = logic.findall("phase")[: interval.index]
        point_s = elapsed_s + sum(xmlfile.parse_seconds(phase.attrib["duration"]) for phase in earlier)
        set_switch_point(logic, point_s)
    return intervals.index(interval) in signal.adjustable
