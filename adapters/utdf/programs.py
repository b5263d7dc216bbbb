"""The `tlLogic` of a controller, for the links that netconvert numbered."""

import xml.etree.ElementTree as ET
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import combinations, product

from graphtsc.adapters.sumo.nema import PEDESTRIAN_CLEARANCE_PREFIX, WALK_PREFIX, set_pattern
from graphtsc.adapters.sumo.xmlfile import create_element
from graphtsc.adapters.utdf.controllers import Controller
from graphtsc.adapters.utdf.patterns import PhaseInterval, build_intervals, build_ring_program
from graphtsc.adapters.utdf.roads import SignalledTurn
from graphtsc.networks.naming import BEARINGS, compute_deviation
from graphtsc.networks.rings import RingProgram

PRIORITY_ORDER = ("U", "L2", "L", "R2", "R", "T")
"""Of two conflicting turns that are green together, the earlier one yields."""


@dataclass(frozen=True)
class SignalLink:
    turn: SignalledTurn
    lane: str
    foes: frozenset[int]
    """The indices of the links that cross it or enter its target."""

    @property
    def label(self) -> str:
        return f"{self.turn.movement.name} of node {self.turn.node}"


def build_logic(controller: Controller, links: Mapping[int, SignalLink], notes: list[str]) -> ET.Element:
    """Appends to `notes` where the program differs from the controller."""
    states = _build_states(controller, links, notes)
    logic = create_element("tlLogic", id=controller.id, type="NEMA", programID=0, offset=0)
    if program := build_ring_program(controller, notes):
        phases = tuple(replace(phase, state=states[phase.number]) for phase in program.phases)
        _add_rings(logic, _recall_undetected_phases(replace(program, phases=phases), links, notes))
    else:
        notes.append("SUMO's NEMA logic cannot run its phases and rings, so it runs its splits as a fixed-time program")
        _add_intervals(logic, controller, states)
    for phase in controller.phases.values():
        for prefix, time_s in (
            (WALK_PREFIX, phase.walk_s),
            (PEDESTRIAN_CLEARANCE_PREFIX, phase.pedestrian_clearance_s),
        ):
            if time_s:
                logic.append(create_element("param", key=f"{prefix}{phase.number}", value=f"{time_s:g}"))
    return logic


def list_phases(controller: Controller, turn: SignalledTurn) -> tuple[set[int], set[int]]:
    """The protected and the permitted phases in use. A movement without any has those of its lane's group."""
    for movement in (turn.movement, turn.lane_group):
        protected, permitted = (
            controller.phases.keys() & each for each in (movement.protected_phases, movement.permitted_phases)
        )
        if protected or permitted:
            break
    return protected, permitted - protected


def _build_states(controller: Controller, links: Mapping[int, SignalLink], notes: list[str]) -> dict[int, str]:
    states = {number: ["r"] * (max(links) + 1) for number in controller.phases}
    for index, link in links.items():
        protected, permitted = list_phases(controller, link.turn)
        for number, state in states.items():
            red = "s" if link.turn.movement.allows_turn_on_red else "r"
            # SUMO detects only the lanes that have a protected green, so a turn is protected unless it has a foe.
            is_unopposed = number in permitted and not protected and not link.turn.movement.turn.startswith(("L", "U"))
            state[index] = "G" if number in protected or is_unopposed else "g" if number in permitted else red
    concurrent = {number: {number} for number in states}
    for group in controller.timing.sequence:
        for first, second in (pair for rings in combinations(group, 2) for pair in product(*rings)):
            concurrent[first].add(second)
            concurrent[second].add(first)
    for index, link in sorted(links.items(), key=lambda item: _get_priority(item[1])):
        for number in (number for number, state in states.items() if state[index] == "G"):
            foes = (links[foe] for foe in link.foes for other in concurrent[number] if states[other][foe] == "G")
            if foe := next((foe for foe in foes if _must_yield(link, foe)), None):
                states[number][index] = "g"
                if number in link.turn.movement.protected_phases and foe.label != link.label:
                    notes.append(
                        f"{link.label} is protected in phase {number}, but conflicts with {foe.label} and yields"
                    )
    return {number: "".join(state) for number, state in states.items()}


def _get_priority(link: SignalLink) -> tuple[bool, int]:
    movement = link.turn.movement
    return bool(movement.protected_phases) or movement.turn == "T", PRIORITY_ORDER.index(movement.turn)


def _must_yield(link: SignalLink, foe: SignalLink) -> bool:
    """Opposing left turns pass each other, though their paths may touch in a junction that netconvert drew."""
    movement, other = link.turn.movement, foe.turn.movement
    is_opposite = compute_deviation(BEARINGS[movement.approach], BEARINGS[other.approach]) > 90
    if is_opposite and movement.turn[0] == other.turn[0] == "L" and movement.destination != other.destination:
        return False
    return _get_priority(link) <= _get_priority(foe)


def _recall_undetected_phases(program: RingProgram, links: Mapping[int, SignalLink], notes: list[str]) -> RingProgram:
    """In SUMO, a lane with only permitted greens calls no phase, so its vehicles could wait without end."""
    by_lane: dict[str, list[int]] = defaultdict(list)
    for index, link in links.items():
        by_lane[link.lane].append(index)
    phases = dict(program.phase_by_number)
    for index, link in links.items():
        serving = [phase for phase in phases.values() if phase.state[index] in "Gg"]
        is_called = any(
            phase.recall != "none"
            or (program.timing.is_coordinated and phase.number in program.coordinated_phases)
            or any(phase.state[other] == "G" for other in by_lane[link.lane])
            for phase in serving
        )
        if serving and link.turn.movement.volume_vph and not is_called:
            phases[serving[0].number] = replace(serving[0], recall="minimum")
            notes.append(
                f"phase {serving[0].number} is on recall, because SUMO does not detect the permitted {link.label}"
            )
    return replace(program, phases=tuple(phases.values()))


def _add_rings(logic: ET.Element, program: RingProgram) -> None:
    for phase in program.phases:
        times_s = {
            "duration": phase.min_green_s,
            "vehext": phase.passage_s,
            "yellow": phase.yellow_s,
            "red": phase.red_s,
        }
        attributes = {key: f"{time_s:g}" for key, time_s in times_s.items()}
        logic.append(create_element("phase", name=phase.number, state=phase.state, **attributes))
    parameters = {
        "controllerType": "TS2",
        "fixForceOff": str(program.has_fixed_force_offs).lower(),
        "minRecall": ",".join(str(phase.number) for phase in program.phases if phase.recall == "minimum"),
    }
    for index, rings in enumerate(zip(*program.timing.sequence, strict=True), 1):
        parameters[f"ring{index}"] = ",".join(str(number) for ring in rings for number in (0, *ring)[-2:])
    logic.extend(create_element("param", key=key, value=value) for key, value in parameters.items())
    set_pattern(logic, program, program.timing)


def _add_intervals(logic: ET.Element, controller: Controller, states: Mapping[int, str]) -> None:
    """Each interval's `minDur` is such that no plan can take a phase below its minimum green or pedestrian time."""
    logic.attrib |= {"type": "static", "offset": f"{controller.timing.offset_s:g}"}
    intervals, shares = build_intervals(controller), {}
    for number, phase in controller.phases.items():
        greens = [interval for interval in intervals if interval.indications.get(number) == "green"]
        required_s = max(phase.min_green_s, phase.walk_s + phase.pedestrian_clearance_s)
        slack_s = max(0, sum(interval.duration_s for interval in greens) - required_s)
        shares[number] = 1 - slack_s / (sum(interval.duration_s for interval in greens if interval.is_green) or 1)
    for interval in intervals:
        limits = dict.fromkeys(("minDur", "maxDur"), f"{interval.duration_s:g}")
        if interval.is_green:
            min_s = interval.duration_s * max(shares[number] for number in interval.indications)
            limits = {"minDur": f"{min(interval.duration_s, max(1, round(min_s + 0.05, 1))):g}"}
        state = _combine_states(interval, states)
        logic.append(create_element("phase", duration=f"{interval.duration_s:g}", state=state, **limits))


def _combine_states(interval: PhaseInterval, states: Mapping[int, str]) -> str:
    """The yellow of a protected turn, here Y, overrides a concurrent permitted green."""
    translations = {"green": {}, "yellow": str.maketrans("Gg", "Yy"), "red": str.maketrans("Gg", "rr")}
    shown = [states[number].translate(translations[indication]) for number, indication in interval.indications.items()]
    return "".join(min(letters, key="GYgysr".index) for letters in zip(*shown, strict=True)).replace("Y", "y")
