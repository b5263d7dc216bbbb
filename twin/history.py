"""Queries, exports and operator commands on a log. Slow imports are local, so that quick commands stay quick."""

from dataclasses import dataclass
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from graphtsc.adapters.files import write_bytes
from graphtsc.adapters.sql import history, schema
from graphtsc.adapters.sql.commands import Action, submit_command
from graphtsc.adapters.sql.database import Database
from graphtsc.adapters.sql.history import Record
from graphtsc.networks.errors import InputError
from graphtsc.networks.plan import has_adaptive_signals
from graphtsc.twin.console.views import status
from graphtsc.twin.console.views.names import get_signal_labels
from graphtsc.twin.console.views.outcomes import add_sent_counts
from graphtsc.twin.outputs import OutputKind, check_output
from graphtsc.twin.settings import Settings

if TYPE_CHECKING:
    from graphtsc.adapters.exporters.timing_sheet import ExportFormat

type Time = datetime | str | None
"""A string is parsed as on the command line: without a zone it is local, and without a date the run's latest."""
type TableName = Literal["plans", "transitions", "alarms", "greens"]


@dataclass(frozen=True)
class History:
    database: Database
    settings: Settings

    def list_rows(self, table: TableName, since: Time = None, until: Time = None, **criteria: Any) -> list[Record]:
        """The latest matching rows, oldest first. `criteria` are `signal`, `run`, `status`, `plan` and `limit`."""
        since, until = (self._resolve_time(bound, criteria.get("run")) for bound in (since, until))
        row_filter = history.RowFilter(since, until, **criteria)
        rows = history.list_rows(self.database, schema.metadata.tables[table], row_filter)
        return add_sent_counts(self.database, rows) if table == "plans" else rows

    def get_signal_labels(self, run_id: int) -> dict[str, str]:
        """Each signal's street names with its id, by id."""
        return get_signal_labels(self.database, run_id)

    def describe_last_rollback(self) -> Record | None:
        """The `plan_id` that the latest rollback to the previous timings undid, and what it `restores`."""
        from graphtsc.twin.console.views.rollback import describe_last_rollback

        return describe_last_rollback(self.database)

    def get_status(self, run_id: int | None = None) -> Record:
        run = history.get_run(self.database, run_id, self.settings.explicit_site, with_map=False)
        return status.summarize_status(self.database, run)

    def get_plan(self, plan_id: int, signal: str | None = None) -> Record:
        from graphtsc.twin.console.views.plans import get_plan_details

        plan = get_plan_details(self.database, plan_id)
        keys = "signals", "greens"
        return plan | {key: [item for item in plan[key] if signal in (None, item["signal"])] for key in keys}

    def get_signal_state(self, signal: str, time: datetime | str, run_id: int | None = None) -> Record:
        from graphtsc.twin.console.views.lookup import get_signal_state

        resolved = self._resolve_time(time, run_id)
        assert resolved
        return get_signal_state(self.database, resolved, signal, run_id)

    def diff_plans(self, first_id: int | None, second_id: int) -> list[Record]:
        """A `first_id` of None is the installed plan."""
        from graphtsc.twin.console.views.plans import diff_plans

        return diff_plans(self.database, first_id, second_id)

    def export_plan(self, plan_id: int, path: Path, file_format: ExportFormat | None = None) -> Record:
        """Without `file_format`, the suffix of `path` selects it. Returns the plan's row, with `is_adaptive`."""
        from graphtsc.adapters.exporters.timing_sheet import export_plan
        from graphtsc.twin.console.views.logged_plan import load_plan

        logged = load_plan(self.database, plan_id)
        networks = [logged.settings.get("network", ""), *logged.settings.get("additional", [])]
        check_output(path, OutputKind.PLAN, self.settings, networks=networks)
        export_plan(
            path,
            logged.network,
            logged.plan,
            logged.title,
            sumo_check=logged.sumo_check,
            before=logged.before,
            file_format=file_format,
        )
        return logged.row | {"is_adaptive": has_adaptive_signals(logged.plan)}

    def export_readings(self, path: Path, since: Time = None, until: Time = None) -> None:
        """The stored live readings of the `site` setting, as a recording."""
        from graphtsc.adapters.readers.writer import write_readings
        from graphtsc.adapters.sql.archive import read_batches

        check_output(path, OutputKind.READINGS, self.settings)
        site, period = self.settings.site, (self._resolve_time(since), self._resolve_time(until))
        readings = chain.from_iterable(read_batches(self.database, site, *period))
        if not (first := next(readings, None)):
            raise InputError(f"{self.database.name}: has no readings of the site {site!r} in that period")
        write_readings(path, chain([first], readings))

    def export_report(self, path: Path, run_id: int | None = None, until: str | None = None) -> None:
        from graphtsc.twin.console.report import render_report

        if path.suffix.lower() not in (".html", ".htm"):
            raise InputError(f"{path}: a report's name ends in .html")
        check_output(path, OutputKind.REPORT, self.settings)
        write_bytes(path, render_report(self.database, run_id, until).encode())

    def send_command(
        self, action: Action, who: str, why: str = "", plan_id: int | None = None, expected_plan_id: int | None = None
    ) -> str:
        """Send an operator's command to the running daemon, and return its answer."""
        return submit_command(self.database, self.settings.explicit_site, action, plan_id, who, why, expected_plan_id)

    def _resolve_time(self, time: Time, run_id: int | None = None) -> datetime | None:
        from graphtsc.twin.console.views.plans import resolve_time

        return resolve_time(self.database, time, run_id) if isinstance(time, str) else time
