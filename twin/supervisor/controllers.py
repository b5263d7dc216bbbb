"""The desired command of each signal, and its reconciliation with the controller's reports.

Sending, resending, renewing and rolling back are one mechanism: the desired command is published, and no other.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import NamedTuple

from graphtsc.networks.plan import Plan, UnsafePlanError, check_timing
from graphtsc.networks.signal import Adaptation, Signal, Timing
from graphtsc.twin.supervisor import messages
from graphtsc.twin.supervisor.effects import Effect, FollowController, LogEvent, PublishCommand, RaiseAlarm, UpdatePlan
from graphtsc.twin.supervisor.events import ControllerReported
from graphtsc.twin.supervisor.parameters import SupervisorParameters
from graphtsc.twin.supervisor.states import (
    Blocker,
    ControllerFault,
    PlanRecord,
    RecoveredState,
    SignalCommand,
    TransitionCause,
)


class ControllerHealth(NamedTuple):
    status: str
    is_faulty: bool
    """Whether it has a fault, has never reported, or has fallen back from adaptive control."""
    fallback_policy: str | None


@dataclass
class _Controller:
    signal: Signal
    desired: SignalCommand | None = None
    """None needs no command: the installed plan runs, or returns when the running command expires."""
    running: SignalCommand | None = None
    is_logged: bool = False
    last_report: ControllerReported | None = None
    sent_time: datetime | None = None
    fault: ControllerFault | None = None
    fault_plan_id: int | None = None
    refused_plan_id: int | None = None
    excluded_until: datetime | None = None
    is_autonomous: bool = False
    """Whether it runs adaptive control when it has no command, as a field agent does."""

    @property
    def is_pending(self) -> bool:
        return self.desired is not None and self.desired != self.running

    @property
    def reported_fault(self) -> str:
        return self.last_report.fault if self.last_report else ""

    @property
    def has_fault(self) -> bool:
        return bool(self.fault or self.reported_fault)

    @property
    def timing(self) -> Timing:
        return self.running.timing if self.running else self.default_timing

    @property
    def default_timing(self) -> Timing:
        return replace(self.signal.installed, adaptation=Adaptation() if self.is_autonomous else None)

    @property
    def fallback_policy(self) -> str | None:
        """What it reports instead of the adaptive control that it was commanded to run."""
        policy = self.last_report.policy if self.last_report and self.timing.adaptation else None
        return None if policy == "adaptive" else policy

    def describe_status(self) -> str:
        status = messages.describe_controller(
            self.fault,
            self.fault_plan_id if self.fault else self.running.plan_id if self.running else None,
            has_reported=self.last_report is not None,
            is_autonomous=self.is_autonomous,
            fallback_policy=self.fallback_policy,
        )
        report = self.last_report if self.fault is not ControllerFault.SILENT else None
        return messages.append_report_details(status, report.fault, report.pattern_number) if report else status


class ControllerReconciler:
    def __init__(
        self, signals: Mapping[str, Signal], parameters: SupervisorParameters, recovered: RecoveredState
    ) -> None:
        self._parameters = parameters
        self._controllers = {name: _Controller(signal) for name, signal in signals.items() if not signal.locked}
        self._last_plan, self._last_rollback = recovered.last_plan, recovered.last_rollback
        self._confirmations = dict(self._last_plan.confirmations if self._last_plan else {})
        self._unfollowed_times: list[datetime] = []
        self._listening_since: datetime | None = None
        self.is_connected = True
        self.needs_new_plan = False
        """Set when a signal is left out of step with its neighbours."""

    @property
    def running_plan(self) -> Plan:
        return {name: controller.timing for name, controller in self._controllers.items()}

    @property
    def default_plan(self) -> Plan:
        """What the controllers run without a command."""
        return {name: controller.default_timing for name, controller in self._controllers.items()}

    @property
    def unavailable_signals(self) -> list[str]:
        return [name for name, each in self._controllers.items() if each.has_fault or not each.last_report]

    def get_commanded_signals(self, now: datetime) -> list[str]:
        """Those that run an unexpired command of the daemon, or are being sent one."""
        return [name for name, each in self._controllers.items() if each.desired and now < each.desired.expires]

    def get_blocker(self, now: datetime) -> Blocker | None:
        if not self.is_connected:
            return Blocker.BROKER_DOWN
        if len(self.unavailable_signals) == len(self._controllers):
            return Blocker.NO_CONTROLLER
        # A new plan would keep an unavailable signal's timing, which must not be one that was rolled back.
        is_deploying = any(
            (each.is_pending and not each.has_fault)
            or (each.running and now < each.running.expires and self._is_revoked(each))
            for each in self._controllers.values()
        )
        return Blocker.DEPLOYING if is_deploying or self._unfollowed_times else None

    def get_status(self) -> dict[str, str]:
        return {name: controller.describe_status() for name, controller in self._controllers.items()}

    def get_health(self) -> dict[str, ControllerHealth]:
        unavailable = set(self.unavailable_signals)
        return {
            name: ControllerHealth(
                each.describe_status(), name in unavailable or bool(each.fallback_policy), each.fallback_policy
            )
            for name, each in self._controllers.items()
        }

    def handle_twin_time(self, twin_time: datetime) -> None:
        self._unfollowed_times = [time for time in self._unfollowed_times if time >= twin_time]

    def deploy_plan(self, record: PlanRecord) -> Iterator[Effect]:
        """A rollback goes to every controller, since it revokes all earlier commands."""
        self._last_plan, self._confirmations = record, {}
        self._last_rollback = record if record.is_rollback else self._last_rollback
        for name, controller in self._controllers.items():
            if record.is_rollback or record.plan[name] != controller.timing:
                controller.desired = self._make_command(record, record.plan[name], record.time)
                controller.sent_time, self._confirmations[name] = None, False
        yield self._store_confirmations(record)

    def handle_report(self, report: ControllerReported) -> Iterator[Effect]:
        if not (controller := self._controllers.get(name := report.signal)):
            return
        now, previous, running = report.time, controller.last_report, report.running
        if previous and report.report_time < previous.report_time <= now + self._parameters.report_timeout:
            return
        yield from self._follow_reported_fault(controller, report)
        controller.last_report = report
        try:
            check_timing(controller.signal, running.timing if running else controller.signal.installed)
        except UnsafePlanError as error:
            yield from self._set_fault(controller, now, ControllerFault.UNSAFE_TIMING, None, str(error))
            controller.is_logged, controller.desired = False, controller.desired if controller.is_pending else None
            return
        pending = controller.desired if controller.is_pending else None
        controller.is_logged = report.is_logged or (running is not None and running == controller.desired)
        previous_timing = controller.timing
        if not running and not controller.running:  # The report of an expiry may still name that command's policy.
            controller.is_autonomous = report.policy == "adaptive"
        if running == controller.running and controller.timing != previous_timing:
            yield self._follow_command(controller, running, min(report.report_time, now), TransitionCause.REPORTED)
        elif running != controller.running:
            unrequested = TransitionCause.REPORTED if running else TransitionCause.EXPIRED
            cause = TransitionCause.PLAN if pending and running == pending else unrequested
            yield self._follow_command(controller, running, min(report.since, now), cause)
        controller.running = running
        if (record := self._last_plan) and running and self._confirmations.get(name) is False:
            self._confirmations[name] = running.plan_id == record.id and running.timing == record.plan[name]
            if self._confirmations[name]:
                yield self._store_confirmations(record)
        if pending and pending != running and report.refused_plan_id == pending.plan_id:
            controller.refused_plan_id = pending.plan_id
            if not report.fault:  # A reported fault excludes the signal for as long as it lasts.
                controller.excluded_until = now + self._parameters.exclusion_period
            yield from self._set_fault(controller, now, ControllerFault.REFUSED, pending.plan_id, report.refusal_reason)
            pending = None
        if not pending or pending == running:
            controller.desired = self._choose_command(controller, now)
        if controller.fault and now >= (controller.excluded_until or now):
            controller.fault = None
            yield LogEvent(now, "controller", messages.CONTROLLER_RESTORED.format(name))

    def suspend_timeouts(self, now: datetime) -> None:
        """While the database is down, reports wait at the broker behind the readings."""
        self._listening_since = now

    def reconcile_commands(self, now: datetime, *, may_renew: bool) -> Iterator[Effect]:
        parameters = self._parameters
        self._listening_since = since = self._listening_since or now
        for name, controller in self._controllers.items():
            report, running = controller.last_report, controller.running
            if is_silent := now - max(report.time if report else since, since) > parameters.report_timeout:
                yield from self._set_fault(controller, now, ControllerFault.SILENT)
                was_autonomous, controller.is_autonomous = controller.is_autonomous, False
                if was_autonomous and not running:
                    yield self._follow_command(controller, None, now, TransitionCause.PRESUMED_EXPIRED)
                if running and now >= running.expires:
                    yield self._follow_command(controller, None, running.expires, TransitionCause.PRESUMED_EXPIRED)
                    controller.desired = self._choose_command(controller, now)
            desired = controller.desired
            if desired and controller.is_pending and now - desired.start > parameters.acknowledgement_timeout:
                is_reachable = self.is_connected and not is_silent and not controller.reported_fault
                if is_reachable and controller.refused_plan_id != desired.plan_id:
                    controller.excluded_until = now + parameters.exclusion_period
                    yield from self._set_fault(controller, now, ControllerFault.UNACKNOWLEDGED, desired.plan_id)
                desired = controller.desired = self._choose_command(controller, now)
            if not desired or not self.is_connected:
                continue
            interval = parameters.resend_interval if controller.is_pending else parameters.renewal_interval
            is_due = not controller.sent_time or now - controller.sent_time >= interval
            if is_due and (controller.is_pending or (may_renew and not is_silent and now < desired.expires)):
                controller.sent_time = now
                yield PublishCommand(name, replace(desired, expires=now + parameters.command_lifetime))

    def _choose_command(self, controller: _Controller, now: datetime) -> SignalCommand | None:
        """The desired command of a controller that has none outstanding.

        A rollback is repeated for one command lifetime, by when the plan that it ends has expired anyway.
        """
        name, rollback = controller.signal.id, self._last_rollback
        if (
            rollback
            and self._last_plan
            and rollback.id == self._last_plan.id != controller.refused_plan_id
            and not self._confirmations.setdefault(name, False)
            and now - rollback.time < self._parameters.command_lifetime
        ):
            return self._make_command(rollback, rollback.plan[name], now)
        if rollback and self._is_revoked(controller):
            return self._make_command(rollback, controller.signal.installed, now)
        return controller.running if controller.is_logged else None

    def _is_revoked(self, controller: _Controller) -> bool:
        rollback, running = self._last_rollback, controller.running
        return bool(rollback and running and controller.is_logged and running.plan_id < (rollback.id or 0))

    def _make_command(self, record: PlanRecord, timing: Timing, now: datetime) -> SignalCommand:
        assert record.id is not None, "a plan is stored before it is sent"
        parameters = self._parameters
        start, expires = now.replace(microsecond=0), now + parameters.command_lifetime
        return SignalCommand(record.id, timing, parameters.transition, start, expires)

    def _store_confirmations(self, record: PlanRecord) -> Effect:
        confirmations = dict(self._confirmations)
        columns = {"confirmations": confirmations, "controllers_confirmed": sum(confirmations.values())}
        return UpdatePlan(record.id or 0, columns)

    def _follow_command(
        self, controller: _Controller, command: SignalCommand | None, since: datetime, cause: TransitionCause
    ) -> Effect:
        """The mirror follows what a controller reports, not what it was sent."""
        controller.running = command
        self._unfollowed_times.append(since)
        self.needs_new_plan |= cause is not TransitionCause.PLAN
        method = command.method if command else self._parameters.transition
        plan_id = command.plan_id if command and controller.is_logged else None
        return FollowController(controller.signal.id, controller.timing, since, method, plan_id, cause)

    def _follow_reported_fault(self, controller: _Controller, report: ControllerReported) -> Iterator[Effect]:
        if report.fault == controller.reported_fault:
            return
        name, self.needs_new_plan = report.signal, True
        if report.fault:
            alarm = messages.make_controller_alarm(name, ControllerFault.REPORTED, None, report.fault)
            yield RaiseAlarm(report.time, alarm)
        else:
            yield LogEvent(report.time, "controller", messages.FAULT_ENDED.format(name))

    def _set_fault(
        self,
        controller: _Controller,
        now: datetime,
        fault: ControllerFault,
        plan_id: int | None = None,
        detail: str = "",
    ) -> Iterator[Effect]:
        if (controller.fault, controller.fault_plan_id) != (fault, plan_id):
            controller.fault, controller.fault_plan_id, self.needs_new_plan = fault, plan_id, True
            yield RaiseAlarm(now, messages.make_controller_alarm(controller.signal.id, fault, plan_id, detail))
