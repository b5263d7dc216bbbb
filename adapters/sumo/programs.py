"""Files of signal programs: `tlLogic` elements, and the `WAUT` elements that schedule them."""

import hashlib
import math
import xml.etree.ElementTree as ET
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from itertools import accumulate
from operator import attrgetter
from pathlib import Path

from graphtsc.adapters.sumo import xmlfile
from graphtsc.adapters.sumo.nema import check_phase_settings
from graphtsc.adapters.sumo.program_builder import build_tl_logic
from graphtsc.adapters.sumo.program_parser import OFF_INTERVALS, parse_adaptation, parse_program, read_parameters
from graphtsc.adapters.sumo.waut import UNREACHABLE_POINT_S, build_override, repeat_switches, set_switch_point
from graphtsc.networks.errors import InputError
from graphtsc.networks.phasing import build_timing
from graphtsc.networks.plan import Plan, check_plan, get_installed_plan
from graphtsc.networks.roads import Network
from graphtsc.networks.scheduled_rules import find_locking_reason
from graphtsc.networks.signal import Program, ProgramSwitch, Schedule
from graphtsc.networks.timeline import DAY_S

SCHEDULE_TAGS = ("WAUT", "wautJunction")
MAX_REPETITIONS = 366
"""The most periods of one of a signal's WAUTs that the period of another may contain."""


def read_programs(paths: Iterable[Path], begin_s: float) -> dict[str, Program]:
    """The program that each signal runs at `begin_s`: the one that its WAUT selects, or else the last one loaded."""
    logics: defaultdict[str, dict[str, tuple[Path, ET.Element]]] = defaultdict(dict)
    wauts, junctions = {}, []
    for path in paths:
        for element in xmlfile.read_elements(path):
            name, program_id = element.get("id", ""), element.get("programID", "")
            if element.tag == "WAUT":
                wauts[name] = element
            elif element.tag == "wautJunction":
                junctions.append((path, element))
            elif element.tag == "tlLogic" and program_id in logics[name] and element.find("phase") is None:
                logic = logics[name][program_id][1]
                logic.set("offset", element.get("offset", logic.get("offset", "0")))
                logic.extend(element)
            elif element.tag == "tlLogic":
                logics[name][program_id] = path, element
    variants: dict[str, dict[str, ProgramSwitch]] = {}
    for name, loaded in logics.items():
        variants[name] = {}
        for program_id, (path, element) in loaded.items():
            with _locate_errors(path, name):
                program = parse_program(element, begin_s)
                variants[name][program_id] = ProgramSwitch(0, program_id, program, _find_switch_phase(element, program))
    programs = {name: [*loaded.values()][-1].program for name, loaded in variants.items()}
    for path, junction in junctions:
        with _locate_errors(path, name := junction.get("junctionID", "")):
            if name not in programs or junction.get("wautID") not in wauts:
                raise ValueError(f"wautJunction needs a tlLogic with this id and a WAUT {junction.get('wautID')!r}")
            schedule = _parse_schedule(wauts[junction.attrib["wautID"]], junction, variants[name], programs[name])
        initial = schedule.get_switch(begin_s).program
        initial = programs[name] if initial.phases == OFF_INTERVALS else initial
        programs[name] = replace(initial, schedule=schedule, unsupported=find_locking_reason(initial, schedule))
    return programs


@contextmanager
def _locate_errors(path: Path, signal: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise InputError(f"{path}: signal {signal!r}: {error}") from None


def _parse_schedule(
    waut: ET.Element, junction: ET.Element, variants: Mapping[str, ProgramSwitch], installed: Program
) -> Schedule:
    """A WAUT with no `period` restarts from `startProg` at the first midnight after its last switch."""
    reference_s, period_s = (xmlfile.parse_seconds(waut.get(key, "0")) for key in ("refTime", "period"))
    entries = [
        (reference_s + xmlfile.parse_seconds(s.get("time", "")), s.get("to", "")) for s in waut.iter("wautSwitch")
    ]
    if not all(map(math.isfinite, (period_s, *(time_s for time_s, _ in entries)))):
        raise ValueError(f"WAUT {waut.get('id')!r} has a time that is not finite")
    if period_s <= 0 or not entries:
        entries = [(0, waut.get("startProg", "")), *((max(0, time_s), program_id) for time_s, program_id in entries)]
        period_s = DAY_S * max(1, math.ceil(max(entries)[0] / DAY_S))
    off = Program(installed.signal, "off", OFF_INTERVALS, 0, unsupported="it is switched off")
    variants = {"off": ProgramSwitch(0, "off", off), **variants}
    if unknown := {program_id for _, program_id in entries} - variants.keys():
        raise ValueError(f"WAUT {waut.get('id')!r} names program {min(unknown)!r}, which is not defined")
    # A switch happens in the second that contains it, and of several in one second the last loaded is in force.
    switches = [replace(variants[program_id], time_s=time_s % period_s // 1) for time_s, program_id in entries]
    if earlier := installed.schedule:
        shorter_s, longer_s = sorted((earlier.period_s, period_s))
        if longer_s % shorter_s or longer_s > MAX_REPETITIONS * shorter_s:
            raise ValueError(f"its WAUTs have different periods: {earlier.period_s:g} and {period_s:g} s")
        later, period_s = Schedule(tuple(switches), period_s), longer_s
        switches = [*repeat_switches(earlier, period_s), *repeat_switches(later, period_s)]
    is_deferred = junction.get("procedure") in ("GSP", "Stretch")
    return Schedule(tuple(sorted(switches, key=attrgetter("time_s"))), period_s, is_deferred)


def _find_switch_phase(element: ET.Element, program: Program) -> int:
    """The phase that contains the program's `GSP`, its switch point in seconds from the start of the cycle."""
    point_s = xmlfile.parse_seconds(read_parameters(element).get("GSP", "0")) % program.timing.cycle_s
    return sum(end_s <= point_s for end_s in accumulate(program.timing.durations_s[:-1]))


def read_plan(path: Path, network: Network, begin_s: float = 0) -> Plan:
    """The checked plan in a file of programs, with its steering. A signal that the file omits is as installed."""
    plan = dict(get_installed_plan(network))
    for name, program in read_programs([path], begin_s).items():
        installed = network.signals[name].program.phases if name in network.signals else ()
        if [phase.state for phase in program.phases] != [phase.state for phase in installed]:
            raise InputError(f"{path}: signal {name!r} does not have these phases in the network")
        if program.schedule and len({switch.program_id for switch in program.schedule.switches}) > 1:
            raise InputError(f"{path}: is a time-of-day schedule, not one plan. Export a period's with `plans export`")
        with _locate_errors(path, name):
            timing, signal = program.timing, network.signals[name]
            if program.rings:
                check_phase_settings(program.rings, signal.program.rings)
                timing = build_timing(signal, program.rings.timing)
            plan[name] = replace(timing, adaptation=parse_adaptation(program))
    check_plan(network, plan)
    return plan


def write_plan(path: Path, network: Network, plan: Plan, begin_s: float, *, detector_output: bool = True) -> None:
    """Write a complete program for each signal that is not locked, for a simulation that starts at `begin_s`.

    A signal with an installed schedule is omitted if `plan` leaves it as installed, and otherwise gets a WAUT that
    overrides that schedule. The `programID` is a digest of the programs, so that SUMO can load different plans
    together. Without `detector_output`, the programs do not write to the installed ones' file of detector output.
    """
    check_plan(network, plan)
    unlocked = [signal for signal in network.signals.values() if not signal.locked]
    unlocked = [signal for signal in unlocked if not signal.program.schedule or plan[signal.id] != signal.installed]
    logics = [build_tl_logic(signal.program, plan[signal.id], begin_s) for signal in unlocked]
    digest = hashlib.sha256(b"".join(map(ET.tostring, logics))).hexdigest()[:10]
    for logic in logics:
        logic.set("programID", f"graphtsc-{digest}")
        for parameter in [] if detector_output else logic.findall("param[@key='file']"):
            logic.remove(parameter)
    overrides = []
    for signal, logic in zip(unlocked, logics, strict=True):
        if schedule := signal.program.schedule:
            set_switch_point(logic, UNREACHABLE_POINT_S)
            switches = [(switch.time_s, f"graphtsc-{digest}") for switch in schedule.switches]
            waut_id = f"graphtsc-{digest}-{signal.id}"
            overrides += build_override(waut_id, signal.id, switches, schedule.period_s, is_deferred=schedule.deferred)
    xmlfile.write_document(path, "additional", logics + overrides)
