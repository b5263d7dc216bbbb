"""The conditions that an operator must see: the console's banners, and the first lines of `status`."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Literal

from graphtsc.adapters.exporters.tables import format_value
from graphtsc.adapters.sql.commands import COMMANDING_MODES, LIVE_MODES
from graphtsc.adapters.sql.history import Record

HEARTBEAT_WARNING = timedelta(seconds=7)
"""The daemon reports every 2 s. After this long, its last report of the feed and the broker is not trusted."""
FIRST_READING_TIMEOUT = timedelta(seconds=105)
MAX_LISTED_NAMES = 6


def list_alerts(status: Record, names: Mapping[str, str], now: datetime) -> list[Record]:
    """`status` is that of `summarize_status`. Each alert has a `kind`, a `level` and a `text`."""
    alerts = list(_list_connection_alerts(status, now)) if status["mode"] in LIVE_MODES else []
    if holds := status["holds"]:
        alerts.append(_make_alert("hold", "warning", f"Held by {'; then by '.join(map(_describe_hold, holds))}."))
    if not status["running"]:
        return alerts
    if unconfirmed := status["unconfirmed"]:
        confirmed, is_plural = status["confirmed"], len(unconfirmed) > 1
        text = f"Plan {status['plan']}: {len(confirmed)} of {len(confirmed) + len(unconfirmed)} confirmed"
        text += f" ({_join_names([names.get(signal, signal) for signal in confirmed])})" if confirmed else ""
        missing = _join_names([f"{names.get(signal, signal)} [{reason}]" for signal, reason in unconfirmed.items()])
        alerts.append(
            _make_alert(
                "unconfirmed", "warning", f"{text}. Not confirmed{f' ({len(unconfirmed)})' * is_plural}: {missing}."
            )
        )
    if proposal := status["proposal"]:
        text = f"Plan {proposal['id']} waits for approval until {format_value(proposal['expires_at'])}."
        alerts.append(_make_alert("proposal", "info", f"{text} Simulated: {proposal['reason']}."))
    return alerts


def _list_connection_alerts(status: Record, now: datetime) -> Iterator[Record]:
    consequence = " Commands are not renewed, so controllers return to their installed timings when theirs expire."
    consequence *= status["mode"] in COMMANDING_MODES
    if status["ended_at"]:
        yield _make_alert(
            "daemon",
            "danger",
            f"Run {status['run']} of the daemon ended at {format_value(status['ended_at'])}.{consequence}",
        )
        return
    if now - status["seen_at"] > HEARTBEAT_WARNING:
        text = f"No heartbeat from the daemon since {format_value(status['seen_at'])}"
        text += ", so the state of the feed and the broker is unknown."
        yield _make_alert("daemon", "danger", text + ("" if status["running"] else consequence))
        return
    if not status.get("broker_connected", True):
        yield _make_alert("broker", "danger", "The broker is unreachable: no readings arrive, and no command is sent.")
    if status.get("feed_stopped") and status["last_reading_at"]:
        yield _make_alert(
            "feed",
            "danger",
            f"The detector feed has stopped: no readings since {format_value(status['last_reading_at'])}.",
        )
    elif (
        not status["last_reading_at"]
        and now - status["started_at"] > FIRST_READING_TIMEOUT
        and "feed_stopped" in status
    ):
        yield _make_alert(
            "feed",
            "danger",
            f"No readings have arrived since the daemon started at {format_value(status['started_at'])}.",
        )


def _make_alert(kind: str, level: Literal["danger", "warning", "info"], text: str) -> Record:
    return {"kind": kind, "level": level, "text": text}


def _describe_hold(command: Record) -> str:
    action = "" if command["action"] == "hold" else ", with a rollback"
    return f"{command['who']} since {format_value(command['time'])}{action}: {command['why'] or 'no reason given'}"


def _join_names(names: Sequence[str]) -> str:
    omitted_count = len(names) - MAX_LISTED_NAMES
    return ", ".join(names[:MAX_LISTED_NAMES]) + (f" and {omitted_count} more" if omitted_count > 0 else "")
