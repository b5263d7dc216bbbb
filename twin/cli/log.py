"""The commands that list, export or serve the log."""

import sys
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from graphtsc.twin.cli import options as o

if TYPE_CHECKING:
    from graphtsc.twin.history import History, TableName

Status = Annotated[str | None, Option(help="proposed, applied, rejected, declined, expired or 'rolled back'.")]


def print_list(table: TableName, columns: Sequence[str], arguments: dict[str, Any]) -> None:
    """`arguments` is the command's `locals()`."""
    from graphtsc.adapters.exporters import tables

    with o.open_history(arguments) as history:
        criteria = {name: arguments.get(name) for name in ("signal", "run", "status", "plan", "limit")}
        rows = history.list_rows(table, arguments["since"], arguments["until"], **criteria)
        if not (arguments["json"] or arguments["csv"]):
            rows = [_format_row(history, row) for row in rows]
            columns = [column for column in columns if column != "confirmed" or any(row.get(column) for row in rows)]
    if arguments["json"]:
        print(tables.format_json(rows))
    elif arguments["csv"]:
        print(tables.format_csv(rows, list(rows[0]) if rows else [c for c in columns if c != "confirmed"]), end="")
    else:
        print(tables.format_table(rows, columns) if rows else f"No {table} match.")
    if rows and len(rows) == arguments["limit"]:
        print(f"These are the latest {len(rows):,}. --limit 0 gives all.", file=sys.stderr)


def _format_row(history: History, row: dict[str, Any]) -> dict[str, Any]:
    """`row` for a terminal: its signal by street name, and how many controllers have confirmed a plan."""
    if signal := row.get("signal"):
        label = history.get_signal_labels(row["run_id"]).get(signal, signal)
        place = f"signal {label}" if row["place"] == f"signal {signal}" else row["place"]
        return row | {"signal": label, "place": place}
    sent_count = row.get("controllers_sent")
    return row | {"confirmed": f"{row['controllers_confirmed']} of {sent_count}" if sent_count else None}


def transitions(
    since: o.Since = None,
    until: o.Until = None,
    signal: o.Signal = None,
    run: o.Run = None,
    status: Status = None,
    plan: Annotated[int | None, Option(min=0, max=o.MAX_INTEGER, help="Only those to this plan.")] = None,
    limit: o.Limit = 1000,
    db: o.Db = None,
    json: o.Json = False,
    csv: o.Csv = False,
) -> None:
    """List each signal's changes of timing."""
    columns = "id time signal plan_id place cause method cycles in_step_at from_cycle_s to_cycle_s to_offset_s"
    print_list("transitions", columns.split(), locals())


def greens(
    since: o.Since = None,
    until: o.Until = None,
    signal: o.Signal = None,
    run: o.Run = None,
    limit: o.Limit = 1000,
    db: o.Db = None,
    json: o.Json = False,
    csv: o.Csv = False,
) -> None:
    """List the greens that actuated and adaptive signals ran, by minute and stage."""
    print_list("greens", ["time", "signal", "place", "policy", "stage", "count", "total_s"], locals())


def alarms(
    since: o.Since = None,
    until: o.Until = None,
    signal: o.Signal = None,
    run: o.Run = None,
    status: Annotated[str | None, Option("--kind", "--status", help="Such as flow, delay, lane or detector.")] = None,
    limit: o.Limit = 1000,
    db: o.Db = None,
    json: o.Json = False,
    csv: o.Csv = False,
) -> None:
    """List the alarms, with their locations and causes."""
    print_list("alarms", ["id", "time", "kind", "place", "detail"], locals())


def readings(
    out: Annotated[Path, Option(help="The CSV file to write, for `start --replay`.")],
    since: o.Since = None,
    until: o.Until = None,
    site: o.Site = None,
    db: o.Db = None,
) -> None:
    """Write a past period's stored live readings to a file."""
    with o.open_history(locals()) as history:
        history.export_readings(out, since, until)


def console(listen: o.Listen = None, site: o.Site = None, db: o.Db = None) -> None:
    """Serve the web console on a log, until stopped."""
    import webbrowser

    from graphtsc.twin.console.server import describe_token_source, serve_console

    o.stop_on_signals(stop := threading.Event())
    with o.open_history(locals()) as log, serve_console(log.database, log.settings, log.settings.explicit_site) as url:
        print(f"The console is at {url} and {describe_token_source(log.settings)}. Ctrl-C stops it.", flush=True)
        if sys.stdout.isatty():
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
        stop.wait()


def report(
    out: Annotated[Path, Option(help="The HTML file to write.")],
    run: o.Run = None,
    until: Annotated[str | None, Option(help="The end of the 24 hours to show. It may be in an earlier run.")] = None,
    db: o.Db = None,
    json: o.Json = False,
) -> None:
    """Write the latest run or `optimize` result as one HTML file."""
    with o.open_history(locals()) as history:
        history.export_report(out, run, until)
    o.print_result({"out": str(out)}, f"Wrote {out}. Open it in a browser; it needs no server.", json)
