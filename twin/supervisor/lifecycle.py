"""A plan's way from its trigger to the twin or the street."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta

from graphtsc.networks.plan import Plan, UnsafePlanError, check_plan, get_installed_plan, has_adaptive_signals
from graphtsc.networks.roads import Network
from graphtsc.twin.supervisor import messages
from graphtsc.twin.supervisor.controllers import ControllerReconciler
from graphtsc.twin.supervisor.effects import ApplyToTwin, Effect, LogEvent, StartPlanning, StorePlan, UpdatePlan
from graphtsc.twin.supervisor.events import FrameEstimated, PlanChecked
from graphtsc.twin.supervisor.parameters import SETTLED_TICKS, SupervisorParameters
from graphtsc.twin.supervisor.readiness import TwinMonitor
from graphtsc.twin.supervisor.states import (
    Blocker,
    BlockingReason,
    Mode,
    PlanRecord,
    PlanStatus,
    RecoveredState,
    Trigger,
    TriggerCause,
)

OPTIONAL_CAUSES = (TriggerCause.RETRAINING, TriggerCause.FOLLOW_UP, TriggerCause.FORECAST)
"""These give way to an alarm as the logged reason for the next plan."""
EARLY_CAUSES = (TriggerCause.ALARM, TriggerCause.FOLLOW_UP, TriggerCause.FORECAST)
"""These suggest that the running plan is poor, so they may start a search during its hold."""


class PlanLifecycle:
    def __init__(
        self, network: Network, parameters: SupervisorParameters, recovered: RecoveredState, twin: TwinMonitor
    ) -> None:
        self.network, self._parameters, self._twin = network, parameters, twin
        self.controllers = (
            None if parameters.mode is Mode.SHADOW else ControllerReconciler(network.signals, parameters, recovered)
        )
        self.is_held, self.is_database_writable = recovered.is_held, True
        self.last_plan = recovered.last_plan
        self.proposal: PlanRecord | None = None
        self._earliest_start = self._hold_end = self.last_plan and self.last_plan.time + parameters.plan_interval
        self._job = StartPlanning(())
        self._deferred: Trigger | None = None
        """Its search found no gain large enough to end the hold, so it is repeated after the hold."""
        self._twin_plan = get_installed_plan(network)
        self._requested: Trigger | None = Trigger(TriggerCause.WARM_UP)
        self._job_trigger: Trigger | None = None
        self._delays_s: tuple[float, float] | None = None
        """The steered and the installed twin's delay since this run applied `last_plan`."""

    @property
    def running_plan(self) -> Plan:
        return {**self._twin_plan, **(self.controllers.running_plan if self.controllers else {})}

    def get_plan_in_force(self, now: datetime) -> PlanRecord | None:
        """None once the last plan has expired at every controller."""
        return self.last_plan if not self.controllers or self.controllers.get_commanded_signals(now) else None

    def resume_planning(self) -> None:
        self.is_held, self._earliest_start, self._hold_end = False, None, None
        self.request_plan(TriggerCause.RESUMED)

    def request_plan(self, cause: TriggerCause | Trigger) -> None:
        trigger = cause if isinstance(cause, Trigger) else Trigger(cause)
        if trigger.cause in (TriggerCause.ALARM, *OPTIONAL_CAUSES) and self._parameters.trigger != "cusum":
            return
        previous = self._requested
        is_more_urgent = trigger.alarm or (
            previous and previous.cause not in EARLY_CAUSES and trigger.cause in EARLY_CAUSES
        )
        if not previous or (is_more_urgent and previous.cause in OPTIONAL_CAUSES):
            self._requested = trigger

    def get_start_blocker(self, now: datetime) -> BlockingReason | None:
        """Why no plan would be made now."""
        may_start_adaptive = self._parameters.is_adaptive and not has_adaptive_signals(self.running_plan)
        if reason := self._twin.get_blocking_reason(now, ignore_fit=may_start_adaptive):
            return reason
        if self.is_held:
            return BlockingReason(Blocker.HELD)
        if self.proposal:
            return BlockingReason(Blocker.AWAITING_APPROVAL, self.proposal.id)
        if self._job_trigger:
            return BlockingReason(Blocker.PLANNING)
        # Adaptive signals respond to a change themselves, so new steering can wait for the end of the hold.
        is_urgent = self._requested and self._requested.cause in EARLY_CAUSES
        may_end_hold = is_urgent and self._parameters.early_gain < 1 and not has_adaptive_signals(self.running_plan)
        starts = [time for time in (self._earliest_start, None if may_end_hold else self._hold_end) if time]
        if starts and now < max(starts) and self._twin.frame:
            return BlockingReason(Blocker.MINIMUM_INTERVAL, max(starts).astimezone(self._twin.frame.twin_time.tzinfo))
        return self._get_deployment_blocker(now)

    def get_apply_blocker(self, now: datetime, base_plan: Plan) -> BlockingReason | None:
        """Why a plan that was checked against `base_plan` may not be applied now."""
        reason = self._twin.get_blocking_reason(now, ignore_fit=not self._job.is_estimate_usable)
        if reason := reason or self._get_deployment_blocker(now):
            return reason
        return BlockingReason(Blocker.CHECK_OUTDATED) if base_plan != self.running_plan else None

    def _get_deployment_blocker(self, now: datetime) -> BlockingReason | None:
        if self.is_held or not self.is_database_writable:
            return BlockingReason(Blocker.HELD if self.is_held else Blocker.DATABASE_DOWN)
        blocker = self.controllers and self.controllers.get_blocker(now)
        return BlockingReason(blocker) if blocker else None

    def handle_frame(self, frame: FrameEstimated) -> Iterator[Effect]:
        self._twin_plan = frame.plan
        if self.controllers:
            self.controllers.handle_twin_time(frame.twin_time)
        if self._delays_s and self.last_plan:
            steered_s, installed_s = self._delays_s = (
                self._delays_s[0] + frame.steered_delay_s,
                self._delays_s[1] + frame.installed_delay_s,
            )
            if installed_s > 0:
                yield UpdatePlan(self.last_plan.id or 0, {"observed_gain": 1 - steered_s / installed_s})

    def handle_timer(self, now: datetime) -> Iterator[Effect]:
        if self.controllers and self.controllers.needs_new_plan:
            self.controllers.needs_new_plan = False
            self.request_plan(TriggerCause.CONTROLLER)
        if self.proposal and now >= (self.proposal.expires_at or now):
            yield from self.withdraw_proposal(now, PlanStatus.EXPIRED)
            self.request_plan(TriggerCause.EXPIRED_PROPOSAL)
        is_in_hold = bool(self._hold_end and now < self._hold_end)
        if self._deferred and not is_in_hold:
            self.request_plan(self._deferred)
            self._deferred = None
        if self._requested and not self.get_start_blocker(now):
            self._job_trigger = self._requested
            self._requested = Trigger(TriggerCause.PERIOD) if self._parameters.trigger == "periodic" else None
            is_provisional = bool(self._twin.frame and self._twin.frame.tick_count < SETTLED_TICKS)
            self._job = StartPlanning(
                self.controllers.unavailable_signals if self.controllers else (),
                min_gain=self._parameters.early_gain if is_in_hold or is_provisional else 0,
                is_provisional=is_provisional,
                is_estimate_usable=not self._twin.has_poor_fit,
            )
            yield self._job

    def finish_job(self, now: datetime) -> Trigger:
        interval_s = max(self._parameters.retry_interval_s, self._twin.frame.interval_s if self._twin.frame else 0)
        self._earliest_start = now + timedelta(seconds=interval_s)
        trigger, self._job_trigger = self._job_trigger or Trigger(TriggerCause.RETRY), None
        return trigger

    def handle_check(self, result: PlanChecked) -> Iterator[Effect]:
        parameters, now, trigger = self._parameters, result.time, self.finish_job(result.time)
        status, reason = PlanStatus.APPLIED if result.is_accepted else PlanStatus.REJECTED, result.reason
        outdated = BlockingReason(Blocker.CHECK_OUTDATED) if result.is_outdated else None
        if result.is_accepted and (blocker := outdated or self.get_apply_blocker(now, result.base_plan)):
            status, reason = PlanStatus.REJECTED, f"{messages.describe_blocker(blocker)}: {reason}"
            self.request_plan(trigger)
        if violation := self.find_violation(result.plan):
            status, reason = PlanStatus.REJECTED, violation
        is_large_change = status is PlanStatus.APPLIED and result.gain > parameters.follow_up_gain
        if is_large_change or self._job.is_provisional or not self._job.is_estimate_usable:
            self.request_plan(TriggerCause.FOLLOW_UP)
        self._deferred = trigger if status is PlanStatus.REJECTED and self._job.min_gain else None
        record = PlanRecord(
            now, result.plan, result.base_plan, trigger, status, reason, measurements=result.measurements
        )
        if status is PlanStatus.APPLIED and parameters.mode is Mode.APPROVE:
            record = replace(record, status=PlanStatus.PROPOSED, expires_at=now + parameters.proposal_lifetime)
        yield StorePlan(record)

    def find_violation(self, plan: Plan) -> str:
        """The timing rule that `plan` breaks, if any."""
        try:
            check_plan(self.network, plan)
        except UnsafePlanError as error:
            return str(error)
        return ""

    def handle_stored_plan(self, record: PlanRecord) -> Iterator[Effect]:
        """This is the only way to the twin and the street, so a plan is always in the log first."""
        if record.id is None:
            if record.status is not PlanStatus.REJECTED and not record.is_rollback:
                self.proposal = None
                self.request_plan(record.trigger)
            return
        yield LogEvent(record.time, "plan", messages.describe_plan(record))
        if record.status is PlanStatus.PROPOSED:
            self.proposal = record
        elif record.status is not PlanStatus.REJECTED:
            self.last_plan, self.proposal, self._delays_s = record, None, (0, 0)
            self._start_hold(record)
            if self.controllers:
                yield from self.controllers.deploy_plan(record)
            else:
                self._twin_plan = record.plan
                yield ApplyToTwin(record.id, record.plan)

    def _start_hold(self, record: PlanRecord) -> None:
        """A provisional plan is held only for the first part of the hold, and a rollback for all of it."""
        interval = self._parameters.plan_interval
        early = record.time + interval * (1 if record.is_rollback else self._parameters.early_share)
        self._earliest_start = max(self._earliest_start or early, early)
        self._hold_end = early if self._job.is_provisional else record.time + interval

    def release_pending_plan(self, now: datetime) -> Iterator[Effect]:
        """Call while the broker is connected."""
        if self.last_plan and self.last_plan.status is PlanStatus.PENDING:
            self.last_plan = replace(self.last_plan, status=PlanStatus.APPLIED)
            yield UpdatePlan(self.last_plan.id or 0, {"status": PlanStatus.APPLIED, "applied_at": now})

    def withdraw_proposal(self, now: datetime, status: PlanStatus, who: str | None = None) -> Iterator[Effect]:
        if proposal := self.proposal:
            self.proposal = None
            yield UpdatePlan(proposal.id or 0, {"status": status, "decided_by": who})
            yield LogEvent(now, "plan", messages.PLAN_STATUS.format(proposal.id, status))
