"""What became of a plan: the meaning of its status, and which controllers confirmed it."""

from collections.abc import Sequence

from sqlalchemy import select

from graphtsc.adapters.sql import history
from graphtsc.adapters.sql.database import Database
from graphtsc.adapters.sql.history import Record
from graphtsc.adapters.sql.schema import alarms, plans, runs

STATUS_MEANINGS = {
    "proposed": "It passed the automatic check, and waits for an operator's approval.",
    "applied": "It was sent to the controllers or, in a shadow run or a replay, only to the twin.",
    "pending": "It is sent when the broker is reachable again.",
    "rejected": "It failed the automatic check, and was never offered to an operator.",
    "declined": "It passed the automatic check, but an operator declined it or held the plans.",
    "expired": "It was not approved, or could not be logged, in time.",
    "rolled back": "It was applied, and an operator undid it.",
    "exported": "It was written to a file, and nothing was sent to the street.",
}
SMALL_GAIN_PREFIX = "too small a gain"


def describe_threshold(plan: Record, settings: Record) -> str | None:
    """The gain that a plan needed, if it was rejected without a check because its expected gain was too small."""
    if not plan["reason"].startswith(SMALL_GAIN_PREFIX) or "min_gain" not in settings:
        return None
    text = f"a plan must save at least {settings['min_gain']:.1%} (min_gain)"
    if settings["min_gain"] < settings.get("early_gain", 1) < 1:
        text += f", or {settings['early_gain']:.1%} during the warm-up and soon after another plan (early_gain)"
    return text


def add_sent_counts(database: Database, rows: Sequence[Record]) -> list[Record]:
    """The rows of `plans`, each with `controllers_sent`: the number that `controllers_confirmed` is out of."""
    counts = {}
    if ids := [row["id"] for row in rows if row["controllers_confirmed"] is not None]:
        query = select(plans.c.id, plans.c.confirmations).where(plans.c.id.between(min(ids), max(ids)))
        with database.begin() as connection:
            counts = {plan_id: len(sent) for plan_id, sent in connection.execute(query) if sent is not None}
    return [row | {"controllers_sent": counts.get(row["id"])} for row in rows]


def explain_unconfirmed(database: Database, plan: Record) -> dict[str, str]:
    """For each controller that has not confirmed `plan`: why, from the alarm that names the plan."""
    signals = [signal for signal, is_confirmed in (plan["confirmations"] or {}).items() if not is_confirmed]
    if not signals:
        return {}
    query = select(alarms.c.signal, alarms.c.detail).join(runs).order_by(alarms.c.id)
    query = query.where(alarms.c.kind == "controller", alarms.c.time >= plan["time"])
    rows = history.fetch_records(database, query.where(alarms.c.detail.contains(f" plan {plan['id']}:")))
    details = {row["signal"]: row["detail"].removeprefix("its controller ") for row in rows}
    return {signal: details.get(signal, "no confirmation has arrived") for signal in signals}
