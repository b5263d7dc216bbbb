"""The supervisor's outputs. The runtime executes them in order, and answers each before it passes on another event."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from graphtsc.networks.alarms import Alarm
from graphtsc.networks.plan import Plan
from graphtsc.networks.signal import Timing
from graphtsc.networks.timeline import TransitionMethod
from graphtsc.twin.supervisor.events import OperatorCommand
from graphtsc.twin.supervisor.states import PlanRecord, SignalCommand, TransitionCause


@dataclass(frozen=True)
class StartPlanning:
    """Answered later by `PlanChecked` or `JobFailed`."""

    fixed_signals: Collection[str]
    min_gain: float = 0
    """Above 0 while the running plan's hold lasts: only a plan that gains this much may end it."""
    is_provisional: bool = False
    """Whether the twin is still filling, so that the plan will not be held in full."""
    is_estimate_usable: bool = True


@dataclass(frozen=True)
class StartRetraining:
    """Answered later by `RetrainingFinished` or `JobFailed`."""


@dataclass(frozen=True)
class StoreRetraining:
    is_promoted: bool


@dataclass(frozen=True)
class StorePlan:
    """Commit a new plan, or a proposal's approval. Answered at once by `PlanStored`, which repeats `command`."""

    record: PlanRecord
    command: OperatorCommand | None = None


@dataclass(frozen=True)
class UpdatePlan:
    plan_id: int
    columns: Mapping[str, Any]


@dataclass(frozen=True)
class PublishCommand:
    signal: str
    command: SignalCommand


@dataclass(frozen=True)
class ApplyToTwin:
    """Start the steered twin's transition to `plan` now."""

    plan_id: int
    plan: Plan


@dataclass(frozen=True)
class FollowController:
    """Give the mirror what a controller runs, once the twin's time reaches `since`."""

    signal: str
    timing: Timing
    since: datetime
    method: TransitionMethod
    plan_id: int | None
    cause: TransitionCause


@dataclass(frozen=True)
class ResetTwins:
    """Start the twins with empty roads at the next frame."""


@dataclass(frozen=True)
class FlushReadings:
    """Simulate the ticks that are still waiting for late readings."""


@dataclass(frozen=True)
class AnswerCommand:
    command: OperatorCommand
    is_accepted: bool
    result: str


@dataclass(frozen=True)
class RaiseAlarm:
    time: datetime
    alarm: Alarm


@dataclass(frozen=True)
class LogEvent:
    time: datetime
    category: str
    text: str


type Effect = (
    StartPlanning
    | StartRetraining
    | StoreRetraining
    | StorePlan
    | UpdatePlan
    | PublishCommand
    | ApplyToTwin
    | FollowController
    | ResetTwins
    | FlushReadings
    | AnswerCommand
    | RaiseAlarm
    | LogEvent
)
