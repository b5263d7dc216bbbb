"""The `measure` command."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Option

from graphtsc.twin.cli import options as o


def measure(
    events: Annotated[list[Path], Option(help="Controllers' event log, as CSV or Parquet. May be repeated.")],
    detectors: Annotated[Path, Option(help="A CSV table of each detector's signal, phase, channel and function.")],
    before: Annotated[str, Option(help="START/END, such as 2027-01-04/2027-01-08 or 2027-01-04T07:00/09:00.")],
    after: Annotated[str, Option(help="The period after the change, in the same form.")],
    out: Annotated[Path | None, Option(help="Write the tables as .csv or .xlsx, or with diagrams as .html.")] = None,
    signal: Annotated[list[str] | None, Option(help="Only this signal. May be repeated.")] = None,
    day_first: Annotated[
        bool | None, Option("--day-first/--month-first", help="How to read a date such as 01/02/2027.")
    ] = None,
    timezone: o.Timezone = None,
    site: o.Site = None,
    db: o.Db = None,
    json: o.Json = False,
) -> None:
    """Compare arrivals on green, split failures and volumes before and after a change, from controllers' logs."""
    settings = o.resolve_settings(locals())
    o.interrupt_on_sigterm()
    from graphtsc.twin.api.measurement import measure_change
    from graphtsc.twin.cli.display import open_display
    from graphtsc.twin.studies.measurement.text import format_summary

    with open_display(settings.log_format) as display:
        result = measure_change(
            events,
            detectors,
            before,
            after,
            signals=signal or (),
            day_first=day_first,
            settings=settings,
            output_path=out,
            log_run=True,
            on_progress=display.show_progress,
        )
    o.print_result(asdict(result), format_summary(result) + (f"\n\nWrote {out}." if out else ""), json)
