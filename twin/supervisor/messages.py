"""The English for the supervisor's states and decisions."""

from collections.abc import Sequence
from datetime import datetime

from graphtsc.networks.alarms import Alarm
from graphtsc.twin.supervisor.events import JobFailed, OperatorCommand
from graphtsc.twin.supervisor.states import Blocker, BlockingReason, ControllerFault, JobKind, PlanRecord, PlanStatus

MAX_LISTED_NAMES = 5
BLOCKERS = {
    Blocker.NO_READINGS: "no readings have arrived yet",
    Blocker.WARMING_UP: "the twin is warming up",
    Blocker.FEW_DETECTORS: "too few detectors can be used: {:.0%} of the counted lane groups",
    Blocker.POOR_FIT: "the twin fits poorly: GEH is under 5 on {0[0]:.0%} of counts, and {0[1]:.0%} is needed",
    Blocker.NO_TRAFFIC: "demand is below {} veh/h",
    Blocker.TWIN_BEHIND: "the twin is {:.0f} minutes behind the clock",
    Blocker.TWIN_AHEAD: "the twin is {:.0f} minutes ahead of the clock",
    Blocker.COARSE_READINGS: "auto is refused with readings every {:.0f} minutes: use approve",
    Blocker.HELD: "an operator holds the plans",
    Blocker.AWAITING_APPROVAL: "plan {} waits for approval",
    Blocker.PLANNING: "a plan is being made and checked",
    Blocker.MINIMUM_INTERVAL: "the running plan is kept until {:%H:%M}",
    Blocker.DATABASE_DOWN: "the database cannot be written",
    Blocker.BROKER_DOWN: "the broker is unreachable",
    Blocker.NO_CONTROLLER: "no controller is ready for a plan",
    Blocker.DEPLOYING: "controllers are changing to a plan",
    Blocker.CHECK_OUTDATED: "the twin's time or running plan has changed since the check",
}
CONTROLLER_FAULTS = {
    ControllerFault.SILENT: ("is silent", "it gets no new plans, and its running plan will expire"),
    ControllerFault.REFUSED: ("refused plan {}", "it gave no reason"),
    ControllerFault.UNACKNOWLEDGED: ("did not take plan {}", "it has not acknowledged the command"),
    ControllerFault.UNSAFE_TIMING: ("runs a timing that the twin cannot follow", ""),
    ControllerFault.REPORTED: ("reports a fault", ""),
}
JOB_FAILURES = {
    JobKind.TWIN: "a twin's SUMO process failed, and the twins are reset",
    JobKind.PLANNING: "a search failed; the running plan is kept, and the search will be repeated",
    JobKind.RETRAINING: "a retraining failed, and the last good model stays in use",
}
PLAN_OUTCOMES = {PlanStatus.REJECTED: "rejected, the running plan is kept", PlanStatus.PROPOSED: "waits for approval"}

BROKER_LOST = "the connection is lost: no readings arrive and no command is sent until it is restored"
BROKER_RESTORED = "the connection to the broker is restored"
TWIN_GRIDLOCKED = "twin reset: for 10 minutes it was gridlocked, with simulated counts well below the measured counts"
FEED_SILENT = "no readings since {:%H:%M:%S %Z}"
WAITING = "no plan is proposed while {}"
CONTROLLER_RESTORED = "signal {} is back in use"
FAULT_ENDED = "signal {} no longer reports a fault"
DETECTORS_RESTORED = "back in use: {}"
PLAN_STATUS = "plan {} {}"

HELD = "the running plan is held until `resume`"
RESUMED = "the daemon makes plans again"
DECLINED = "plan {} is declined, and the running plan is kept"
NOT_PROPOSED = "plan {} is not waiting for approval"
NOT_APPLIED = "the plan was not applied: {}"
NEVER_APPLIED = "plan {} has never been applied here, so it cannot be restored"
NOT_IN_FORCE = "plan {} is not the plan in force (that is {}), so nothing was changed"
ALREADY_ROLLED_BACK = "plan {0.id} is already a rollback, by {0.decided_by}. To go further, give --to or --installed"
NOTHING_TO_UNDO = "no plan of the daemon is known to be in force, so there is none to undo. Give --to or --installed"
TO_INSTALLED = "back to the installed plans"
TO_PLAN = "back to plan {}"
TO_PREVIOUS = "back to what ran before plan {}"


def describe_blocker(reason: BlockingReason | None) -> str:
    return BLOCKERS[reason.blocker].format(reason.value) if reason else ""


def describe_plan(record: PlanRecord) -> str:
    outcome = PLAN_OUTCOMES.get(record.status, record.status)
    operator = f" for {record.decided_by}" if record.decided_by else ""
    return f"plan {record.id} ({record.trigger.cause}) {outcome}{operator}: {record.reason}"


def describe_deployment(record: PlanRecord, destination: str) -> str:
    """The answer to an approval or a rollback."""
    text = f"plan {record.id} is sent to the {destination}"
    if record.status is PlanStatus.PENDING:
        text = f"plan {record.id} is pending, since the broker is unreachable; it is sent when that returns"
    return f"{text}: {record.reason}. It is held until `resume`" if record.is_rollback else text


def describe_command(command: OperatorCommand, result: str) -> str:
    return f"{command.who}: {command.action} ({command.why or 'no reason given'}): {result}"


def describe_controller(
    fault: ControllerFault | None,
    plan_id: int | None,
    *,
    has_reported: bool = True,
    is_autonomous: bool = False,
    fallback_policy: str | None = None,
) -> str:
    """`plan_id` is the plan that the fault concerns, or else the running one."""
    if fault:
        return CONTROLLER_FAULTS[fault][0].format(plan_id)
    if plan_id is not None:
        return f"plan {plan_id}, but {fallback_policy} instead of adaptive" if fallback_policy else f"plan {plan_id}"
    return "not heard yet" if not has_reported else "adaptive, with no command" if is_autonomous else "installed"


def append_report_details(status: str, fault: str, pattern_number: int | None) -> str:
    details = [f"fault: {fault}"] if fault else []
    details += [] if pattern_number is None else [f"pattern {pattern_number}"]
    return f"{status} ({', '.join(details)})" if details else status


def join_names(names: Sequence[str]) -> str:
    omitted_count = len(names) - MAX_LISTED_NAMES
    return ", ".join(names[:MAX_LISTED_NAMES]) + (f" and {omitted_count} more" if omitted_count > 0 else "")


def make_controller_alarm(signal: str, fault: ControllerFault, plan_id: int | None, detail: str) -> Alarm:
    text = f"its controller {describe_controller(fault, plan_id)}: {detail or CONTROLLER_FAULTS[fault][1]}"
    return Alarm("controller", f"signal {signal}", text, signal)


def make_detector_alarm(fault: str, names: Sequence[str]) -> Alarm:
    location = f"detector{'s' * (len(names) > 1)} {join_names(names)}"
    if fault == "lane blocked":
        return Alarm("blockage", location, "the lane's traffic has moved to the adjacent lanes; the twin closes it")
    return Alarm("detector", location, f"{fault}; its counts are estimated from the adjacent detectors")


def make_job_alarm(failure: JobFailed) -> Alarm:
    return Alarm("worker", "daemon", f"{JOB_FAILURES[failure.kind]}: {failure.cause}")


def make_gap_alarm(begin: datetime, end: datetime) -> Alarm:
    detail = (
        f"readings from {begin:%Y-%m-%d %H:%M} to {end:%Y-%m-%d %H:%M %Z} are missing. If the detectors sent them, the "
        "broker dropped them: Mosquitto needs `max_queued_messages 0` and `persistence true`"
    )
    return Alarm("feed", "all detectors", detail)
