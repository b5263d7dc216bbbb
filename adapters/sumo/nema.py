"""SUMO's `NEMA` programs."""

import math
import xml.etree.ElementTree as ET
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from graphtsc.adapters.sumo import xmlfile
from graphtsc.networks.rings import (
    Recall,
    RingPhase,
    RingProgram,
    RingTiming,
    add_recalls,
    compute_reference_s,
    compute_ring_cycle_s,
    compute_starts_s,
)
from graphtsc.networks.roads import Connection

CYCLE_PARAMETERS = ("total-cycle-length", "cycle-length", "cycleTime")
WALK_PREFIX, PEDESTRIAN_CLEARANCE_PREFIX = "graphtsc.walk.", "graphtsc.pedestrian-clearance."
"""With a phase's number, the keys of its pedestrian times in seconds. SUMO ignores all `graphtsc.` keys."""
COORDINATED_KEY, HELD_KEY = "graphtsc.coordinated-phases", "graphtsc.held-phases"
"""SUMO coordinates only the phases at a barrier. For a lagging turn, these keys hold the controller's coordinated
phases, and those of them that are in `maxRecall` only so that SUMO holds them until their force-off."""


def parse_rings(element: ET.Element, parameters: Mapping[str, str], offset_s: float) -> RingProgram:
    def read_numbers(key: str, default: str = "") -> list[int]:
        return _parse_numbers(parameters.get(key, default))

    recalls: dict[int, Recall] = dict.fromkeys(read_numbers("minRecall", "1,2,3,4,5,6,7,8"), "minimum")
    recalls |= dict.fromkeys(set(read_numbers("maxRecall")) - set(read_numbers(HELD_KEY)), "maximum")
    phases, splits_s = [], {}
    for child in sorted(element.findall("phase"), key=lambda child: int(child.get("name", ""))):
        number, duration = int(child.get("name", "")), child.get("duration", "")
        min_s, max_s = (xmlfile.parse_seconds(child.get(key, duration)) for key in ("minDur", "maxDur"))
        yellow_s, red_s, passage_s = (xmlfile.parse_seconds(child.get(k, "0")) for k in ("yellow", "red", "vehext"))
        recall = recalls.get(number, "none")
        keys = f"{WALK_PREFIX}{number}", f"{PEDESTRIAN_CLEARANCE_PREFIX}{number}"
        walk_s, crossing_s = (xmlfile.parse_seconds(parameters.get(key, "0")) for key in keys)
        if not all(0 <= time_s < math.inf for time_s in (min_s, max_s, yellow_s, red_s, walk_s, crossing_s)):
            raise ValueError(f"phase {number} has a time that is negative or not finite")
        if number in splits_s:
            raise ValueError(f"phase {number} is defined twice")
        state = child.get("state", "")
        phases.append(RingPhase(number, state, min_s, yellow_s, red_s, passage_s, recall, walk_s, crossing_s))
        splits_s[number] = round(max_s + yellow_s + red_s, 3)
    main_ends = read_numbers("barrier2Phases", parameters.get("coordinatePhases", ""))
    rings = [[number for number in read_numbers(key) if number] for key in ("ring1", "ring2")]
    if unknown := {number for ring in rings for number in ring} - splits_s.keys():
        raise ValueError(f"its rings have phase {min(unknown)}, which is not defined")
    groups = map(_split_ring, rings, main_ends, read_numbers("barrierPhases"), strict=True)
    sequence = tuple(zip(*groups, strict=True))
    cycle_s = compute_ring_cycle_s(sequence, splits_s)
    if is_coordinated := xmlfile.parse_flag(parameters.get("coordinate-mode", "")):
        cycle_s = xmlfile.parse_seconds(next((parameters[key] for key in CYCLE_PARAMETERS if key in parameters), "60"))
    if not 0 < cycle_s < math.inf:
        raise ValueError(f"its cycle of {cycle_s:g} s leaves no green time")
    sumo_coordinated = read_numbers("coordinatePhases") or main_ends
    coordinated = read_numbers(COORDINATED_KEY) or sumo_coordinated
    if unknown := {*coordinated, *sumo_coordinated} - {number for ring in rings for number in ring}:
        raise ValueError(f"coordinated phase {min(unknown)} is in neither ring")
    program = RingProgram(
        tuple(phases),
        tuple(coordinated),
        RingTiming(sequence, tuple(splits_s.items()), cycle_s, 0, is_coordinated),
        "start of yellow" if "170" in parameters.get("controllerType", "") else "start of green",
        xmlfile.parse_flag(parameters.get("fixForceOff", "")),
    )
    offset_s -= _compute_offset_shift_s(program, program.timing, sumo_coordinated)
    return replace(program, timing=replace(program.timing, offset_s=round(offset_s % cycle_s, 3) % cycle_s))


def add_geometry(program: RingProgram, lanes: Collection[Sequence[Connection]]) -> RingProgram:
    """`lanes` has each lane's connections. In SUMO, a lane calls only the phases that give it a protected green."""
    links = [connection for lane in lanes for connection in lane]
    opposed = {connection.link_index for connection in links if connection.direction in ("l", "L", "t")}
    undetected = set()
    for lane in lanes:
        letters = {phase: {phase.state[connection.link_index] for connection in lane} for phase in program.phases}
        serving = [phase for phase in program.phases if "g" in letters[phase]]
        has_recall = any(phase.recall != "none" or phase.number in program.coordinated_phases for phase in serving)
        if serving and not has_recall and all(each.isdisjoint("Gs") for each in letters.values()):
            undetected.add(serving[0].number)
    unopposed = frozenset(connection.link_index for connection in links) - opposed
    return replace(program, unopposed_links=unopposed, undetected_phases=frozenset(undetected))


def set_pattern(logic: ET.Element, program: RingProgram, pattern: RingTiming) -> None:
    """Edit `logic`, the definition of `program`, so that SUMO runs `pattern`."""
    installed = {parameter.get("key", ""): parameter.get("value", "") for parameter in logic.findall("param")}
    for element in logic.findall("phase"):
        phase = program.phase_by_number[int(element.attrib["name"])]
        element.set("minDur", f"{phase.min_green_s:.10g}")
        element.set("maxDur", f"{round(pattern.split_by_phase[phase.number] - phase.clearance_s, 3):.10g}")
    numbers: dict[str, Sequence[int]] = {}
    for index, key in enumerate(("ring1", "ring2")):
        # SUMO takes a phase's barrier group from its index in the ring, so the zeros keep their indices.
        before, after = ([n for group in each.sequence for n in group[index]] for each in (program.timing, pattern))
        replacements = dict(zip(before, after, strict=True))
        numbers[key] = [replacements.get(number, 0) for number in _parse_numbers(installed[key])]
    main, side = pattern.sequence
    ends = numbers["coordinatePhases"] = numbers["barrier2Phases"] = [ring[-1] for ring in main]
    numbers["barrierPhases"] = [(ring or other)[-1] for ring, other in zip(side, main, strict=True)]
    recalled = [phase.number for phase in program.phases if phase.recall == "maximum"]
    held = sorted(set(program.coordinated_phases) - {*ends, *recalled}) if pattern.is_coordinated else []
    numbers["maxRecall"], numbers[HELD_KEY] = [*recalled, *held], held
    if program.undetected_phases:
        numbers["minRecall"] = [phase.number for phase in add_recalls(program).phases if phase.recall == "minimum"]
    numbers[COORDINATED_KEY] = () if tuple(ends) == program.coordinated_phases else program.coordinated_phases
    parameters = {key: ",".join(map(str, values)) for key, values in numbers.items()}
    parameters["coordinate-mode"] = str(pattern.is_coordinated).lower()
    parameters |= dict.fromkeys(CYCLE_PARAMETERS, "") | {CYCLE_PARAMETERS[0]: f"{pattern.cycle_s:.10g}"}
    for parameter in logic.findall("param"):
        if parameter.get("key") in parameters:
            logic.remove(parameter)
    logic.extend(ET.Element("param", key=key, value=value) for key, value in parameters.items() if value)
    offset_s = (pattern.offset_s + _compute_offset_shift_s(program, pattern, ends)) % pattern.cycle_s
    logic.set("offset", f"{round(offset_s, 3):.10g}")


def check_phase_settings(program: RingProgram, installed: RingProgram | None) -> None:
    """Raise `ValueError` unless `program` differs from `installed` only in what a pattern holds."""
    if not installed or program.phase_by_number.keys() != installed.phase_by_number.keys():
        raise ValueError("the network does not have these NEMA phases")
    if program.timing != installed.timing:
        program = add_recalls(replace(program, undetected_phases=installed.undetected_phases))
        installed = add_recalls(installed)
    for phase, other in zip(program.phases, installed.phases, strict=True):
        for name in ("state", "min_green_s", "yellow_s", "red_s", "passage_s", "recall"):
            if (value := getattr(phase, name)) != (expected := getattr(other, name)):
                raise ValueError(f"phase {phase.number} must keep its {name} of {expected}, and is given {value}")
    for name in ("coordinated_phases", "offset_reference", "has_fixed_force_offs"):
        if (value := getattr(program, name)) != (expected := getattr(installed, name)):
            raise ValueError(f"it must keep its {name} of {expected}, and is given {value}")


def _parse_numbers(text: str) -> list[int]:
    return [int(number) for number in text.replace(",", " ").split()]


def _compute_offset_shift_s(program: RingProgram, pattern: RingTiming, sumo_coordinated: Sequence[int]) -> float:
    """The time from the pattern's reference point to SUMO's, which for Type170 is the end of the red clearance."""
    if not pattern.is_coordinated:
        return 0
    starts_s, is_end = compute_starts_s(pattern), program.offset_reference == "start of yellow"
    reference_s = min(starts_s[number] + is_end * pattern.split_by_phase[number] for number in sumo_coordinated)
    return reference_s - compute_reference_s(program, pattern)


def _split_ring(ring: list[int], main_end: int, side_end: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The phases of the barrier group that ends with `main_end`, and of the one that ends with `side_end`."""
    if missing := {main_end, side_end} - set(ring):
        raise ValueError(f"barrier phase {min(missing)} is not in its ring, which has {ring}")
    start = ring.index(side_end) + 1
    rotated = ring[start:] + ring[:start]
    end = rotated.index(main_end) + 1
    return tuple(rotated[:end]), tuple(rotated[end:])
