"""The commands that work on files: `optimize`, `check` and `train`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from graphtsc.twin.cli import options as o


def optimize(
    out: Annotated[Path, Option(help="The plan: a SUMO additional file, or a timing sheet as .html, .csv or .xlsx.")],
    network: o.Network = None,
    additional: o.Additional = None,
    readings: o.Readings = None,
    since: o.Since = None,
    until: o.Until = None,
    close: o.Close = None,
    demand_scale: o.DemandScale = 1,
    runs: Annotated[int | None, Option(min=0, help="The budget of SUMO runs. 0 uses only the surrogate.")] = None,
    actuate: o.Actuate = None,
    adaptive: o.Adaptive = None,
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
    """Make the best plan for a network's demand, and check it in SUMO."""
    settings = o.resolve_settings(locals())
    o.interrupt_on_sigterm()
    from graphtsc.twin import api
    from graphtsc.twin.cli.display import open_display
    from graphtsc.twin.cli.summaries import format_optimization
    from graphtsc.twin.cli.what_if import append_what_if

    with open_display(settings.log_format) as display, api.load_network(settings=settings) as site:
        result = api.optimize_plan(
            site,
            readings,
            since=since,
            until=until,
            close=close or (),
            demand_scale=demand_scale,
            runs=runs,
            output_path=out,
            on_progress=display.show_progress,
        )
    o.print_result(result.summary, lambda summary: append_what_if(format_optimization(summary), summary), json)


def check(
    network: o.Network = None,
    additional: o.Additional = None,
    readings: o.Readings = None,
    lock: o.Lock = None,
    min_green: o.MinGreen = None,
    min_cycle: o.MinCycle = None,
    max_cycle: o.MaxCycle = None,
    mapping: o.Mapping = None,
    interval: o.Interval = None,
    timezone: o.Timezone = None,
    json: o.Json = False,
) -> None:
    """Show which signals are optimised, locked or unsupported, and how a file of readings is parsed."""
    settings = o.resolve_settings(locals())
    from graphtsc.twin import api
    from graphtsc.twin.cli.summaries import format_findings

    o.print_result(api.check_inputs(settings, readings), format_findings, json)


def train(
    out: Annotated[Path, Option(help="The model file. Training resumes if it exists.")] = Path("model.safetensors"),
    network: o.Network = None,
    additional: o.Additional = None,
    readings: o.Readings = None,
    runs: Annotated[int, Option(min=2, max=100_000, help="The total number of SUMO runs to train on.")] = 48,
    mapping: o.Mapping = None,
    interval: o.Interval = None,
    timezone: o.Timezone = None,
    surrogate: o.Surrogate = None,
    cluster: o.Cluster = None,
    seed: o.Seed = None,
    json: o.Json = False,
) -> None:
    """Train a surrogate offline, for --model."""
    settings = o.resolve_settings(locals())
    o.interrupt_on_sigterm()
    from graphtsc.twin import api
    from graphtsc.twin.cli.display import open_display

    with open_display(settings.log_format) as display, api.load_network(settings=settings) as site:
        result = api.train_model(site, out, runs, readings=readings, on_progress=display.show_progress)
    text = f"{out} is trained on {result['total_runs']} SUMO runs."
    if "network_error" in result:
        text += f" Its error in network delay on the last round's held-out plans: {result['network_error']:.1%}."
    o.print_result(result, text, json)
