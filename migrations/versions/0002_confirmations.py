"""Adds the controllers' confirmations to `plans`, and the plan that a rollback targets to `commands`."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("plans", sa.Column("confirmations", sa.JSON()))
    op.add_column("plans", sa.Column("controllers_confirmed", sa.Integer()))
    op.add_column("commands", sa.Column("expected_plan_id", sa.Integer()))
