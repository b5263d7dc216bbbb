"""Operators' commands: approve, reject, hold, resume and roll back."""

from collections.abc import Iterator
from dataclasses import replace

from graphtsc.networks.plan import Plan, get_installed_plan
from graphtsc.twin.supervisor import messages
from graphtsc.twin.supervisor.effects import AnswerCommand, Effect, StorePlan, UpdatePlan
from graphtsc.twin.supervisor.events import OperatorCommand
from graphtsc.twin.supervisor.lifecycle import PlanLifecycle
from graphtsc.twin.supervisor.states import Action, Blocker, PlanRecord, PlanStatus, Trigger, TriggerCause


class _RefusalError(Exception):
    """A command is refused, and nothing has changed."""


def handle_command(plans: PlanLifecycle, command: OperatorCommand) -> Iterator[Effect]:
    try:
        match command.action:
            case Action.APPROVE | Action.REJECT:
                yield from _decide_proposal(plans, command)
            case Action.HOLD:
                yield from _hold_plans(plans, command)
                yield AnswerCommand(command, True, messages.HELD)
            case Action.RESUME:
                plans.resume_planning()
                yield AnswerCommand(command, True, messages.RESUMED)
            case Action.ROLLBACK | Action.REVERT:
                yield StorePlan(_make_rollback(plans, command), command)
    except _RefusalError as refusal:
        yield AnswerCommand(command, False, str(refusal))


def finish_command(plans: PlanLifecycle, command: OperatorCommand, record: PlanRecord) -> Iterator[Effect]:
    """Continue an approval or a rollback whose plan the runtime has tried to store."""
    if record.id is None:
        yield from plans.handle_stored_plan(record)
        yield AnswerCommand(command, False, messages.NOT_APPLIED.format(messages.BLOCKERS[Blocker.DATABASE_DOWN]))
        return
    if record.is_rollback:
        yield from _hold_plans(plans, command)
        if (ended := plans.last_plan) and (plans.get_plan_in_force(command.time) or ended.status is PlanStatus.PENDING):
            yield UpdatePlan(ended.id or 0, {"status": PlanStatus.ROLLED_BACK})
    yield from plans.handle_stored_plan(record)
    yield AnswerCommand(command, True, messages.describe_deployment(record, "street" if plans.controllers else "twin"))


def _hold_plans(plans: PlanLifecycle, command: OperatorCommand) -> Iterator[Effect]:
    plans.is_held = True
    yield from plans.withdraw_proposal(command.time, PlanStatus.DECLINED, command.who)


def _decide_proposal(plans: PlanLifecycle, command: OperatorCommand) -> Iterator[Effect]:
    now, proposal = command.time, plans.proposal
    if not proposal or proposal.id != command.plan_id or now >= (proposal.expires_at or now):
        raise _RefusalError(messages.NOT_PROPOSED.format(command.plan_id))
    if command.action is Action.REJECT:
        yield from plans.withdraw_proposal(now, PlanStatus.DECLINED, command.who)
        yield AnswerCommand(command, True, messages.DECLINED.format(proposal.id))
    elif reason := plans.get_apply_blocker(now, proposal.base_plan):
        raise _RefusalError(messages.NOT_APPLIED.format(messages.describe_blocker(reason)))
    else:
        yield StorePlan(replace(proposal, time=now, status=PlanStatus.APPLIED, decided_by=command.who), command)


def _make_rollback(plans: PlanLifecycle, command: OperatorCommand) -> PlanRecord:
    """The twin's fit never blocks a rollback. Without the broker it is pending, and ends the renewals at once."""
    plan, description = _choose_target(plans, command)
    if violation := plans.find_violation(plan):
        raise _RefusalError(violation)
    status = PlanStatus.PENDING if plans.controllers and not plans.controllers.is_connected else PlanStatus.APPLIED
    reason, trigger = f"{description}: {command.why}" if command.why else description, Trigger(TriggerCause.ROLLBACK)
    return PlanRecord(command.time, plan, plans.running_plan, trigger, status, reason, decided_by=command.who)


def _choose_target(plans: PlanLifecycle, command: OperatorCommand) -> tuple[Plan, str]:
    last, installed = plans.last_plan, get_installed_plan(plans.network)
    if command.expected_plan_id not in (None, last and last.id):
        raise _RefusalError(
            messages.NOT_IN_FORCE.format(command.expected_plan_id, f"plan {last.id}" if last else "none")
        )
    if command.action is Action.REVERT:
        return installed, messages.TO_INSTALLED
    if command.plan_id is not None:
        if command.target_plan is None:
            raise _RefusalError(messages.NEVER_APPLIED.format(command.plan_id))
        return command.target_plan, messages.TO_PLAN.format(command.plan_id)
    if not last or not plans.get_plan_in_force(command.time):
        raise _RefusalError(messages.NOTHING_TO_UNDO)
    if last.is_rollback:
        raise _RefusalError(messages.ALREADY_ROLLED_BACK.format(last))
    # A signal whose command has expired stays on its installed plan, or under its field agent's own control.
    signals = plans.controllers.get_commanded_signals(command.time) if plans.controllers else installed
    plan = {**installed, **(plans.controllers.default_plan if plans.controllers else {})}
    return plan | {name: last.base_plan[name] for name in signals}, messages.TO_PREVIOUS.format(last.id)
