"""A run's status, as a record and as text."""

import zlib
from collections.abc import Mapping
from datetime import UTC, datetime

from sqlalchemy import func, select

from graphtsc.adapters.exporters.tables import format_json, format_value, sanitize_text
from graphtsc.adapters.sql import history
from graphtsc.adapters.sql.commands import LIVE_MODES
from graphtsc.adapters.sql.database import Database
from graphtsc.adapters.sql.history import Record
from graphtsc.adapters.sql.schema import commands, plans, runs
from graphtsc.twin.console.views.alerts import list_alerts
from graphtsc.twin.console.views.names import get_signal_names
from graphtsc.twin.console.views.outcomes import explain_unconfirmed

VOLATILE_KEYS = ("seen_at", "readings", "last_reading_at")
"""They change between two ticks, which is no reason for the console to fetch a run again."""
MAP_ONLY_KEYS = ("queues", "counts", "faulty_edges")
TWIN_TEMPLATE = "{lag_s:.0f} s behind, {driving} driving, {backlog} waiting to enter, {teleports} teleports"
DELAY_TEMPLATE = "{installed_delay_veh_h} veh·h as installed, {steered_delay_veh_h} steered (simulated)"


def summarize_status(database: Database, run: Record) -> Record:
    run_fields = {name: run[name] for name in ("site", "mode", "network", "started_at", "ended_at", "seen_at")}
    status = {"run": run["id"], "running": bool(run["running"]), "time": run["last_time"]} | run_fields
    status |= {name: value for name, value in (run["status"] or {}).items() if name not in MAP_ONLY_KEYS}
    arrival = status.get("last_reading_at")
    status["last_reading_at"] = arrival and datetime.fromisoformat(arrival).astimezone(run["seen_at"].tzinfo)
    plan = history.get_row(database, plans, status["plan"]) if status.get("plan") else None
    status["confirmed"] = [
        name for name, is_confirmed in ((plan and plan["confirmations"]) or {}).items() if is_confirmed
    ]
    status["unconfirmed"] = explain_unconfirmed(database, plan) if plan else {}
    proposals = history.list_rows(database, plans, history.RowFilter(run=run["id"], status="proposed", limit=1))
    status["proposal"] = proposals[0] if proposals else None
    status["holds"] = _list_holds(database, run) if status.get("held") else []
    names = get_signal_names(database, run) if status["unconfirmed"] else {}
    return status | {"alerts": list_alerts(status, names, datetime.now(UTC))}


def _list_holds(database: Database, run: Record) -> list[Record]:
    """The first and the last hold or rollback since the last `resume`. A hold of a live site outlasts its run."""
    is_related = runs.c.id == run["id"]
    if run["mode"] in LIVE_MODES:
        is_related = (runs.c.site == run["site"]) & runs.c.mode.in_(LIVE_MODES) & (runs.c.id <= run["id"])
    resumes = select(func.max(commands.c.id)).join(runs).where(is_related, commands.c.action == "resume")
    with database.begin() as connection:
        resume_id = connection.scalar(resumes.where(commands.c.accepted)) or 0
    query = select(*commands.c["action", "who", "why", "time"]).join(runs).order_by(commands.c.id)
    query = query.where(is_related, commands.c.id > resume_id, commands.c.action.in_(["hold", "rollback", "revert"]))
    rows = history.fetch_records(
        database, query.where(commands.c.accepted.is_not(False), commands.c.result.is_not(None))
    )
    return rows[:1] + rows[1:][-1:]


def get_console_status(database: Database, site: str | None, run_id: int | None) -> Record:
    """What the page polls while it shows `run_id`, or else `default_run`.

    `daemon` is the status of the run that commands would reach or, if none is running, of the site's last live run.
    `revision` changes whenever the page's other data may have.
    """
    rows = history.list_runs(database)
    candidates = [row for row in rows if site in (None, row["site"])]
    if not candidates:
        return {"default_run": None, "daemon": None, "revision": 0}
    default = max(candidates, key=lambda row: (_rank_daemon(row)[0], row["mode"] != "evaluate", bool(row["running"])))
    shown = next((row for row in rows if row["id"] == run_id), default)
    daemon = max((row for row in rows if row["site"] == shown["site"]), key=_rank_daemon)
    status = None
    if any(_rank_daemon(daemon)):
        status = summarize_status(database, history.get_run(database, daemon["id"], with_map=False))
    stable = {name: value for name, value in (status or {}).items() if name not in VOLATILE_KEYS}
    content = format_json([stable, [(row["id"], row["running"], row["last_time"]) for row in rows]])
    return {"default_run": default["id"], "daemon": status, "revision": zlib.crc32(content.encode())}


def _rank_daemon(run: Record) -> tuple[bool, bool, bool]:
    is_live, is_running = run["mode"] in LIVE_MODES, bool(run["running"])
    return is_running and is_live, is_running and run["mode"] == "replay", is_live


def format_status(status: Record, labels: Mapping[str, str]) -> str:
    """`labels` are the signals' street names, by id."""
    state = "ended" if status["ended_at"] else f"no heartbeat since {format_value(status['seen_at'])}"
    if status["running"]:
        state = "running"
    lines = {"run": f"{status['run']}, site {status['site']}, {status['mode']} on {status['network']}: {state}"}
    lines |= {alert["kind"].upper(): alert["text"] for alert in status["alerts"]}
    lines["twin time"] = format_value(status["time"])
    if "cusum" in status:
        fitted, held_out = (format_value(status[name], name) for name in ("geh_under_5", "held_out_geh_under_5"))
        lines["fit"] = (
            f"GEH < 5 on {fitted} of fitted counts and {held_out} of held-out counts; "
            f"occupancy error is {format_value(status['occupancy_error'])} points"
        )
        lines["twin"] = TWIN_TEMPLATE.format_map(status)
        lines["delay"] = DELAY_TEMPLATE.format_map(status)
    if "plan" in status:
        activity = status["waiting_for"] or "monitoring for a demand change"
        if not status["running"] or any(alert["level"] == "danger" for alert in status["alerts"]):
            activity = "as last reported" if not status["running"] else status["waiting_for"] or "waiting for readings"
        lines["plan"] = f"{status['plan'] or 'none in force'}; {activity}"
        rejected = [f"{count:,} {reason}" for reason, count in status["rejected"].items()]
        lines["readings"] = ", ".join([f"{status['readings']:,} used", *rejected])
        faults = [f"{name} ({fault})" for name, fault in status["faulty_detectors"].items()]
        lines["detectors"] = ", ".join(faults) or "none faulty"
        by_state: dict[str, list[str]] = {}
        for name, controller in status["controllers"].items():
            by_state.setdefault(controller, []).append(labels.get(name, name))
        lines["controllers"] = "; ".join(f"{report}: {', '.join(names)}" for report, names in by_state.items())
    return "\n".join(f"{name:<12}{sanitize_text(text)}" for name, text in lines.items() if text)
