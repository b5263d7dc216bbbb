"""A run's report: the console page as one HTML file, with the API responses embedded."""

from graphtsc.adapters.exporters.tables import format_json
from graphtsc.adapters.sql import history
from graphtsc.adapters.sql.database import Database
from graphtsc.networks.errors import InputError
from graphtsc.twin.console import assets
from graphtsc.twin.console.discovery import find_hooks
from graphtsc.twin.console.views import plans, run


def render_report(database: Database, run_id: int | None, until: str | None) -> str:
    """Without `run_id`, the run is the one that covers `until`, or else the latest."""
    when = plans.resolve_time(database, until, run_id)
    selected = history.get_run(database, run_id, with_map=False)
    if when and selected["first_time"] and when < selected["first_time"]:
        if run_id is not None:
            raise InputError(
                f"until: {until!r} is before run {run_id} starts, at {selected['first_time']:%Y-%m-%d %H:%M}"
            )
        run_id = plans.choose_run(database, when)
    overview = run.build_overview(database, run_id, when)
    summary = {
        name: overview[name] for name in ("id", "site", "mode", "network", "started_at", "first_time", "running")
    }
    responses: dict[str, object] = {"runs": [summary], f"runs/{overview['id']}": overview | {"settings": None}}
    responses["status"] = {"default_run": overview["id"], "daemon": None, "revision": 0}
    for build_responses in find_hooks("build_report_responses"):
        responses |= build_responses(database, overview)
    return assets.render_page(inline=True, saved_json=format_json(responses))
