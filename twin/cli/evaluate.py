"""The `evaluate` command."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from graphtsc.twin.cli import options as o


def evaluate(
    network: o.Network = None,
    plan: Annotated[Path | None, Option(help="A SUMO file of programs, or a schedule.  [default: installed]")] = None,
    additional: o.Additional = None,
    readings: o.Readings = None,
    since: o.Since = None,
    until: o.Until = None,
    close: o.Close = None,
    demand_scale: o.DemandScale = 1,
    seeds: Annotated[int, Option(help="The number of SUMO runs, each with its own seed.")] = 5,
    out: Annotated[Path | None, Option(help="Write the tables to this .csv or .xlsx file.")] = None,
    mapping: o.Mapping = None,
    interval: o.Interval = None,
    timezone: o.Timezone = None,
    cluster: o.Cluster = None,
    db: o.Db = None,
    seed: o.Seed = None,
    json: o.Json = False,
) -> None:
    """Simulate a plan, and show delay, level of service and queues by movement, signal, corridor and mode."""
    settings = o.resolve_settings(locals())
    o.interrupt_on_sigterm()
    from graphtsc.twin.api import load_network
    from graphtsc.twin.api.evaluation import evaluate_plan
    from graphtsc.twin.cli.display import open_display

    with open_display(settings.log_format) as display, load_network(settings=settings) as site:
        result = evaluate_plan(
            site,
            plan,
            readings,
            since=since,
            until=until,
            close=close or (),
            demand_scale=demand_scale,
            seeds=seeds,
            output_path=out,
            log_run=True,
            on_progress=display.show_progress,
        )
    o.print_result(result.summary, _format_summary, json)


def _format_summary(summary: dict[str, Any]) -> str:
    from graphtsc.adapters.exporters.evaluation import format_evaluation
    from graphtsc.adapters.exporters.tables import sanitize_text
    from graphtsc.twin.cli.summaries import list_input_notes
    from graphtsc.twin.cli.what_if import append_what_if

    lines = list_input_notes(summary | {"locked": {}})
    lines += [f"Warning: {warning}." for warning in summary["plan_warnings"]]
    lines += [f"Signal {name} has no table: {cause}." for name, cause in summary["unlisted_signals"].items()]
    lines += [f"Wrote {summary['out']}."] if "out" in summary else []
    lines += [f"For a page of these results: `graphtsc-twin report --run {summary['run']} --out report.html`."]
    return append_what_if("\n".join([format_evaluation(summary), *map(sanitize_text, lines)]), summary)
