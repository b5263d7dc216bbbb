"""Operator commands, passed to a running daemon through the `commands` table."""

import time
from datetime import UTC, datetime, timedelta
from typing import Literal, NamedTuple

from sqlalchemy import ColumnElement, Select, select

from graphtsc.adapters.sql.database import Database
from graphtsc.adapters.sql.log import to_storable
from graphtsc.adapters.sql.schema import commands, plans, runs
from graphtsc.networks.errors import InputError, TwinError

Action = Literal["approve", "reject", "rollback", "revert", "hold", "resume"]
HEARTBEAT_TIMEOUT = timedelta(seconds=30)
"""A daemon that has not updated `runs.seen_at` for this long is considered dead."""
RESPONSE_TIMEOUT_S, MAX_TEXT_LENGTH = 15, 2000
COMMANDING_MODES = "approve", "auto"
LIVE_MODES = "shadow", *COMMANDING_MODES
OFFLINE_MODES = "optimize", "evaluate", "measure"


class OperatorCommand(NamedTuple):
    id: int
    action: str
    plan_id: int | None
    expected_plan_id: int | None
    who: str
    why: str


def is_running() -> ColumnElement[bool]:
    return runs.c.ended_at.is_(None) & (runs.c.seen_at > datetime.now(UTC) - HEARTBEAT_TIMEOUT)


def submit_command(
    database: Database,
    site: str | None,
    action: Action,
    plan_id: int | None,
    who: str,
    why: str,
    expected_plan_id: int | None = None,
) -> str:
    """Store a command and wait for its result. On timeout it is cancelled, so that it cannot take effect later.

    `expected_plan_id` is the plan that a rollback ends. A rollback with no target defaults to the latest applied plan.
    """
    if not who.strip() or len(who) + len(why) > MAX_TEXT_LENGTH:
        raise InputError(f"a command needs a name, and name plus reason may have at most {MAX_TEXT_LENGTH} characters")
    query = select(runs.c.id, runs.c.site, runs.c.mode).where(is_running(), runs.c.mode.not_in(OFFLINE_MODES))
    with database.begin() as connection:
        alive = [run for run in connection.execute(query.order_by(runs.c.id)) if site in (None, run.site)]
        alive = [run for run in alive if run.mode != "replay"] or alive
        if not alive:
            raise TwinError(f"no daemon is running on {database.name}" + (f" for the site {site!r}" if site else ""))
        if len({run.site for run in alive}) > 1:
            raise InputError(f"several sites are running ({', '.join(run.site for run in alive)}): choose with --site")
        if plan_id is not None and not connection.scalar(select(plans.c.id).where(plans.c.id == plan_id)):
            raise InputError(f"{database.name}: has no plan {plan_id}")
        if action == "rollback" and plan_id is None and expected_plan_id is None:
            expected_plan_id = connection.scalar(select_deployed_plans(alive[-1].id).limit(1))
        values = to_storable({"run_id": alive[-1].id, "action": action, "plan_id": plan_id, "who": who, "why": why})
        values["expected_plan_id"] = expected_plan_id
        insert = commands.insert().values(time=datetime.now(UTC), **values).returning(commands.c.id)
        is_this_command = commands.c.id == connection.scalar(insert)
    deadline_s = time.monotonic() + RESPONSE_TIMEOUT_S
    result_query = select(commands.c.accepted, commands.c.result).where(is_this_command)
    while True:
        time.sleep(0.05)
        with database.begin() as connection:
            if timed_out := time.monotonic() > deadline_s:
                cancellation = {"accepted": False, "result": "the daemon did not answer, so the command was cancelled"}
                connection.execute(commands.update().where(is_this_command, commands.c.result.is_(None)), cancellation)
            accepted, result = connection.execute(result_query).one()
        if accepted:
            return str(result)
        if accepted is not None or timed_out:
            raise TwinError(result)


def claim_command(database: Database, run_id: int) -> OperatorCommand | None:
    pending = commands.c.result.is_(None)
    with database.begin() as connection:
        query = select(*commands.c[OperatorCommand._fields]).where(commands.c.run_id == run_id, pending)
        row = connection.execute(query.order_by(commands.c.id).limit(1)).first()
        claim = {"result": "the daemon claimed the command but has reported no result: see `status`"}
        if row and connection.execute(commands.update().where(commands.c.id == row.id, pending), claim).rowcount:
            return OperatorCommand(*row)
    return None


def match_related_runs(site: str) -> ColumnElement[bool]:
    """Match the runs that command the controllers of `site`."""
    return (runs.c.site == site) & runs.c.mode.in_(COMMANDING_MODES)


def was_deployed() -> ColumnElement[bool]:
    return plans.c.applied_at.is_not(None) | (plans.c.status == "pending")


def select_deployed_plans(run_id: int) -> Select[int]:
    """Select the ids of the plans deployed by `run_id` or, if it commands controllers, by its site. Latest first."""
    current = runs.alias()
    site = select(current.c.site).where(current.c.id == run_id, current.c.mode.in_(COMMANDING_MODES))
    query = select(plans.c.id).join(runs).where(was_deployed()).order_by(plans.c.id.desc())
    return query.where((runs.c.id == run_id) | (runs.c.site.in_(site) & runs.c.mode.in_(COMMANDING_MODES)))
