"""Options and helpers that several commands share. An option of None defers to the environment or graphtsc.toml."""

import signal
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

if TYPE_CHECKING:
    from graphtsc.twin.history import History
    from graphtsc.twin.settings import Settings

MAX_INTEGER = 2**31 - 1

Network = Annotated[str | None, Option(help="A .sumocfg, a .net.xml[.gz], or a built-in name: demo, grid5, grid8, ...")]
Additional = Annotated[list[Path] | None, Option(help="A SUMO file of programs, detectors or types. May be repeated.")]
Db = Annotated[str | None, Option(help="A SQLAlchemy URL or a SQLite file.  [default: graphtsc.db]")]
Site = Annotated[str | None, Option(help="The site's name in topics and in the log.")]
Broker = Annotated[str | None, Option(help="mqtt://host:1883 or mqtts://user@host:8883")]
Seed = Annotated[int | None, Option(help="The seed of all random numbers.")]
Json = Annotated[bool, Option("--json", help="Print one JSON document.")]
Csv = Annotated[bool, Option("--csv", help="Print CSV.")]
Readings = Annotated[Path | None, Option(help="A file of detector readings.")]
Mapping = Annotated[str | None, Option(help="A preset or a TOML file that maps the readings' fields.")]
Interval = Annotated[float | None, Option(help="The duration in seconds of a reading that has none.")]
Timezone = Annotated[str | None, Option(help="The site's time zone, such as Europe/Rome.  [default: the readings']")]
Lock = Annotated[list[str] | None, Option(help="A signal to leave as installed; adds to the setting. May be repeated.")]
MinGreen = Annotated[float | None, Option(help="The minimum green, in seconds.")]
MinCycle = Annotated[int | None, Option(help="The minimum cycle, in seconds.  [default: 60]")]
MaxCycle = Annotated[int | None, Option(help="The maximum cycle, in seconds.  [default: 180]")]
Actuate = Annotated[bool | None, Option("--actuate", help="Add actuation to fixed-time signals, if it lowers delay.")]
Adaptive = Annotated[bool | None, Option("--adaptive", help="Allow adaptive control, which needs detection.")]
Model = Annotated[Path | None, Option(help="A surrogate that `train` wrote.")]
Surrogate = Annotated[str | None, Option(help="flow+gat, flow, or gat (the GRAPH-TSC paper's).  [default: flow+gat]")]
Cluster = Annotated[str | None, Option(help="A Dask scheduler's address, for the SUMO runs.")]
Listen = Annotated[str | None, Option(help="The console's address.  [default: 127.0.0.1:8470]")]
Since = Annotated[str | None, Option(help="From this time: 17:00, or 2027-01-04T17:00.")]
Until = Annotated[str | None, Option(help="Up to this time.")]
Close = Annotated[list[str] | None, Option(metavar="LANE_OR_EDGE", help="What if this is closed. May be repeated.")]
DemandScale = Annotated[float, Option(help="What if all demand is multiplied by this.")]
Signal = Annotated[str | None, Option(help="Only this signal.")]
Run = Annotated[int | None, Option(min=0, max=MAX_INTEGER, help="Only this run.")]
Limit = Annotated[int, Option(min=0, max=MAX_INTEGER, help="The number of latest rows to list; 0 for all.")]
Who = Annotated[str | None, Option(help="Your name, for the log.  [default: your login]")]
Why = Annotated[str, Option(help="Your reason, for the log.")]


def resolve_settings(arguments: dict[str, Any]) -> Settings:
    """Call with a command's `locals()`: the arguments that are named after settings override them."""
    from graphtsc.twin.settings import Settings, load_settings

    return load_settings(**{name: value for name, value in arguments.items() if name in Settings.model_fields})


def open_history(arguments: dict[str, Any]) -> AbstractContextManager[History]:
    from graphtsc.twin import api

    return api.open_history(resolve_settings(arguments))


def print_result[Document](document: Document, text: str | Callable[[Document], str], as_json: bool) -> None:
    from graphtsc.adapters.exporters.tables import format_json

    print(format_json(document) if as_json else text if isinstance(text, str) else text(document))


def stop_on_signals(stop: threading.Event) -> None:
    """Make SIGINT and SIGTERM set `stop`, so that they never interrupt a write."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())


def interrupt_on_sigterm() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
