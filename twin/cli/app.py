"""The command line. Each command imports what it needs when it runs, so that the quick ones stay quick."""

from importlib.metadata import version
from typing import Annotated

import typer

from graphtsc.twin.cli import (
    bench,
    evaluate,
    field,
    gateway,
    log,
    measure,
    network,
    operate,
    optimize,
    plans,
    schedule,
    start,
)

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (
    start.start,
    optimize.optimize,
    evaluate.evaluate,
    schedule.schedule,
    measure.measure,
    optimize.check,
    optimize.train,
    operate.status,
    operate.hold,
    operate.resume,
    log.transitions,
    log.greens,
    log.alarms,
    log.readings,
    log.console,
    log.report,
    field.street,
    field.control,
    gateway.gateway,
    bench.bench,
):
    app.command()(command)
app.add_typer(plans.app, name="plans")
app.add_typer(network.app, name="network")


def _print_version(requested: bool) -> None:
    if requested:
        print(version("graphtsc-twin"))
        raise typer.Exit


@app.callback()
def _configure_app(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """A SUMO twin that follows detector streams and re-times traffic signals.

    Try: graphtsc-twin start --replay s5.csv
    """
