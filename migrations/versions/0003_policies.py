"""Adds `plan_timings.policy`, a gain's range to `plans`, and tables of greens, profiles, schedules and links."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("plan_timings", sa.Column("policy", sa.Text()))
    op.create_table(
        "greens",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("run_id", sa.Integer(), sa.ForeignKey("runs.id"), nullable=False),
        sa.Column("time", sa.DateTime(timezone=True), nullable=False),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("signal", "place", "policy")),
        *(sa.Column(name, sa.Integer(), nullable=False) for name in ("stage", "count", "total_s")),
    )
    op.create_index("greens_by_time", "greens", ["time"])
    op.create_index("greens_by_signal", "greens", ["signal", "time"])
    for name in ("gain_low", "gain_high"):
        op.add_column("plans", sa.Column(name, sa.Float()))
    op.create_table(
        "profiles",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("run_id", sa.Integer(), sa.ForeignKey("runs.id"), nullable=False),
        sa.Column("content", sa.LargeBinary(), nullable=False),
    )
    op.create_table(
        "schedules",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("run_id", sa.Integer(), sa.ForeignKey("runs.id"), nullable=False),
        sa.Column("days", sa.Text(), nullable=False),
        *(sa.Column(name, sa.Integer(), nullable=False) for name in ("day_count", "bin_s")),
        sa.Column("flows_vph", sa.JSON(), nullable=False),
    )
    op.create_table(
        "schedule_periods",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("schedule_id", sa.Integer(), sa.ForeignKey("schedules.id"), nullable=False),
        sa.Column("plan_id", sa.Integer(), sa.ForeignKey("plans.id")),
        *(sa.Column(name, sa.Integer(), nullable=False) for name in ("start_s", "end_s")),
        *(sa.Column(name, sa.Float()) for name in ("gain_veh_h", "transition_cost_veh_h")),
    )
    op.create_table(
        "link_measures",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("run_id", sa.Integer(), sa.ForeignKey("runs.id"), nullable=False),
        sa.Column("time", sa.DateTime(timezone=True), nullable=False),
        *(sa.Column(name, sa.LargeBinary(), nullable=False) for name in ("content", "equipment")),
    )
    op.create_index("link_measures_by_time", "link_measures", ["time"])
    op.create_index("link_measures_by_run", "link_measures", ["run_id", "time"])
