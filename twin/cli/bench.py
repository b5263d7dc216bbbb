"""`bench`: the GRAPH-TSC paper's study, on any network."""

from pathlib import Path
from typing import Annotated

from typer import Option

from graphtsc.twin.cli import options as o


def bench(
    out: Annotated[Path, Option(help="The output directory. A stopped study resumes from it.")] = Path("study"),
    networks: Annotated[list[str] | None, Option("--network", help="May be repeated.  [default: grid5]")] = None,
    scenario: Annotated[list[str] | None, Option(help="steady, or S1 to S5. May be repeated.  [default: S1]")] = None,
    study: Annotated[str, Option(help="methods, rivals, search, ablations, sensitivity, scaling, or all.")] = "rivals",
    method: Annotated[list[str] | None, Option(help="Only this method. May be repeated.")] = None,
    seeds: Annotated[int, Option(min=1, max=1000)] = 3,
    hours: Annotated[float, Option(min=0.25, max=3)] = 1,
    episodes: Annotated[int, Option(min=2, help="Training episodes of 15 minutes, for DQN and CoLight.")] = 30,
    sumo_seconds: Annotated[float, Option(min=1, help="The time limit of a search that evaluates plans in SUMO.")] = 60,
    runs: Annotated[int, Option(min=2, help="The budget of SUMO runs for `optimize`.")] = 20,
    paper: Annotated[bool, Option("--paper", help="Every study and scenario, with 30 seeds of 2 hours.")] = False,
    adds_adaptive: Annotated[bool, Option("--adaptive", help="Add adaptive control, steered and alone.")] = False,
    additional: o.Additional = None,
    cluster: o.Cluster = None,
    seed: o.Seed = None,
    json: o.Json = False,
) -> None:
    """Compare GRAPH-TSC with the baselines, on paired seeds."""
    settings = o.resolve_settings(locals())
    o.interrupt_on_sigterm()
    from graphtsc.twin import api
    from graphtsc.twin.cli.display import open_display
    from graphtsc.twin.studies.methods import MethodBudget
    from graphtsc.twin.studies.study import StudyDesign, select_cases

    if paper:
        study, scenario, seeds, hours, episodes = "all", ["S1", "S2", "S3", "S4", "S5"], 30, 2, 500
    networks = networks or ([settings.network] if settings.network else [])
    cases = select_cases(study, networks, scenario or [], method or [], adaptive=adds_adaptive or settings.adaptive)
    design = StudyDesign(*cases, seeds, hours, MethodBudget(episodes, sumo_seconds, runs))
    with open_display(settings.log_format, quiet=True) as display:
        result = api.compare_methods(settings, design, out, display.report_step)
    o.print_result(result.rows, f"{result.markdown}\n\nTables, plots and JSON are in {out.resolve()}.", json)
