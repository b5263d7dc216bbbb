"""`plans`: the history of plans, and decisions about them."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option, Typer

from graphtsc.networks.errors import InputError
from graphtsc.twin.cli import options as o
from graphtsc.twin.cli.log import Status, print_list
from graphtsc.twin.cli.operate import send_command

app = Typer(no_args_is_help=True, rich_markup_mode=None, help="List, read, compare, export, approve or undo plans.")
Id = Annotated[int, Argument(min=0, max=o.MAX_INTEGER, metavar="ID")]
MaybeId = Annotated[int | None, Argument(min=0, max=o.MAX_INTEGER, metavar="[ID]")]


@app.command("list")
def list_(
    since: o.Since = None,
    until: o.Until = None,
    signal: o.Signal = None,
    run: o.Run = None,
    status: Status = None,
    limit: o.Limit = 1000,
    db: o.Db = None,
    json: o.Json = False,
    csv: o.Csv = False,
) -> None:
    """List the plans, rejected ones too. No gain here is measured: the observed gain is simulated in the twin."""
    columns = "id run_id time trigger status confirmed predicted_gain simulated_gain observed_gain decided_by reason"
    print_list("plans", columns.split(), locals())
    if not json and not csv:
        print("The observed gain is simulated in the twin. `measure` gives results from the field.", file=sys.stderr)


@app.command()
def show(
    plan: MaybeId = None,
    at: Annotated[str | None, Option(help="Show what --signal was running at this time.")] = None,
    signal: o.Signal = None,
    run: o.Run = None,
    db: o.Db = None,
    json: o.Json = False,
) -> None:
    """Show a plan and why it was made, or what a signal was running at some time."""
    from graphtsc.twin.console.views import plan_text

    with o.open_history(locals()) as history:
        if plan is not None and at is None:
            record = history.get_plan(plan, signal)
            text = plan_text.format_plan(_label_signals(record, history.get_signal_labels(record["run_id"])))
            o.print_result(record, text, json)
        elif plan is None and at is not None and signal is not None:
            record = history.get_signal_state(signal, at, run)
            label = history.get_signal_labels(record["run"])[signal]
            o.print_result(record, plan_text.format_signal_state(record | {"signal": label}), json)
        else:
            raise InputError("give a plan's ID, or both --at and --signal")


def _label_signals(plan: dict[str, Any], labels: Mapping[str, str]) -> dict[str, Any]:
    """`plan` for a terminal: its signals by street name, and the gain that it needed."""
    tables = {
        key: [row | {"signal": labels.get(row["signal"], row["signal"])} for row in plan[key] or ()]
        for key in ("signals", "approaches", "greens")
    }
    confirmations = {labels.get(name, name): value for name, value in (plan["confirmations"] or {}).items()}
    reason = "; ".join(filter(None, (plan["reason"], plan["threshold"])))
    return plan | tables | {"confirmations": confirmations, "reason": reason}


@app.command()
def diff(first: Id, second: MaybeId = None, db: o.Db = None, json: o.Json = False) -> None:
    """Compare two plans, or one with the installed plan."""
    from graphtsc.twin.console.views.plan_text import format_timings

    with o.open_history(locals()) as history:
        signals = history.diff_plans(None, first) if second is None else history.diff_plans(first, second)
    o.print_result(signals, format_timings if signals else "The plans are the same.", json)


@app.command()
def export(
    plan: Id,
    out: Annotated[Path, Option(help="A SUMO additional file; or a timing sheet, as .html, .csv or .xlsx.")],
    file_format: Annotated[
        Literal["sumo", "sheet", "utdf"] | None,
        Option("--format", help="utdf is Synchro's CSV file. By default, the suffix of --out selects sumo or sheet."),
    ] = None,
    db: o.Db = None,
    json: o.Json = False,
) -> None:
    """Write a plan for SUMO or Synchro, or as a sheet to type into controllers."""
    from graphtsc.adapters.exporters.timing_sheet import ADAPTIVE_NOTE
    from graphtsc.twin.console.views.plans import format_title

    with o.open_history(locals()) as history:
        row = history.export_plan(plan, out, file_format)
    text = f"{format_title(row)} is in {out}." + (f" {ADAPTIVE_NOTE}" if row["is_adaptive"] else "")
    o.print_result({"id": plan, "status": row["status"], "out": str(out)}, text, json)


@app.command()
def approve(
    plan: Id, who: o.Who = None, why: o.Why = "", site: o.Site = None, db: o.Db = None, json: o.Json = False
) -> None:
    """Send a proposed plan to the street."""
    send_command("approve", plan, locals())


@app.command()
def reject(
    plan: Id, who: o.Who = None, why: o.Why = "", site: o.Site = None, db: o.Db = None, json: o.Json = False
) -> None:
    """Decline a proposed plan."""
    send_command("reject", plan, locals())


@app.command()
def rollback(
    plan: MaybeId = None,
    to: Annotated[int | None, Option(min=0, max=o.MAX_INTEGER, help="Restore this plan instead.")] = None,
    installed: Annotated[bool, Option("--installed", help="Restore the installed plans instead.")] = False,
    who: o.Who = None,
    why: o.Why = "",
    site: o.Site = None,
    db: o.Db = None,
    json: o.Json = False,
) -> None:
    """Undo the plan in force, and hold. Given its ID, this is refused if another plan is in force by now."""
    if installed and to is not None:
        raise InputError("give --to or --installed, not both")
    send_command("revert" if installed else "rollback", to, locals(), plan)
