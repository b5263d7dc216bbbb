"""The supervisor: it routes each event to the part that decides on it."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from apscheduler.triggers.interval import IntervalTrigger

from graphtsc.networks.alarms import Alarm
from graphtsc.networks.roads import Network
from graphtsc.twin.supervisor import events, messages, operators
from graphtsc.twin.supervisor.controllers import ControllerHealth
from graphtsc.twin.supervisor.effects import Effect, LogEvent, RaiseAlarm, StartRetraining, StoreRetraining
from graphtsc.twin.supervisor.lifecycle import PlanLifecycle
from graphtsc.twin.supervisor.parameters import SupervisorParameters
from graphtsc.twin.supervisor.readiness import TICK, FeedMonitor, TwinMonitor
from graphtsc.twin.supervisor.states import JobKind, PlanStatus, RecoveredState, Trigger, TriggerCause


class Supervisor:
    def __init__(self, network: Network, parameters: SupervisorParameters, recovered: RecoveredState) -> None:
        self._parameters = parameters
        self._feed, self._twin = FeedMonitor(parameters, recovered.last_reading_time), TwinMonitor(parameters)
        self._plans = PlanLifecycle(network, parameters, recovered, self._twin)
        self._retraining_trigger: IntervalTrigger | None = None
        self._next_retraining: datetime | None = None
        self._is_retraining, self._is_broker_connected = False, True

    def handle_event(self, event: events.Event) -> list[Effect]:
        return list(self._route_event(event))

    def get_status(self, now: datetime, clock_age_s: float = 0) -> dict[str, object]:
        """`clock_age_s` is for how long `now` has not advanced: a simulated street's clock stops with its feed."""
        plans = self._plans
        return {
            "waiting_for": messages.describe_blocker(plans.get_start_blocker(now)),
            "held": plans.is_held,
            "plan": (record := plans.get_plan_in_force(now)) and record.id,
            "controllers": plans.controllers.get_status() if plans.controllers else {},
            **self._feed.get_status(now + timedelta(seconds=clock_age_s)),
            "broker_connected": self._is_broker_connected,
        }

    def get_controller_health(self) -> dict[str, ControllerHealth]:
        return self._plans.controllers.get_health() if self._plans.controllers else {}

    def shut_down(self, now: datetime) -> list[Effect]:
        return list(self._plans.withdraw_proposal(now, PlanStatus.EXPIRED))

    def _route_event(self, event: events.Event) -> Iterator[Effect]:
        plans = self._plans
        match event:
            case events.TimerElapsed():
                yield from self._feed.check_silence(event.time)
                yield from self._reconcile_controllers(event.time)
                yield from plans.handle_timer(event.time)
            case events.ReadingsAccepted():
                self._feed.handle_readings(event)
            case events.FrameEstimated():
                yield from self._handle_frame(event)
            case events.PlanChecked():
                yield from plans.handle_check(event)
            case events.PlanStored(record=record, command=command):
                plans.is_database_writable = record.id is not None
                yield from (
                    operators.finish_command(plans, command, record) if command else plans.handle_stored_plan(record)
                )
                yield from self._reconcile_controllers(event.time)
            case events.RetrainingFinished():
                self._is_retraining = False
                margin = self._parameters.promotion_z_score * event.difference_se
                if is_promoted := event.error_after + margin < event.error_before:
                    plans.request_plan(TriggerCause.RETRAINING)
                yield StoreRetraining(is_promoted)
            case events.JobFailed():
                yield from self._handle_failure(event)
            case events.OperatorCommand():
                yield from operators.handle_command(plans, event)
            case events.ControllerReported() if plans.controllers:
                yield from plans.controllers.handle_report(event)
            case events.BrokerStateChanged() if event.is_connected != self._is_broker_connected:
                self._is_broker_connected = event.is_connected
                if plans.controllers:
                    plans.controllers.is_connected = event.is_connected
                if event.is_connected:
                    yield LogEvent(event.time, "broker", messages.BROKER_RESTORED)
                else:
                    yield RaiseAlarm(event.time, Alarm("feed", "broker", messages.BROKER_LOST))
            case events.DatabaseStateChanged():
                plans.is_database_writable = event.is_writable

    def _handle_frame(self, frame: events.FrameEstimated) -> Iterator[Effect]:
        if self._twin.frame and frame.twin_time < self._twin.frame.twin_time:
            self._retraining_trigger = None
        if frame.tick_count == 1:
            self._plans.request_plan(TriggerCause.WARM_UP)
        alarms = [RaiseAlarm(frame.twin_time, frame.change_alarm)] if frame.change_alarm else []
        for effect in (*self._feed.check_gap(frame), *alarms, *self._twin.handle_frame(frame)):
            if isinstance(effect, RaiseAlarm) and (effect in alarms or effect.alarm.kind == "blockage"):
                self._plans.request_plan(Trigger(TriggerCause.ALARM, effect.alarm))
            yield effect
        if frame.has_forecast_changed:
            self._plans.request_plan(TriggerCause.FORECAST)
        yield from self._plans.handle_frame(frame)
        yield from self._schedule_retraining(frame)

    def _schedule_retraining(self, frame: events.FrameEstimated) -> Iterator[Effect]:
        """APScheduler has no hook for its clock, so its trigger is polled with the twin's time."""
        twin_time = frame.twin_time.astimezone(UTC)
        if not self._retraining_trigger:
            interval_s = max(self._parameters.retraining_interval.total_seconds(), frame.interval_s)
            self._retraining_trigger = IntervalTrigger(
                seconds=round(interval_s), start_date=twin_time - TICK, timezone=UTC
            )
        elif self._twin.blocking_reason or twin_time < (self._next_retraining or twin_time):
            return
        elif not self._is_retraining:
            self._is_retraining = True
            yield StartRetraining()
        self._next_retraining = self._retraining_trigger.get_next_fire_time(None, twin_time + timedelta(seconds=1))

    def _handle_failure(self, failure: events.JobFailed) -> Iterator[Effect]:
        yield RaiseAlarm(failure.time, messages.make_job_alarm(failure))
        match failure.kind:
            case JobKind.TWIN:
                yield self._twin.reset_twins()
            case JobKind.PLANNING:
                self._plans.finish_job(failure.time)
                self._plans.request_plan(TriggerCause.RETRY)
            case JobKind.RETRAINING:
                self._is_retraining = False

    def _reconcile_controllers(self, now: datetime) -> Iterator[Effect]:
        """Without the log nothing is sent, and without readings nothing is renewed: the installed plans return."""
        if not (controllers := self._plans.controllers):
            return
        if not self._plans.is_database_writable:
            controllers.suspend_timeouts(now)
            return
        if controllers.is_connected:
            yield from self._plans.release_pending_plan(now)
        may_renew = self._feed.get_overdue_s(now) <= self._parameters.feed_timeout_s
        yield from controllers.reconcile_commands(now, may_renew=may_renew)
