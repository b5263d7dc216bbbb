"""One run's rows in the SQL log, and its lines in the program's log."""

import logging
from collections.abc import Mapping
from dataclasses import asdict
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any
from weakref import WeakKeyDictionary

from sqlalchemy import Table

from graphtsc.adapters.exporters.network_map import build_network_map, find_corridors
from graphtsc.adapters.sql import schema
from graphtsc.adapters.sql.database import Database, DatabaseError
from graphtsc.adapters.sql.documents import dump_document
from graphtsc.adapters.sql.log import LogWriter, RowReference
from graphtsc.networks.alarms import Alarm
from graphtsc.networks.clock import SimulationClock
from graphtsc.networks.demand import Demand
from graphtsc.networks.plan import Plan, find_changed_signals
from graphtsc.networks.policy import get_planned_policy
from graphtsc.networks.readings import Rejections
from graphtsc.networks.timeline import Timeline, Timelines, resolve_schedule
from graphtsc.twin.site import Site
from graphtsc.twin.supervisor.states import PlanRecord, PlanStatus

logger = logging.getLogger("graphtsc")
LOGGED_REJECTIONS = 3


class Journal:
    def __init__(self, database: Database, site: Site, mode: str, source: str) -> None:
        self.log, self._network, self._is_replay = LogWriter(database), site.network, mode == "replay"
        self.is_writable, self.has_corridors = True, False
        self.clock = SimulationClock(site.settings.zone or UTC, 0)
        self.counts = dict.fromkeys(("alarms", "plans_proposed", "plans_applied", "transitions", "retrainings"), 0)
        self._rejection_rows: dict[str, tuple[RowReference, int]] = {}
        self._alarm_rows: WeakKeyDictionary[Alarm, RowReference] = WeakKeyDictionary()
        self._plan_rows: dict[int, RowReference] = {}
        self._model_row: RowReference | None = None
        self._profile_row: RowReference | None = None
        now, settings = datetime.now(UTC), site.settings
        self.run = self.log.add_row(
            schema.runs,
            site=settings.site,
            mode=mode,
            network=site.name,
            source=source,
            timezone=str(self.clock.zone),
            version=version("graphtsc-twin"),
            seed=settings.seed,
            started_at=now,
            seen_at=now,
            settings=settings.dump_public(),
            map=build_network_map(site.network),
        )
        rows = [
            {
                "run_id": self.run,
                "signal": signal.id,
                "locked": signal.locked or None,
                "definition": dump_document(signal),
            }
            | {"cycle_s": signal.installed.cycle_s, "offset_s": signal.installed.offset_s}
            for signal in site.network.signals.values()
        ]
        self.log.add_rows(schema.signals, rows)
        self.log.flush()

    def start_clock(self, clock: SimulationClock, first_s: int) -> None:
        self.clock = clock
        self.log.update_row(
            self.run, origin=clock.to_datetime(0), first_time=clock.to_datetime(first_s), timezone=str(clock.zone)
        )

    def log_event(self, time: datetime | None, category: str, text: str, level: int = logging.INFO) -> None:
        logger.log(level, text, extra={"event": category, "twin_time": time and time.astimezone(self.clock.zone)})

    def add_row(self, table: Table, **columns: Any) -> RowReference:
        return self.log.add_row(table, run_id=self.run, **columns)

    def add_alarm(self, time: datetime, alarm: Alarm) -> None:
        self.counts["alarms"] += 1
        self.log_event(time, "alarm", f"{alarm.place}: {alarm.detail}", logging.WARNING)
        self._alarm_rows[alarm] = self.add_row(schema.alarms, time=time, **asdict(alarm))

    def add_plan(self, time: datetime, plan: Plan, base_plan: Plan, **columns: Any) -> RowReference:
        self.counts["plans_proposed"] += 1
        changed_signals = set(find_changed_signals(base_plan, plan))
        row = self.add_row(schema.plans, time=time, signals_changed=len(changed_signals), **{"pairs": 0} | columns)
        timings = [
            {"plan_id": row, "signal": name, "changed": name in changed_signals, "cycle_s": timing.cycle_s}
            | {"offset_s": timing.offset_s, "timing": dump_document(timing), "before": dump_document(base_plan[name])}
            | {"policy": get_planned_policy(self._network.signals[name], timing)}
            for name, timing in plan.items()
        ]
        self.log.add_rows(schema.plan_timings, timings)
        return row

    def commit_plan(self, record: PlanRecord) -> int | None:
        """Returns the plan's id. If it cannot be written now it is never used, and is logged later as expired."""
        if record.id is None:
            alarm_row = record.trigger.alarm and self._alarm_rows[record.trigger.alarm]
            columns: dict[str, Any] = {"trigger": record.trigger.cause, "alarm_id": alarm_row, "status": record.status}
            columns |= {"reason": record.reason, "expires_at": record.expires_at, **record.measurements}
            row = self.add_plan(record.time, record.plan, record.base_plan, **columns)
        else:
            row = self._get_plan_row(record.id)
        applied_at = record.time if record.status is PlanStatus.APPLIED else None
        self.log.update_row(row, status=record.status, applied_at=applied_at, decided_by=record.decided_by)
        if self.flush_rows():
            self.counts["plans_applied"] += record.status in (PlanStatus.APPLIED, PlanStatus.PENDING)
            return row.id
        if record.status is not PlanStatus.REJECTED:
            reason = f"the database could not be written when it was due: {record.reason}"
            self.log.update_row(row, status=PlanStatus.EXPIRED, applied_at=None, decided_by=None, reason=reason)
        return None

    def update_plan(self, plan_id: int, columns: Mapping[str, Any]) -> None:
        self.log.update_row(self._get_plan_row(plan_id), **columns)

    def add_transitions(
        self, at_s: int, before: Timelines, after: Timelines, plan_ids: Mapping[str, int | None], **columns: str
    ) -> None:
        """A row for each signal whose timeline changed. `plan_ids` gives the plan that each one now runs."""

        def describe_timing(prefix: str, name: str, timeline: Timeline) -> dict[str, float]:
            timing = resolve_schedule(self._network.signals[name], timeline, at_s).timing
            return {f"{prefix}_cycle_s": timing.cycle_s, f"{prefix}_offset_s": (timing.rings or timing).offset_s}

        rows = [
            {"run_id": self.run, "plan_id": plan_ids.get(name), "signal": name, "time": self.clock.to_datetime(at_s)}
            | {"in_step_at": self.clock.to_datetime(max(at_s, line.in_step_s)), "cycles": max(0, len(line.cycles) - 1)}
            | describe_timing("from", name, before[name])
            | describe_timing("to", name, line)
            | {"timeline": dump_document(line), **columns}
            for name, line in after.items()
            if (line.timing, line.cycles) != (before[name].timing, before[name].cycles)
        ]
        self.counts["transitions"] += len(rows)
        self.log.add_rows(schema.transitions, rows)
        if len(rows) > 1:
            end = self.clock.to_datetime(max(at_s, *(line.in_step_s for line in after.values())))
            text = f"{len(rows)} signals ({columns['cause']}), in step by {end:%H:%M:%S}"
            self.log_event(self.clock.to_datetime(at_s), "transition", text)

    def store_model(self, fingerprint: str, content: bytes) -> None:
        """A run keeps only its latest model."""
        self._model_row = self._model_row or self.add_row(schema.models, network=fingerprint, content=content)
        self.log.update_row(self._model_row, content=content)

    def store_profile(self, content: bytes) -> None:
        """A run keeps only its latest daily profile."""
        self._profile_row = self._profile_row or self.add_row(schema.profiles, content=content)
        self.log.update_row(self._profile_row, content=content)

    def store_corridors(self, demand: Demand) -> None:
        """The busiest routes through the network, for time-space diagrams."""
        self.has_corridors = True
        self.log.update_row(
            self.run, map=build_network_map(self._network) | {"corridors": find_corridors(self._network, demand)}
        )

    def store_rejections(self, rejections: Rejections) -> None:
        for reason, count in rejections.counts.items():
            row, stored_count = self._rejection_rows.get(reason, (None, 0))
            if count > stored_count:
                columns = {"count": count, "examples": list(rejections.details[reason])}
                row = row or self.add_row(schema.rejections, reason=reason, **columns)
                self.log.update_row(row, **columns)
                self._rejection_rows[reason] = row, count
                for detail in rejections.details[reason][stored_count:LOGGED_REJECTIONS]:
                    self.log_event(None, "skipped", f"{reason}: {detail}", logging.WARNING)

    def flush_rows(self) -> bool:
        """Returns whether all rows are written. A live daemon continues without its database; a replay stops."""
        self.log.update_row(self.run, seen_at=datetime.now(UTC))
        was_writable, self.is_writable = self.is_writable, False
        try:
            self.log.flush()
        except DatabaseError as error:
            if self._is_replay:
                raise
            if was_writable:
                self.log_event(None, "database", f"{error}. No plan is sent until it is available", logging.ERROR)
            return False
        if not was_writable:
            self.log_event(None, "database", "the database is available again, and the log is complete")
        self.is_writable = True
        return True

    def end_run(self, summary: Mapping[str, Any]) -> None:
        self.log.update_row(self.run, ended_at=(now := datetime.now(UTC)), seen_at=now, summary=summary)
        try:
            self.log.flush()
        except DatabaseError as error:
            raise DatabaseError(f"the end of run {self.run.id} and its last rows are not logged: {error}") from None

    def _get_plan_row(self, plan_id: int) -> RowReference:
        return self._plan_rows.setdefault(plan_id, RowReference(schema.plans, plan_id))
