"""The simulated street's signals, each behind an emulated controller."""

import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from datetime import timedelta

from graphtsc.adapters.ntcip import objects as o
from graphtsc.networks.phasing import build_timing
from graphtsc.networks.policy import Requests
from graphtsc.networks.readings import TICK_S, Reading
from graphtsc.networks.ring_sequencer import PhaseControl
from graphtsc.networks.timeline import TransitionMethod, build_transition
from graphtsc.twin.field.cabinet import WATCHDOG_S
from graphtsc.twin.field.cabinet_link import REPLY_TIMEOUT_S
from graphtsc.twin.field.emulation.model import ControllerModel
from graphtsc.twin.field.simulator import FieldSimulator

BACKUP_S, ADAPTIVE_BACKUP_S = 3 * TICK_S, 5


class EmulatedStreet:
    def __init__(self, simulator: FieldSimulator, method: TransitionMethod, adaptive_signals: Collection[str]) -> None:
        self._simulator, self._method, self.adaptive_signals = simulator, method, adaptive_signals
        self.models = {name: ControllerModel(signal) for name, signal in simulator.network.signals.items()}
        self.devices = {
            name: model.create_controller(ADAPTIVE_BACKUP_S if name in adaptive_signals else BACKUP_S)
            for name, model in self.models.items()
        }
        self.detectors: dict[str, list[str]] = {name: [] for name in self.models}
        signal_by_edge = {link.edge: link.signal for link in simulator.network.links}
        for name, detector in simulator.detectors.items():
            self.detectors[signal_by_edge[detector.edge]].append(name)
        self._patterns = dict.fromkeys(self.models, (1, 0))
        self._stages: dict[str, int | None] = {}
        self._control_times_s: dict[str, int] = {}
        self.controlled_signals: set[str] = set()
        """Those whose controllers had a hold or a force-off in the last second."""

    def exchange_controls(self, publish_frames: Callable[[], None]) -> None:
        """Wait for the masks that answer this second's frames, at each controller that recently had any."""
        for device in self.devices.values():
            device.control_written.clear()
        publish_frames()
        now_s, deadline_s = self._simulator.now_s, time.monotonic() + REPLY_TIMEOUT_S
        self._control_times_s |= dict.fromkeys(self.controlled_signals, now_s)
        for name, time_s in self._control_times_s.items():
            if now_s - time_s <= WATCHDOG_S:
                self.devices[name].control_written.wait(max(0, deadline_s - time.monotonic()))

    def advance_second(self) -> None:
        simulator, stages = self._simulator, dict[str, int | None]()
        self.controlled_signals = set()
        for name, device in self.devices.items():
            with device.lock:
                device.advance_time(1)
                self._apply_pattern(name)
                self._store_indications(name)
                masks = (o.HOLD, o.FORCE_OFF, o.OMIT, o.VEHICLE_CALL)
                control = PhaseControl(*(o.decode_masks(column, device.values, device.groups) for column in masks))
            if control.holds or control.force_offs:
                self.controlled_signals.add(name)
            if self.models[name].signal.program.rings:
                simulator.simulation.signals.system.set_phase_control(name, control)
            elif name in self.controlled_signals:
                stages |= self._get_stage_request(name, control)
        if stages or self._stages:
            simulator.simulation.signals.apply_requests(Requests(timelines=simulator.timelines, stages=stages))
        self._stages = stages

    def store_readings(self, readings: Sequence[Reading]) -> None:
        """A detector without a reading for the last tick has a fault."""
        start = self._simulator.now - timedelta(seconds=TICK_S)
        rows = {each.detector: (each.vehicles, each.occupancy_percent) for each in readings if each.time == start}
        for name, device in self.devices.items():
            device.store_sample([rows.get(detector, (None, None)) for detector in self.detectors[name]])

    def _apply_pattern(self, name: str) -> None:
        """In flash, the simulated signal runs its installed program. So does a stage signal that is commanded free."""
        model, device, controller = self.models[name], self.devices[name], self._simulator.controllers[name]
        pattern = int(device.values[o.PATTERN_STATUS])
        if (key := (pattern, device.commit_count)) == self._patterns[name]:
            return
        self._patterns[name] = key
        timing = (
            model.signal.installed if pattern in (1, o.FREE, o.FLASH) else model.decode_timing(device.values, pattern)
        )
        if pattern == o.FREE and model.signal.split_ranges_s:
            timing = build_timing(model.signal, replace(model.program.timing, is_coordinated=False))
        if timing != controller.timeline.timing:
            now_s = self._simulator.now_s
            controller.timeline = build_transition(model.signal, controller.timeline, timing, now_s, self._method)

    def _store_indications(self, name: str) -> None:
        """A phase is green while each of its protected links is, and then yellow while one of them is."""
        device, phases = self.devices[name], self.models[name].program.phases
        state = self._simulator.simulation.signals.green_logs[name].state
        was_active = o.decode_masks(o.GREENS, device.values, device.groups)
        was_active |= o.decode_masks(o.YELLOWS, device.values, device.groups)
        letters = {p.number: {now for now, own in zip(state, p.state, strict=False) if own == "G"} for p in phases}
        greens = {phase.number for phase in phases if letters[phase.number] == {"G"} or phase.state == state}
        yellows = {number for number in was_active - greens if letters[number] & {"y", "Y"}}
        for column, numbers in ((o.GREENS, greens), (o.YELLOWS, yellows), (o.REDS, letters.keys() - greens - yellows)):
            device.values |= o.encode_masks(column, numbers, device.groups)

    def _get_stage_request(self, name: str, control: PhaseControl) -> dict[str, int | None]:
        """A hold keeps the stage, and a force-off ends it for the next phase that is called and not omitted."""
        stages = self.models[name].signal.adjustable
        active = self._simulator.simulation.signals.system.active.get(name)
        current = stages.index(active.interval) + 1 if active and active.interval in stages else 0
        if current in control.holds:
            return {name: None}
        following = [(current + step) % len(stages) + 1 for step in range(len(stages))]
        targets = [n for n in following if n in (control.calls or following) and n not in control.omits]
        return {name: stages[targets[0] - 1]} if targets and (not current or current in control.force_offs) else {}
