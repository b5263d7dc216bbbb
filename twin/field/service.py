"""The simulated street's loop, and a run of it that publishes to a broker, records to a file, or both."""

import time
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from threading import Event

from graphtsc.adapters.mqtt.client import MqttClient
from graphtsc.adapters.mqtt.topics import Topics
from graphtsc.adapters.readers.writer import write_readings
from graphtsc.adapters.sumo.programs import read_plan
from graphtsc.adapters.sumo.scenario import Scenario
from graphtsc.networks.errors import InputError
from graphtsc.networks.plan import build_adaptive_plan, has_adaptive_signals
from graphtsc.networks.readings import Reading
from graphtsc.twin.field.cabinet_link import CabinetLink
from graphtsc.twin.field.event_recorder import EventRecorder
from graphtsc.twin.field.faults import FaultInjector
from graphtsc.twin.field.link import BrokerLink, FieldLink
from graphtsc.twin.field.simulator import FieldSimulator
from graphtsc.twin.settings import Settings


@dataclass(frozen=True)
class FieldOptions:
    pattern: str | None = None
    """steady, or S1 to S5: reshapes the scenario's demand."""
    hours: float | None = None
    start: datetime | None = None
    readings_path: Path | None = None
    states_path: Path | None = None
    speed: float | None = None
    """A multiple of real time. On a broker and without lock step, the default is real time."""
    lock_step_timeout_s: float | None = None
    """Enables lock step, with this limit on each wait for the daemon."""
    faulty_share: float = 0
    disorder_share: float = 0
    muted_signals: Collection[str] = ()
    stop: Event = field(default_factory=Event)
    has_cabinets: bool = False
    """Whether the signals that are not locked take their states from a field agent on the broker."""
    controllers_path: Path | None = None
    """If set, each signal is an emulated NTCIP controller, and the gateway's controllers file is written here."""
    events_path: Path | None = None
    detectors_path: Path | None = None
    """The high-resolution event log and its detector table."""
    plan_path: Path | None = None
    """An exported plan that replaces the installed one, on a street that takes no commands."""


@dataclass(frozen=True)
class FieldResult:
    simulated_s: int
    vehicles: int
    teleports: int
    delay_s: float
    """Time lost plus time waited to enter: the mean over every vehicle that was due to depart."""
    total_delay_veh_h: float
    plans_taken: dict[str, list[int]]
    faulty_detectors: dict[str, str]


def stream_readings(
    simulator: FieldSimulator,
    link: FieldLink | None,
    is_finished: Callable[[], bool],
    faults: FaultInjector | None = None,
    prepare_second: Callable[[], object] = lambda: None,
) -> Iterator[Reading]:
    """Process commands every second, and publish and yield readings every tick. `prepare_second` may sleep."""

    def on_second() -> None:
        prepare_second()
        if link:
            link.process_commands()

    while not is_finished():
        if faults:  # The controllers apply the protocol's rule for a failed detector to these lanes.
            simulator.simulation.signals.detectors.failed_lanes = frozenset(faults.active_faults)
        readings = simulator.run_tick(on_second)
        if faults:
            readings = faults.inject_faults(readings)
        if link:
            link.publish_tick(readings)
        yield from readings


def run_field_simulation(scenario: Scenario, end_s: int, settings: Settings, options: FieldOptions) -> FieldResult:
    is_connected = bool(settings.broker or options.controllers_path)
    is_real_time = is_connected and options.lock_step_timeout_s is None and not options.speed
    begin_s, stop = scenario.begin_s, options.stop
    now = datetime.now(settings.zone or UTC).replace(second=0, microsecond=0)
    start = options.start or (now if is_real_time else now.replace(hour=0, minute=0) + timedelta(seconds=begin_s))
    if options.plan_path and is_connected:
        raise InputError("--plan does not apply with --broker or --emulate: a daemon expects the installed plan")
    plan = read_plan(options.plan_path, scenario.network, begin_s) if options.plan_path else None
    if settings.adaptive and not is_connected and not (plan and has_adaptive_signals(plan)):
        plan = build_adaptive_plan(scenario.network, plan)
    recorder = EventRecorder(scenario.network) if options.events_path or options.detectors_path else None
    simulator = FieldSimulator(
        scenario,
        settings.seed,
        start,
        options.states_path,
        settings.transition,
        has_detection=settings.adaptive,
        initial_plan=plan,
        additional=recorder.build_elements() if recorder else (),
    )
    link: FieldLink | None = None
    cabinet_link = emulation = None
    faults = FaultInjector(list(simulator.detectors), options.faulty_share, options.disorder_share, settings.seed)
    with closing(simulator.simulation) as simulation, ExitStack() as stack:
        if recorder and options.detectors_path:
            recorder.write_detectors(options.detectors_path)
        if recorder and options.events_path:
            stack.enter_context(recorder.record_events(simulation, simulator.clock, options.events_path))
        if options.controllers_path:
            from graphtsc.twin.field.emulation.link import open_emulator_link

            timeout_s, path = options.lock_step_timeout_s, options.controllers_path
            link = emulation = stack.enter_context(
                open_emulator_link(simulator, settings, path, timeout_s, stop, has_cabinets=options.has_cabinets)
            )
        elif settings.broker:
            topics = Topics(settings.site)
            filters = [topics.build_filter("plans"), topics.build_topic("ready")]
            client = stack.enter_context(MqttClient(settings.get_broker_address(), filters))
            muted = {*options.muted_signals}
            if options.has_cabinets:
                cabinet_client = MqttClient(settings.get_broker_address(), [topics.build_filter("states")])
                cabinet_link = CabinetLink(simulator, stack.enter_context(cabinet_client), topics)
                muted |= cabinet_link.cabinets.keys()  # The agent takes their commands, and reports for them.
            link = BrokerLink(simulator, muted, client, topics, options.lock_step_timeout_s, stop)
        if link:
            link.wait_for_daemon()
        origin_s, speed = (now.timestamp(), 1) if is_real_time else (time.time(), options.speed)

        def prepare_second() -> None:
            if speed:
                stop.wait(origin_s + (simulator.now_s + 1 - begin_s) / speed - time.time())
            if cabinet_link:
                cabinet_link.exchange_frames()
            if emulation:
                emulation.advance_second()

        readings = stream_readings(
            simulator, link, lambda: simulator.now_s >= end_s or stop.is_set(), faults, prepare_second
        )
        if options.readings_path:
            write_readings(options.readings_path, readings)
        for _ in readings:  # Without a file, nothing has consumed the stream yet.
            pass
        if link and not emulation:
            client.wait_for_publish()
        delay_s = simulation.get_total_delay_s()
        vehicles = simulation.arrived_count + len(simulation.get_running_ids()) + len(simulation.get_pending_ids())
    delays = round(delay_s / max(1, vehicles), 2), round(delay_s / 3600, 2)
    plan_ids = {name: c.applied_plan_ids for name, c in simulator.controllers.items() if c.applied_plan_ids}
    return FieldResult(simulator.now_s - begin_s, vehicles, simulation.teleports, *delays, plan_ids, faults.kinds)
