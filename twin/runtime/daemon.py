"""The loop that live and replayed streams share: inputs become events, and effects are executed."""

from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import BrokenExecutor
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, tzinfo
from threading import Event
from time import monotonic

from graphtsc.adapters.mqtt.protocol import Report
from graphtsc.adapters.sql import schema
from graphtsc.adapters.sql.database import DatabaseError
from graphtsc.adapters.sql.log import RowReference
from graphtsc.networks.clock import SimulationClock
from graphtsc.networks.readings import Reading, Rejection, Rejections
from graphtsc.twin.estimation.frames import MAX_GAP_S, Frame, FrameAssembler
from graphtsc.twin.runtime.frames import FrameProcessor
from graphtsc.twin.runtime.journal import Journal
from graphtsc.twin.runtime.link import ControllerLink
from graphtsc.twin.runtime.optimization import OptimizationJobs, make_failure
from graphtsc.twin.runtime.recovery import claim_command
from graphtsc.twin.supervisor import effects, events, messages
from graphtsc.twin.supervisor.core import Supervisor
from graphtsc.twin.supervisor.states import JobKind


class Daemon:
    def __init__(
        self,
        supervisor: Supervisor,
        intake: FrameAssembler,
        rejections: Rejections,
        frames: FrameProcessor,
        jobs: OptimizationJobs,
        journal: Journal,
        link: ControllerLink | None,
        zone: tzinfo | None,
        stop: Event,
    ) -> None:
        """Without a `zone`, that of the first reading is used."""
        self._supervisor, self._jobs, self._link, self._zone, self._stop = supervisor, jobs, link, zone, stop
        self.intake, self.rejections, self.frames, self.journal = intake, rejections, frames, journal
        self.twin_time: datetime | None = None
        self.summary: dict[str, object] = {}
        """Set when the run has ended."""
        self.serve_operators: Callable[[], None] = lambda: None
        """Called while a repeatable run waits for a job."""
        self._needs_flush = False
        self._last_input_s = monotonic()

    def process_inputs(
        self,
        now: datetime | None,
        items: Iterable[Reading | Rejection | Report],
        *,
        flush: bool = False,
        decide: bool = True,
    ) -> None:
        """`now` is the street's time, or None where the readings keep the time. `flush` waits for no late readings.

        Without `decide`, the twins follow the readings, and no plan is made or sent.
        """
        readings, self._last_input_s = [], monotonic()
        for item in items:
            if isinstance(item, Reading):
                readings.append(item)
            elif isinstance(item, Rejection):
                self.rejections.add_rejection(item)
            elif self._link and now and (report := self._link.read_report(item, now)):
                self.frames.greens.add_report(item, now)
                self.dispatch_event(report)
            else:
                self.rejections.add_rejection(
                    Rejection("bad report", f"{item.signal[:60]!r} is not a signal of the network")
                )
        accepted_count = self.intake.accepted
        self.intake.add_readings(readings)
        if readings and (self.intake.accepted > accepted_count or not self.twin_time):
            self._zone = self._zone or readings[-1].time.tzinfo
            if now:
                self.dispatch_event(events.ReadingsAccepted(now, self.intake.interval_s))
        flush, self._needs_flush = flush or self._needs_flush, False
        for frame in self.intake.pop_frames(flush=flush):
            time = self._process_frame(frame, now)
            if decide:
                self._run_decisions(time)
            self.publish_status(time)
            if self._stop.is_set():  # One message of hourly readings is sixty ticks.
                return
        if now and decide:
            self._run_decisions(now)
        self.journal.store_rejections(self.rejections)

    def poll_command(self, now: datetime) -> None:
        command = None
        with suppress(DatabaseError):
            command = claim_command(self.journal.log.database, self.journal.run.id or 0, now)
        if command:
            self.dispatch_event(command)
            self.publish_status(now)

    def publish_status(self, now: datetime) -> None:
        """Write all waiting rows, and what `status` and the console show."""
        status = self._supervisor.get_status(now, monotonic() - self._last_input_s)
        status = self.frames.get_status() | status | self.journal.counts
        status |= {"model_version": self._jobs.parameters.version, "readings": self.intake.accepted}
        status["rejected"] = dict(self.rejections.counts)
        self.frames.greens.store_rows(now)
        self.journal.log.update_row(self.journal.run, last_time=self.twin_time, status=status)
        self.dispatch_event(events.DatabaseStateChanged(now, self.journal.flush_rows()))

    def dispatch_event(self, event: events.Event) -> None:
        queue = deque([event])
        while queue:
            for effect in self._supervisor.handle_event(queue.popleft()):
                queue.extend(self._execute_effect(effect, event.time))

    def end_run(self, wall_s: float) -> None:
        now = self.twin_time or datetime.now(UTC)
        for effect in self._supervisor.shut_down(now):
            self._execute_effect(effect, now)
        rejected = self.rejections.counts
        self.summary = {"run": self.journal.run.id, "readings": self.intake.accepted, "wall_s": round(wall_s, 1)}
        self.summary |= {"rejected_readings": rejected.total(), "rejected": dict(rejected)}
        self.summary |= self.journal.counts | self.frames.scores.get_summary()
        self.journal.store_rejections(self.rejections)
        self.frames.greens.store_rows()
        if self.twin_time:
            self.frames.store_profile()
        self.journal.end_run(self.summary)

    def _process_frame(self, frame: Frame, now: datetime | None) -> datetime:
        journal = self.journal
        # A frame is earlier than the twin once the intake has outvoted a wrong clock that came first.
        if not self.twin_time or frame.time_s < self.twin_time.timestamp():
            clock = SimulationClock.from_timestamp(frame.time_s, self._zone or UTC)
            journal.start_clock(clock, frame.time_s - clock.origin_s)
        elif frame.after_gap:
            journal.log_event(self.twin_time, "gap", f"twin reset: no readings for over {MAX_GAP_S // 60} minutes")
        self.twin_time = journal.clock.to_datetime(frame.time_s - journal.clock.origin_s)
        try:
            event = self.frames.process_frame(frame, list(self.intake.names), self.intake.interval_s, now)
        except BrokenExecutor as error:
            self.dispatch_event(make_failure(now or self.twin_time, JobKind.TWIN, error))
        else:
            self.twin_time = event.twin_time
            self.frames.links.store_row(event.twin_time, self._supervisor.get_controller_health())
            self.dispatch_event(event)
        return now or self.twin_time

    def _run_decisions(self, now: datetime) -> None:
        for result in self._jobs.collect_results(now, self.frames.synchronizer.twins.now_s, self._keep_waiting):
            self.dispatch_event(result)
        self.dispatch_event(events.TimerElapsed(now))

    def _keep_waiting(self) -> bool:
        self._last_input_s = monotonic()  # In lock step, the street is waiting for the daemon.
        self.serve_operators()
        return not self._stop.is_set()

    def _execute_effect(self, effect: effects.Effect, now: datetime) -> list[events.Event]:
        """Returns the events that answer it."""
        journal, synchronizer = self.journal, self.frames.synchronizer
        match effect:
            case effects.StartPlanning():
                try:
                    self._jobs.start_planning(self.frames, effect)
                except Exception as error:
                    return [make_failure(now, JobKind.PLANNING, error)]
            case effects.StartRetraining():
                try:
                    self._jobs.start_retraining(self.frames)
                except Exception as error:
                    return [make_failure(now, JobKind.RETRAINING, error)]
            case effects.StoreRetraining(is_promoted):
                self._jobs.store_retraining(self.twin_time or now, is_promoted=is_promoted)
            case effects.StorePlan(record, command):
                return [events.PlanStored(now, replace(record, id=journal.commit_plan(record)), command)]
            case effects.UpdatePlan(plan_id, columns):
                journal.update_plan(plan_id, columns)
            case effects.PublishCommand(signal, signal_command):
                assert self._link
                self._link.send_command(signal, signal_command)
            case effects.ApplyToTwin(plan_id, plan):
                self.frames.timings.apply_plan(plan_id, plan)
            case effects.FollowController():
                self.frames.timings.reported_changes.append(effect)
            case effects.ResetTwins():
                synchronizer.needs_reset = True
            case effects.FlushReadings():
                self._needs_flush = True
            case effects.AnswerCommand(operator_command, is_accepted, result):
                journal.log.update_row(
                    RowReference(schema.commands, operator_command.id), time=now, accepted=is_accepted, result=result
                )
                journal.log_event(now, "command", messages.describe_command(operator_command, result))
            case effects.RaiseAlarm(time, alarm):
                journal.add_alarm(time, alarm)
            case effects.LogEvent(time, category, text):
                journal.log_event(time, category, text)
        return []
