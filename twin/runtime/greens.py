"""Logs the greens that ran at signals that are not fixed-time, by minute and stage."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import NamedTuple

from graphtsc.adapters.mqtt.protocol import Report, get_commanded_timing
from graphtsc.adapters.sql import schema
from graphtsc.networks.greens import Greens, GreenTotal
from graphtsc.networks.plan import Plan
from graphtsc.networks.policy import PolicyKind, get_planned_policy
from graphtsc.networks.readings import TICK_S
from graphtsc.networks.roads import Network
from graphtsc.twin.runtime.journal import Journal


class _RowKey(NamedTuple):
    time: datetime
    """The end of the minute."""
    signal: str
    place: str
    policy: PolicyKind
    stage: int
    """From 1, or a ring-barrier signal's phase number, as on a timing sheet."""


class GreenRecorder:
    """A signal's greens come from its controller's reports once these have any, and otherwise from the twin."""

    def __init__(self, network: Network, journal: Journal) -> None:
        self._signals, self._journal = network.signals, journal
        self._last_reports: dict[str, Report] = {}
        self._pending: defaultdict[_RowKey, Counter[str]] = defaultdict(Counter)

    def add_report(self, report: Report, now: datetime) -> None:
        """A report that is repeated or out of order is ignored."""
        name, previous = report.signal, self._last_reports.get(report.signal)
        if report.greens is None or (previous and (report == previous or report.time < previous.time <= now)):
            return
        self._last_reports[name], signal = report, self._signals[name]
        commanded = get_planned_policy(signal, get_commanded_timing(signal, report.running))
        if (policy := report.policy or commanded) != "fixed" or commanded != "fixed":
            greens = {each.stage: GreenTotal(each.count, each.total_s) for each in report.greens}
            self._add_greens(min(report.time, now), name, "street", policy, greens)

    def add_tick(self, end_time: datetime, plan: Plan, greens: Mapping[str, Greens]) -> None:
        """`greens` ran in the steered twin, under `plan`."""
        for name in (name for name in greens if name not in self._last_reports):
            if (policy := get_planned_policy(self._signals[name], plan[name])) != "fixed":
                self._add_greens(end_time, name, "twin", policy, greens[name])

    def store_rows(self, until: datetime | None = None) -> None:
        """Queue the rows of the minutes that have ended by `until`, or else all rows."""
        keys = [key for key in self._pending if not until or key.time <= until]
        rows = [{"run_id": self._journal.run, **key._asdict(), **self._pending.pop(key)} for key in keys]
        self._journal.log.add_rows(schema.greens, rows)

    def _add_greens(self, time: datetime, name: str, place: str, policy: PolicyKind, greens: Greens) -> None:
        end_time = datetime.fromtimestamp(math.ceil(time.timestamp() / TICK_S) * TICK_S, UTC)
        signal = self._signals[name]
        phases = [(number, number) for number in signal.split_range_by_phase]
        for stage, key in phases or list(enumerate(signal.adjustable, 1)):
            if total := greens.get(key):
                totals = self._pending[_RowKey(end_time, name, place, policy, stage)]
                totals.update(count=total.start_count, total_s=total.total_s)
