"""The simulated street's high-resolution event log.

It polls SUMO after each step. SUMO's own output of single events, from instant induction loops, is for point
detectors, and a split failure shows only in a long presence zone.
"""

import xml.etree.ElementTree as ET
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from graphtsc.adapters.event_logs.layout import EventCode
from graphtsc.adapters.event_logs.writer import open_event_log, write_detector_table
from graphtsc.adapters.sumo import xmlfile
from graphtsc.adapters.sumo.simulation import Simulation
from graphtsc.networks.clock import SimulationClock
from graphtsc.networks.readings import TICK_S
from graphtsc.networks.roads import Network
from graphtsc.networks.signal import YELLOW
from graphtsc.twin.field.event_layout import PhaseHead, build_event_layout

type Event = tuple[int, str, int, int]
"""The simulation time in tenths of a second, the signal, the code and the parameter."""


def list_phase_changes(previous: EventCode | None, head: PhaseHead, state: str) -> list[EventCode]:
    """The events that follow a phase's `previous` one. A green that ends without a yellow logs one of no duration."""
    letter = state[head.link_index]
    if letter in head.green_letters:
        return [] if previous is EventCode.BEGIN_GREEN else [EventCode.BEGIN_GREEN]
    changes = [EventCode.BEGIN_YELLOW] if previous is EventCode.BEGIN_GREEN else []
    if previous is not None and previous is not EventCode.BEGIN_RED and letter not in YELLOW:
        changes.append(EventCode.BEGIN_RED)
    return changes


class DetectorChannel:
    """Turns the times at which vehicles enter and leave a zone into alternating on and off events."""

    def __init__(self) -> None:
        self.is_on = False
        self._changed_ds = -1

    def list_changes(
        self, passages_s: Iterable[tuple[float, float]], start_s: float, end_s: float
    ) -> list[tuple[int, EventCode]]:
        """`passages_s` are entry and exit times in one step. An exit is negative if the vehicle is still there."""
        changes, vacant_s = [], start_s
        for entry_s, exit_s in sorted(passages_s):
            if 0 <= exit_s <= start_s:
                continue
            if self.is_on and entry_s > vacant_s:
                changes.append(self._toggle_state(vacant_s))
            if not self.is_on:
                changes.append(self._toggle_state(max(entry_s, start_s)))
            vacant_s = max(vacant_s, exit_s if exit_s >= 0 else float("inf"))
        if self.is_on and vacant_s != float("inf"):
            changes.append(self._toggle_state(min(vacant_s, end_s)))
        return changes

    def _toggle_state(self, time_s: float) -> tuple[int, EventCode]:
        """Events have distinct times, because readers sort them by time."""
        self.is_on, self._changed_ds = not self.is_on, max(round(10 * time_s), self._changed_ds + 1)
        return self._changed_ds, EventCode.DETECTOR_ON if self.is_on else EventCode.DETECTOR_OFF


class EventRecorder:
    def __init__(self, network: Network) -> None:
        layouts = {name: build_event_layout(network, name) for name in network.signals}
        self._heads = {name: heads for name, (heads, _) in layouts.items()}
        detectors = [detector for _, placed in layouts.values() for detector in placed]
        self._loops = {f"events.{index}": (placed, DetectorChannel()) for index, placed in enumerate(detectors)}
        self._states: dict[str, str] = {}
        self._last_codes: dict[tuple[str, int], EventCode] = {}

    def build_elements(self) -> list[ET.Element]:
        """The loops that the simulation must load."""
        common = {"period": TICK_S, "file": "NUL", "friendlyPos": "true"}
        return [
            xmlfile.create_element("inductionLoop", id=name, lane=d.lane, pos=d.position_m, length=d.length_m, **common)
            for name, (d, _) in self._loops.items()
        ]

    def write_detectors(self, path: Path) -> None:
        write_detector_table(path, [(d.signal, d.detector, d.lane) for d, _ in self._loops.values()])

    @contextmanager
    def record_events(self, simulation: Simulation, clock: SimulationClock, path: Path) -> Iterator[None]:
        """Log each step that `simulation` takes inside the block."""
        sumo = simulation.sumo
        with open_event_log(path) as write_event:

            def log_step(*_: object) -> bool:
                for time_ds, signal, code, parameter in sorted(self._read_events(sumo)):
                    write_event(clock.to_datetime(time_ds / 10), signal, code, parameter)
                return True  # SUMO removes a listener that returns False.

            for name in self._heads:
                write_event(clock.to_datetime(simulation.now_s), name, EventCode.SIMULATED, 0)
            listener = sumo.StepListener()
            listener.step = log_step
            listener_id = sumo.addStepListener(listener)
            try:
                yield
            finally:
                sumo.removeStepListener(listener_id)

    def _read_events(self, sumo: Any) -> Iterator[Event]:
        end_s = sumo.simulation.getTime()
        start_s = round(end_s - sumo.simulation.getDeltaT(), 3)
        for name, heads in self._heads.items():
            if (state := sumo.trafficlight.getRedYellowGreenState(name)) != self._states.get(name):
                self._states[name] = state
                for phase, head in heads.items():
                    for code in list_phase_changes(self._last_codes.get((name, phase)), head, state):
                        self._last_codes[name, phase] = code
                        yield round(10 * start_s), name, code, phase
        for name, (placed, channel) in self._loops.items():
            if (vehicles := sumo.inductionloop.getVehicleData(name)) or channel.is_on:
                for time_ds, code in channel.list_changes([vehicle[2:4] for vehicle in vehicles], start_s, end_s):
                    yield time_ds, placed.signal, code, placed.detector.channel
