"""The field's commands: the simulated street, and the field agent."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated

from typer import Option

from graphtsc.networks.errors import InputError
from graphtsc.twin.cli import options as o
from graphtsc.twin.cli.start import LockStep, Speed


def street(
    network: o.Network = None,
    additional: o.Additional = None,
    broker: o.Broker = None,
    record: Annotated[Path | None, Option(help="Write the readings to this CSV file.")] = None,
    scenario: Annotated[str | None, Option(help="Reshape the network's demand: steady, or S1 to S5.")] = None,
    hours: Annotated[float | None, Option(min=0.01, max=24 * 31, help="Duration.  [default: the scenario's]")] = None,
    start: Annotated[str | None, Option(help="The date and time at which it begins.")] = None,
    speed: Speed = None,
    lock_step: LockStep = False,
    patience: Annotated[float, Option(min=0, help="In lock step, the timeout in seconds for the daemon.")] = 600,
    faulty: Annotated[float, Option(min=0, max=1, help="The share of loops that fail.")] = 0,
    disorder: Annotated[float, Option(min=0, max=1, help="The share of readings sent twice or late.")] = 0,
    mute: Annotated[list[str] | None, Option(help="A controller that never answers.")] = None,
    lock: Annotated[list[str] | None, Option(help="A controller that refuses every plan.")] = None,
    states: Annotated[Path | None, Option(help="Write every change of a signal's state to this file.")] = None,
    adaptive: Annotated[
        bool | None, Option("--adaptive", help="Give the controllers per-second detection, for adaptive control.")
    ] = None,
    cabinets: Annotated[bool, Option("--cabinets", help="Take the signals' states from `control --broker`.")] = False,
    emulate: Annotated[
        Path | None, Option(help="Emulate NTCIP controllers, and write the gateway's --controllers file here.")
    ] = None,
    events: Annotated[Path | None, Option(help="Write a high-resolution event log, for `measure`.")] = None,
    detectors: Annotated[Path | None, Option(help="Write the detector table of --events.")] = None,
    plan: Annotated[Path | None, Option(help="Run this exported plan instead of the installed one.")] = None,
    timezone: o.Timezone = None,
    site: o.Site = None,
    seed: o.Seed = None,
    json: o.Json = False,
) -> None:
    """Simulate a street with loops and controllers, and report its true delay."""
    settings = o.resolve_settings(locals())
    if (lock_step or not (record or emulate or events or detectors)) and not settings.broker:
        raise InputError("give a --broker to publish to, or only a file to --record")
    if emulate and (mute or disorder):
        raise InputError("--mute and --disorder are for MQTT, and do not apply with --emulate")
    from graphtsc.adapters.readers.times import parse_time_argument
    from graphtsc.twin import api
    from graphtsc.twin.field.service import FieldOptions

    begin, timeout_s = parse_time_argument(start, settings.zone) if start else None, patience if lock_step else None
    options = FieldOptions(
        scenario, hours, begin, record, states, speed, timeout_s, faulty, disorder, mute or (), has_cabinets=cabinets
    )
    options = replace(options, controllers_path=emulate, events_path=events, detectors_path=detectors, plan_path=plan)
    with api.load_network(settings=settings) as loaded:
        result = api.simulate_street(loaded, options, on_start=o.stop_on_signals)
    o.print_result(asdict(result), f"Simulated {result.vehicles} vehicles: {result.delay_s} s of delay each.", json)


def control(
    network: o.Network = None,
    additional: o.Additional = None,
    stdio: Annotated[bool, Option("--stdio", help="Read detections from stdin, and write states to stdout.")] = False,
    broker: o.Broker = None,
    signal: Annotated[list[str] | None, Option(help="On MQTT, a signal to control.  [default: all]")] = None,
    await_commands: Annotated[
        bool, Option("--await-commands", help="On MQTT, leave each signal as installed until it is commanded.")
    ] = False,
    plan: Annotated[Path | None, Option(help="An exported plan, as the base plan and its steering.")] = None,
    readings: Annotated[Path | None, Option(help="A file of detector readings, for the expected flows.")] = None,
    mapping: o.Mapping = None,
    interval: o.Interval = None,
    timezone: o.Timezone = None,
    site: o.Site = None,
    lock: o.Lock = None,
    keep_order: Annotated[list[str] | None, Option(help="A signal that may not skip stages. May be repeated.")] = None,
    min_green: o.MinGreen = None,
) -> None:
    """Control the signals adaptively, second by second, from tracks or loops."""
    settings = o.resolve_settings(locals())
    if not stdio and not settings.broker:
        raise InputError("give --stdio or --broker, as the source of each second's detections")
    if stdio and (broker or signal or await_commands):
        raise InputError("--broker, --signal and --await-commands are for MQTT, and do not apply with --stdio")
    import sys

    from graphtsc.twin import api
    from graphtsc.twin.cli.display import open_display

    with open_display(settings.log_format), api.load_network(settings=settings) as loaded:
        if stdio:
            api.control_signals(loaded, sys.stdin.buffer, sys.stdout.buffer, plan_path=plan, readings=readings)
        else:
            api.control_cabinets(
                loaded,
                signal or (),
                plan_path=plan,
                readings=readings,
                await_commands=await_commands,
                on_start=o.stop_on_signals,
            )
