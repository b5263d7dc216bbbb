"""The log's tables. docs/schema.md documents each column."""

from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from sqlalchemy import BigInteger, Boolean, Column, Float, Index, Integer, LargeBinary, Table, Text


class UtcDateTime(sa.TypeDecorator[datetime]):
    """Stored in UTC, since SQLite drops a time's offset without converting it."""

    impl = sa.DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))


metadata = sa.MetaData()
Document = sa.JSON(none_as_null=True)


def _make_columns(kind: Any, names: str) -> list[Column[Any]]:
    """A name that ends in "?" is nullable."""
    return [Column(name.rstrip("?"), kind, nullable=name.endswith("?")) for name in names.split()]


def _make_foreign_key(name: str, table: str) -> Column[Any]:
    return Column(name.rstrip("?"), Integer, sa.ForeignKey(f"{table}.id"), nullable=name.endswith("?"))


def _make_large_id() -> Column[Any]:
    return Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True)


def _make_table(name: str, *columns: Any) -> Table:
    return Table(name, metadata, Column("id", Integer, primary_key=True), *columns)


def _make_run_table(name: str, *columns: Any) -> Table:
    return _make_table(name, _make_foreign_key("run_id", "runs"), *columns)


def _make_event_table(name: str, *columns: Any) -> Table:
    indexes = Index(f"{name}_by_time", "time"), Index(f"{name}_by_run", "run_id", "time")
    return _make_run_table(name, *_make_columns(UtcDateTime, "time"), *columns, *indexes)


runs = _make_table(
    "runs",
    *_make_columns(Text, "site mode network source timezone version"),
    *_make_columns(BigInteger, "seed"),
    *_make_columns(UtcDateTime, "started_at seen_at ended_at? origin? first_time? last_time?"),
    *_make_columns(Document, "settings map status? summary?"),
)

signals = _make_run_table(
    "signals",
    *_make_columns(Text, "signal locked?"),
    *_make_columns(Float, "cycle_s offset_s"),
    *_make_columns(Document, "definition"),
    Index("signals_by_run", "run_id", "signal", unique=True),
)

alarms = _make_event_table(
    "alarms", *_make_columns(Text, "kind place signal? detail"), *_make_columns(Float, "statistic? threshold?")
)

plans = _make_event_table(
    "plans",
    _make_foreign_key("alarm_id?", "alarms"),
    *_make_columns(Text, "trigger status reason decided_by?"),
    *_make_columns(UtcDateTime, "applied_at? expires_at?"),
    *_make_columns(Integer, "model_version? pairs signals_changed"),
    *_make_columns(Float, "demand_vph? predicted_gain? simulated_gain? simulated_gain_se? observed_gain?"),
    *_make_columns(Float, "gain_low? gain_high? solve_s? response_s?"),
    *_make_columns(Document, "approaches? confirmations?"),
    *_make_columns(Integer, "controllers_confirmed?"),
)

plan_timings = _make_table(
    "plan_timings",
    _make_foreign_key("plan_id", "plans"),
    *_make_columns(Text, "signal policy?"),
    *_make_columns(Boolean, "changed"),
    *_make_columns(Float, "cycle_s offset_s"),
    *_make_columns(Document, "timing before"),
    Index("plan_timings_by_plan", "plan_id", "signal", unique=True),
)

transitions = _make_event_table(
    "transitions",
    _make_foreign_key("plan_id?", "plans"),
    *_make_columns(Text, "signal place cause method"),
    *_make_columns(UtcDateTime, "in_step_at"),
    *_make_columns(Integer, "cycles"),
    *_make_columns(Float, "from_cycle_s from_offset_s to_cycle_s to_offset_s"),
    *_make_columns(Document, "timeline"),
    Index("transitions_by_signal", "signal", "time"),
    Index("transitions_by_plan", "plan_id"),
)

greens = Table(
    "greens",
    metadata,
    _make_large_id(),
    _make_foreign_key("run_id", "runs"),
    *_make_columns(UtcDateTime, "time"),
    *_make_columns(Text, "signal place policy"),
    *_make_columns(Integer, "stage count total_s"),
    Index("greens_by_time", "time"),
    Index("greens_by_signal", "signal", "time"),
)

retrainings = _make_event_table(
    "retrainings",
    *_make_columns(Integer, "model_version sumo_runs"),
    *_make_columns(Boolean, "promoted"),
    *_make_columns(Float, "error_before error_after wall_s"),
)

measures = _make_event_table(
    "measures",
    *_make_columns(Float, "demand_vph mirror_delay_s steered_delay_s installed_delay_s cusum lag_s"),
    *_make_columns(Float, "geh_under_5? held_out_geh_under_5? occupancy_error?"),
    *_make_columns(Integer, "driving backlog teleports faulty_detectors"),
)

link_measures = _make_event_table("link_measures", *_make_columns(LargeBinary, "content equipment"))

rejections = _make_run_table(
    "rejections",
    *_make_columns(Text, "reason"),
    *_make_columns(BigInteger, "count"),
    *_make_columns(Document, "examples"),
)

commands = _make_run_table(
    "commands",
    _make_foreign_key("plan_id?", "plans"),
    *_make_columns(UtcDateTime, "time"),
    *_make_columns(Text, "action who why result?"),
    *_make_columns(Boolean, "accepted?"),
    *_make_columns(Integer, "expected_plan_id?"),
    Index("commands_by_run", "run_id"),
)

readings = Table(
    "readings",
    metadata,
    _make_large_id(),
    *_make_columns(Text, "site"),
    *_make_columns(UtcDateTime, "received_at first_time last_time"),
    *_make_columns(Integer, "count"),
    *_make_columns(LargeBinary, "content"),
    Index("readings_by_time", "site", "last_time"),
    Index("readings_by_arrival", "site", "received_at"),
)

models = _make_run_table("models", *_make_columns(Text, "network"), *_make_columns(LargeBinary, "content"))

profiles = _make_run_table("profiles", *_make_columns(LargeBinary, "content"))

schedules = _make_run_table(
    "schedules",
    *_make_columns(Text, "days"),
    *_make_columns(Integer, "day_count bin_s"),
    *_make_columns(Document, "flows_vph"),
)

schedule_periods = _make_table(
    "schedule_periods",
    _make_foreign_key("schedule_id", "schedules"),
    _make_foreign_key("plan_id?", "plans"),
    *_make_columns(Integer, "start_s end_s"),
    *_make_columns(Float, "gain_veh_h? transition_cost_veh_h?"),
)
