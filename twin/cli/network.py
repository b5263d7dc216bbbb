"""`network`: the commands that generate scenarios."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from graphtsc.twin.cli import options as o

app = Typer(no_args_is_help=True, rich_markup_mode=None, help="Make a grid, or import a map or a Synchro file.")
Out = Annotated[Path, Option(help="A new or empty directory to write the scenario to.")]
Scenario = Annotated[str, Option(help="steady, or the GRAPH-TSC paper's S1 to S5.")]
Hours = Annotated[float, Option(min=0.1, max=72, help="The duration of the demand.")]
Vph = Annotated[float | None, Option(min=1, max=200_000, help="Trips per hour.  [default: scaled to the network]")]
Seed = Annotated[int, Option(min=0, max=o.MAX_INTEGER, help="The seed of the demand.")]


def _format_next_command(config: Path) -> str:
    return f"graphtsc-twin optimize --network {shlex.quote(str(config))} --out plan.add.xml"


def _print_result(config: Path, json: bool) -> None:
    command = _format_next_command(config)
    o.print_result({"network": str(config)}, f"Wrote {config}, with simulated demand. Next: {command}", json)


@app.command()
def grid(
    size: Annotated[int, Argument(help="Signals along each side.")],
    out: Out,
    scenario: Scenario = "steady",
    hours: Hours = 1,
    vph: Vph = None,
    seed: Seed = 0,
    json: o.Json = False,
) -> None:
    """Make a square grid, with gravity demand and Webster's plan installed."""
    from graphtsc.adapters.files import create_output_directory
    from graphtsc.twin.scenarios.grids import make_grid

    with create_output_directory(out):
        _print_result(make_grid(size, out, scenario, hours, vph, seed), json)


@app.command()
def osm(
    file: Annotated[Path, Argument(help="An OpenStreetMap file: .osm or .osm.gz.")],
    out: Out,
    preset: Annotated[str | None, Option(help="hanoi or algiers: the GRAPH-TSC paper's signals and traffic.")] = None,
    signals: Annotated[int | None, Option(min=1, help="Add or drop signals to have this many.")] = None,
    left_hand: Annotated[bool, Option("--left-hand", help="Traffic keeps to the left.")] = False,
    scenario: Scenario = "steady",
    hours: Hours = 1,
    vph: Vph = None,
    seed: Seed = 0,
    json: o.Json = False,
) -> None:
    """Import a map, with urban speed limits, signals, detectors and gravity demand."""
    from graphtsc.twin.api.maps import import_osm
    from graphtsc.twin.cli.display import open_display

    with open_display():
        config = import_osm(
            file,
            out,
            preset=preset,
            signals=signals,
            left_hand=left_hand,
            scenario=scenario,
            hours=hours,
            vph=vph,
            seed=seed,
        )
    _print_result(config, json)


@app.command()
def utdf(
    file: Annotated[Path, Argument(help="Synchro's combined UTDF file: .csv or .csv.gz.")],
    out: Out,
    seed: Seed = 0,
    json: o.Json = False,
) -> None:
    """Import a Synchro file, with its lanes, volumes and controllers, and list what could not be converted."""
    from graphtsc.twin.api.utdf import import_utdf

    result = import_utdf(file, out, seed)
    document = {"scenario": str(result.scenario), "signals": result.signal_count, "vehicles": result.vehicle_count}
    lines = [
        *(f"Note: {note}" for note in result.notes),
        f"Wrote {result.scenario}, with {result.signal_count} signals and {result.vehicle_count:,} vehicles in an hour."
        f" Next: {_format_next_command(result.scenario)}",
    ]
    o.print_result(document | {"notes": result.notes}, "\n".join(lines), json)


@app.command()
def demo(out: Out, json: o.Json = False) -> None:
    """Regenerate the bundled demo: its grid, its true routes and the recording s5.csv."""
    from graphtsc.adapters.files import create_output_directory
    from graphtsc.twin.studies.demo import make_demo

    with create_output_directory(out):
        _print_result(make_demo(out), json)
