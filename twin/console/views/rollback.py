"""What a rollback restores."""

from collections import Counter

from sqlalchemy import select

from graphtsc.adapters.sql import history
from graphtsc.adapters.sql.commands import select_deployed_plans
from graphtsc.adapters.sql.database import Database
from graphtsc.adapters.sql.history import Record
from graphtsc.adapters.sql.schema import commands, plans
from graphtsc.networks.plan import Plan, get_installed_plan
from graphtsc.twin.console.views.plans import compare_timings

MAX_EARLIER_PLANS = 5


def describe_rollback(database: Database, plan_id: int) -> Record:
    """The `action` that undoes a plan, what it `restores`, and the signals that it changes.

    A rollback cannot itself be rolled back, so the action for one is to revert to the installed timings.
    """
    plan = history.get_row(database, plans, plan_id)
    network, is_rollback = history.get_network(database, plan["run_id"]), plan["trigger"] == "rollback"
    installed, running = get_installed_plan(network), history.get_timings(database, plan_id)
    target = installed if is_rollback else history.get_timings(database, plan_id, before=True)
    with database.begin() as connection:
        query = select_deployed_plans(plan["run_id"]).where(plans.c.id < plan_id).limit(MAX_EARLIER_PLANS)
        earlier_ids = connection.scalars(query).all()
    sources = {"the installed timings": installed}
    sources |= {f"the timings of plan {each}": history.get_timings(database, each) for each in earlier_ids}
    return {
        "plan_id": plan_id,
        "action": "revert" if is_rollback else "rollback",
        "unconfirmed": [name for name, is_confirmed in (plan["confirmations"] or {}).items() if not is_confirmed],
        "restores": _name_timings(target, sources),
        "signals": [signal for signal in compare_timings(network, running, target) if signal["changed"]],
    }


def describe_last_rollback(database: Database) -> Record | None:
    """Of the latest accepted rollback that named no plan to restore."""
    query = select(commands.c.expected_plan_id).where(commands.c.action == "rollback", commands.c.accepted)
    with database.begin() as connection:
        plan_id = connection.scalar(query.where(commands.c.plan_id.is_(None)).order_by(commands.c.id.desc()).limit(1))
    return describe_rollback(database, plan_id) if plan_id else None


def _name_timings(target: Plan, sources: dict[str, Plan]) -> str:
    """The first of `sources` that equals `target`, or else the first that matches at each signal."""
    if name := next((name for name, plan in sources.items() if plan == target), None):
        return name
    counts = Counter(
        next((name for name, plan in sources.items() if plan.get(signal) == timing), "other earlier timings")
        for signal, timing in target.items()
    )
    return " and ".join(f"{name} at {count} of {len(target)} signals" for name, count in counts.most_common())
