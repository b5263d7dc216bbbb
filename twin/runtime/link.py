"""The controller protocol's messages as the supervisor's values, and back."""

from collections.abc import Callable
from contextlib import suppress
from datetime import datetime

from graphtsc.adapters.mqtt.protocol import Command, Pattern, Report, get_commanded_timing
from graphtsc.adapters.sql import recovery
from graphtsc.adapters.sql.database import Database, DatabaseError
from graphtsc.adapters.sql.history import MAX_ID
from graphtsc.twin.site import Site
from graphtsc.twin.supervisor.events import ControllerReported
from graphtsc.twin.supervisor.states import SignalCommand


class ControllerLink:
    def __init__(self, site: Site, database: Database, publish: Callable[[Command], None]) -> None:
        self._signals, self._site_name = site.network.signals, site.settings.site
        self._database, self._publish = database, publish
        self._logged_commands: dict[str, SignalCommand] = {}

    def send_command(self, signal: str, command: SignalCommand) -> None:
        self._publish(
            Command(
                signal=signal,
                plan_id=command.plan_id,
                pattern=Pattern.from_timing(self._signals[signal], command.timing),
                transition=command.method,
                start=command.start,
                expires=command.expires,
            )
        )

    def read_report(self, report: Report, now: datetime) -> ControllerReported | None:
        """None if it is not from a signal of the network."""
        if not (signal := self._signals.get(report.signal)):
            return None
        running, refusal = None, report.refused
        if sent := report.running:
            running = SignalCommand(
                sent.plan_id, get_commanded_timing(signal, sent), sent.transition, sent.start, sent.expires
            )
        is_logged = running is not None and self._is_logged(signal.id, running)
        refused_id, reason = (refusal.plan_id, refusal.reason) if refusal else (None, "")
        return ControllerReported(
            now,
            signal.id,
            report.time,
            running,
            report.since,
            is_logged,
            refused_id,
            reason,
            report.policy,
            report.pattern_number,
            report.fault or "",
        )

    def _is_logged(self, signal: str, command: SignalCommand) -> bool:
        if self._logged_commands.get(signal) != command and 0 <= command.plan_id <= MAX_ID:
            with suppress(DatabaseError):
                if recovery.was_applied(self._database, self._site_name, command.plan_id, signal, command.timing):
                    self._logged_commands[signal] = command
        return self._logged_commands.get(signal) == command
