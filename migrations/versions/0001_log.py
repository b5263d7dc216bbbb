"""The initial schema. It imports nothing from adapters/sql, so later changes there cannot alter it."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

VIEWS = {
    "applied_plans": """
        SELECT plans.id AS plan_id, runs.site, runs.mode, plans.applied_at, plans."trigger", alarms.detail AS alarm,
            plans.decided_by, plans.reason, plans.predicted_gain, plans.simulated_gain, plans.observed_gain
        FROM plans JOIN runs ON runs.id = plans.run_id LEFT JOIN alarms ON alarms.id = plans.alarm_id
        WHERE plans.applied_at IS NOT NULL
    """,
    "signal_history": """
        SELECT transitions.run_id, transitions.signal, transitions.place, transitions.time AS since,
            lead(transitions.time) OVER (
                PARTITION BY transitions.signal, transitions.run_id, transitions.place
                ORDER BY transitions.time, transitions.id
            ) AS until,
            transitions.in_step_at, transitions.to_cycle_s AS cycle_s, transitions.to_offset_s AS offset_s,
            transitions.plan_id, transitions.cause, plans.decided_by, plans.reason
        FROM transitions LEFT JOIN plans ON plans.id = transitions.plan_id
    """,
}


TIME = sa.DateTime(timezone=True)
REFERENCED_TABLES = {"alarm_id": "alarms", "plan_id": "plans", "run_id": "runs"}
ID, RUN_ID = (sa.Integer, "id"), (sa.Integer, "id run_id")
EVENT_COLUMNS = RUN_ID, (TIME, "time")


def _create_table(table: str, *column_groups: tuple[Any, str]) -> None:
    """Each group is a type and its column names. A name that ends in "?" is nullable."""
    columns = {
        name: sa.Column(name.rstrip("?"), kind, nullable=name.endswith("?"))
        for kind, names in column_groups
        for name in names.split()
    }
    foreign_keys = [
        sa.ForeignKeyConstraint([name], [f"{target}.id"])
        for name, target in REFERENCED_TABLES.items()
        if name in columns or f"{name}?" in columns
    ]
    op.create_table(table, *columns.values(), *foreign_keys, sa.PrimaryKeyConstraint("id"))


def upgrade() -> None:
    _create_table(
        "readings",
        (sa.BigInteger().with_variant(sa.Integer(), "sqlite"), "id"),
        (sa.Text, "site"),
        (TIME, "received_at first_time last_time"),
        (sa.Integer, "count"),
        (sa.LargeBinary, "content"),
    )
    _create_table(
        "runs",
        ID,
        (sa.Text, "site mode network source timezone version"),
        (sa.BigInteger, "seed"),
        (TIME, "started_at seen_at ended_at? origin? first_time? last_time?"),
        (sa.JSON, "settings map status? summary?"),
    )
    _create_table("alarms", *EVENT_COLUMNS, (sa.Text, "kind place signal? detail"), (sa.Float, "statistic? threshold?"))
    _create_table(
        "measures",
        *EVENT_COLUMNS,
        (sa.Float, "demand_vph mirror_delay_s steered_delay_s installed_delay_s cusum lag_s"),
        (sa.Float, "geh_under_5? held_out_geh_under_5? occupancy_error?"),
        (sa.Integer, "driving backlog teleports faulty_detectors"),
    )
    _create_table("models", RUN_ID, (sa.Text, "network"), (sa.LargeBinary, "content"))
    _create_table("rejections", RUN_ID, (sa.Text, "reason"), (sa.BigInteger, "count"), (sa.JSON, "examples"))
    _create_table(
        "retrainings",
        *EVENT_COLUMNS,
        (sa.Integer, "model_version sumo_runs"),
        (sa.Boolean, "promoted"),
        (sa.Float, "error_before error_after wall_s"),
    )
    _create_table(
        "signals", RUN_ID, (sa.Text, "signal locked?"), (sa.Float, "cycle_s offset_s"), (sa.JSON, "definition")
    )
    _create_table(
        "plans",
        *EVENT_COLUMNS,
        (sa.Integer, "alarm_id?"),
        (sa.Text, "trigger status reason decided_by?"),
        (TIME, "applied_at? expires_at?"),
        (sa.Integer, "model_version? pairs signals_changed"),
        (
            sa.Float,
            "demand_vph? predicted_gain? simulated_gain? simulated_gain_se? observed_gain? solve_s? response_s?",
        ),
        (sa.JSON, "approaches?"),
    )
    _create_table(
        "commands",
        RUN_ID,
        (sa.Integer, "plan_id?"),
        (TIME, "time"),
        (sa.Text, "action who why result?"),
        (sa.Boolean, "accepted?"),
    )
    _create_table(
        "plan_timings",
        (sa.Integer, "id plan_id"),
        (sa.Text, "signal"),
        (sa.Boolean, "changed"),
        (sa.Float, "cycle_s offset_s"),
        (sa.JSON, "timing before"),
    )
    _create_table(
        "transitions",
        *EVENT_COLUMNS,
        (sa.Integer, "plan_id?"),
        (sa.Text, "signal place cause method"),
        (TIME, "in_step_at"),
        (sa.Integer, "cycles"),
        (sa.Float, "from_cycle_s from_offset_s to_cycle_s to_offset_s"),
        (sa.JSON, "timeline"),
    )
    op.create_index("readings_by_arrival", "readings", ["site", "received_at"])
    op.create_index("readings_by_time", "readings", ["site", "last_time"])
    op.create_index("signals_by_run", "signals", ["run_id", "signal"], unique=True)
    op.create_index("commands_by_run", "commands", ["run_id"])
    op.create_index("plan_timings_by_plan", "plan_timings", ["plan_id", "signal"], unique=True)
    op.create_index("transitions_by_plan", "transitions", ["plan_id"])
    op.create_index("transitions_by_signal", "transitions", ["signal", "time"])
    for table in ("alarms", "measures", "retrainings", "plans", "transitions"):
        op.create_index(f"{table}_by_run", table, ["run_id", "time"])
        op.create_index(f"{table}_by_time", table, ["time"])
    for name, query in VIEWS.items():
        op.execute(f"CREATE VIEW {name} AS {query}")
