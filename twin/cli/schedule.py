"""The `schedule` command."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from graphtsc.twin.cli import options as o

COLUMNS = ["days", "start", "end", "plan_id", "cycle_s", "gain_veh_h", "transition_cost_veh_h", "reason"]


def schedule(
    readings: Annotated[Path, Option(help="Detector readings of one or more days.")],
    out: Annotated[Path, Option(help="A SUMO additional file, or a timing sheet as .html, .csv or .xlsx.")],
    network: o.Network = None,
    additional: o.Additional = None,
    runs: Annotated[int | None, Option(min=0, help="The SUMO runs for each period. 0 uses only the surrogate.")] = None,
    actuate: o.Actuate = None,
    lock: o.Lock = None,
    min_green: o.MinGreen = None,
    min_cycle: o.MinCycle = None,
    max_cycle: o.MaxCycle = None,
    mapping: o.Mapping = None,
    interval: o.Interval = None,
    timezone: o.Timezone = None,
    model: o.Model = None,
    surrogate: o.Surrogate = None,
    cluster: o.Cluster = None,
    db: o.Db = None,
    seed: o.Seed = None,
    json: o.Json = False,
) -> None:
    """Divide days of counts into time-of-day periods, and make a checked plan for each."""
    settings = o.resolve_settings(locals())
    o.interrupt_on_sigterm()
    from graphtsc.twin.api import load_network
    from graphtsc.twin.api.schedules import build_schedule
    from graphtsc.twin.cli.display import open_display

    with open_display(settings.log_format) as display, load_network(settings=settings) as site:
        result = build_schedule(site, readings, runs=runs, output_path=out, on_progress=display.show_progress)
    o.print_result(result.summary, _format_schedule, json)


def _format_schedule(summary: dict[str, Any]) -> str:
    from graphtsc.adapters.exporters.tables import format_table, sanitize_text
    from graphtsc.twin.cli.summaries import list_input_notes

    periods, out = summary["periods"], summary["out"]
    rows = [row | {"reason": "installed plan kept; " * row["kept_installed"] + row["reason"]} for row in periods]
    lines = list_input_notes(summary)
    lines += [
        "No counts for {days} {start} to {end}, so the installed plan runs.".format(**times)
        for times in summary["uncounted"]
    ]
    if "every day" in summary["day_counts"]:
        lines += ["The counts do not cover both weekdays and a weekend, so one schedule runs every day."]
    if names := summary["unswitched_signals"]:
        lines += [
            f"Warning: SUMO cannot switch these ring-barrier signals safely: {', '.join(names)}. In {out} they run the "
            "busiest period's timing all week, which is not checked at other times. A timing sheet has every period."
        ]
    plan_count = len({period["plan_id"] for period in periods})
    effort = f"{summary['sumo_runs']} SUMO runs in {summary['wall_s']:.0f} s"
    lines += [f"Wrote {out}: {plan_count} plan{'s' * (plan_count != 1)}, with {effort}."]
    return "\n".join([format_table(rows, COLUMNS), *map(sanitize_text, lines)])
