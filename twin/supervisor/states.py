"""The supervisor's states and values. A `StrEnum`'s values are those of the settings and the log."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import Enum, StrEnum, auto
from typing import Any, NamedTuple

from graphtsc.networks.alarms import Alarm
from graphtsc.networks.plan import Plan
from graphtsc.networks.signal import Timing
from graphtsc.networks.timeline import TransitionMethod


class Mode(StrEnum):
    SHADOW = "shadow"
    APPROVE = "approve"
    AUTO = "auto"


class Action(StrEnum):
    APPROVE = "approve"
    REJECT = "reject"
    HOLD = "hold"
    RESUME = "resume"
    ROLLBACK = "rollback"
    REVERT = "revert"


class PlanStatus(StrEnum):
    REJECTED = "rejected"
    PROPOSED = "proposed"
    DECLINED = "declined"
    EXPIRED = "expired"
    PENDING = "pending"
    APPLIED = "applied"
    ROLLED_BACK = "rolled back"


class TriggerCause(StrEnum):
    WARM_UP = "warm-up"
    ALARM = "alarm"
    RETRAINING = "retraining"
    FOLLOW_UP = "follow-up"
    FORECAST = "forecast"
    PERIOD = "period"
    CONTROLLER = "controller"
    EXPIRED_PROPOSAL = "expired proposal"
    RETRY = "retry"
    RESUMED = "resumed"
    ROLLBACK = "rollback"


class TransitionCause(StrEnum):
    PLAN = "plan"
    MIDNIGHT = "midnight"
    REPORTED = "reported"
    EXPIRED = "expired"
    PRESUMED_EXPIRED = "presumed expired"


class JobKind(Enum):
    TWIN = auto()
    PLANNING = auto()
    RETRAINING = auto()


class ControllerFault(Enum):
    SILENT = auto()
    REFUSED = auto()
    UNACKNOWLEDGED = auto()
    UNSAFE_TIMING = auto()
    REPORTED = auto()


class Blocker(Enum):
    """Why no plan is made or applied."""

    NO_READINGS = auto()
    WARMING_UP = auto()
    FEW_DETECTORS = auto()
    POOR_FIT = auto()
    NO_TRAFFIC = auto()
    TWIN_BEHIND = auto()
    TWIN_AHEAD = auto()
    COARSE_READINGS = auto()
    HELD = auto()
    AWAITING_APPROVAL = auto()
    PLANNING = auto()
    MINIMUM_INTERVAL = auto()
    DATABASE_DOWN = auto()
    BROKER_DOWN = auto()
    NO_CONTROLLER = auto()
    DEPLOYING = auto()
    CHECK_OUTDATED = auto()


class BlockingReason(NamedTuple):
    blocker: Blocker
    value: object = None
    """The measurement, time or plan id that the message shows."""


class Trigger(NamedTuple):
    cause: TriggerCause
    alarm: Alarm | None = None


@dataclass(frozen=True)
class SignalCommand:
    """One signal's timing from `start` until `expires`. A renewal or a retransmission equals its original."""

    plan_id: int
    timing: Timing
    method: TransitionMethod = field(compare=False)
    start: datetime = field(compare=False)
    expires: datetime = field(compare=False)


@dataclass(frozen=True)
class PlanRecord:
    """A row of the log's `plans` table, with its timings."""

    time: datetime
    """When it was given its `status`."""
    plan: Plan
    base_plan: Plan
    """What was running when it was made."""
    trigger: Trigger
    status: PlanStatus
    reason: str
    id: int | None = None
    decided_by: str | None = None
    expires_at: datetime | None = None
    confirmations: Mapping[str, bool] = field(default_factory=dict)
    """For each controller that it was sent to: whether that has confirmed it."""
    measurements: Mapping[str, Any] = field(default_factory=dict)
    """Further columns, from the search and the check."""

    @property
    def is_rollback(self) -> bool:
        return self.trigger.cause is TriggerCause.ROLLBACK


@dataclass(frozen=True)
class RecoveredState:
    """What the log holds of the site's earlier runs."""

    is_held: bool = False
    last_plan: PlanRecord | None = None
    """The latest plan that was sent to the street, or is pending."""
    last_rollback: PlanRecord | None = None
    last_reading_time: datetime | None = None
