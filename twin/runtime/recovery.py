"""What the log holds for the supervisor: the state of earlier runs, and operators' commands."""

from contextlib import suppress
from datetime import datetime

from graphtsc.adapters.sql import archive, commands, history, recovery, schema
from graphtsc.adapters.sql.database import Database
from graphtsc.networks.plan import Plan, UnsafePlanError, check_timing, get_installed_plan
from graphtsc.networks.roads import Network
from graphtsc.twin.site import Site
from graphtsc.twin.supervisor.events import OperatorCommand
from graphtsc.twin.supervisor.states import Action, PlanRecord, PlanStatus, RecoveredState, Trigger, TriggerCause


def recover_state(database: Database, site: Site, *, on_street: bool) -> RecoveredState:
    name = site.settings.site
    plan_ids = (on_street and recovery.find_last_plan(database, name, only_rollbacks=flag) for flag in (False, True))
    last_plan, last_rollback = (_load_plan(database, site, plan_id) if plan_id else None for plan_id in plan_ids)
    return RecoveredState(
        recovery.is_site_held(database, name), last_plan, last_rollback, archive.get_latest_time(database, name)
    )


def claim_command(database: Database, run_id: int, now: datetime) -> OperatorCommand | None:
    if not (command := commands.claim_command(database, run_id)):
        return None
    target_plan = None
    if command.action == Action.ROLLBACK and command.plan_id is not None:
        with database.begin() as connection:
            is_deployed = connection.scalar(
                commands.select_deployed_plans(run_id).where(schema.plans.c.id == command.plan_id)
            )
        target_plan = history.get_timings(database, command.plan_id) if is_deployed else None
    plan_ids = command.plan_id, command.expected_plan_id
    return OperatorCommand(now, command.id, Action(command.action), command.who, command.why, *plan_ids, target_plan)


def _load_plan(database: Database, site: Site, plan_id: int) -> PlanRecord:
    row = history.get_row(database, schema.plans, plan_id)
    plan, base_plan = (
        _fit_network(site.network, history.get_timings(database, plan_id, before=flag)) for flag in (False, True)
    )
    return PlanRecord(
        row["applied_at"] or row["time"],
        plan,
        base_plan,
        Trigger(TriggerCause(row["trigger"])),
        PlanStatus(row["status"]),
        row["reason"],
        plan_id,
        row["decided_by"],
        confirmations=row["confirmations"] or {},
    )


def _fit_network(network: Network, logged: Plan) -> Plan:
    """The network or its rules may have changed. A timing that they no longer allow becomes the installed one."""
    plan = dict(get_installed_plan(network))
    for name in logged.keys() & plan.keys():
        with suppress(UnsafePlanError):
            check_timing(network.signals[name], logged[name])
            plan[name] = logged[name]
    return plan
