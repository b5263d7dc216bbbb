"""The supervisor's inputs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from graphtsc.networks.alarms import Alarm
from graphtsc.networks.plan import Plan
from graphtsc.networks.policy import PolicyKind
from graphtsc.twin.supervisor.states import Action, JobKind, PlanRecord, SignalCommand


@dataclass(frozen=True)
class Event:
    time: datetime
    """The street's time. In a replay that is the twin's."""


@dataclass(frozen=True)
class TimerElapsed(Event):
    """Timeouts are evaluated, and a plan that is due is started."""


@dataclass(frozen=True)
class ReadingsAccepted(Event):
    """Live readings have arrived."""

    interval_s: float


@dataclass(frozen=True)
class FrameEstimated(Event):
    """The twins have simulated one more tick, which ends at `twin_time`."""

    twin_time: datetime
    plan: Plan
    """What the steered twin runs."""
    tick_count: int
    """Since the twins were last reset."""
    interval_s: float
    detector_count: int
    """The detectors that have data in this tick."""
    reporting_share: float
    geh_share: float | None
    demand_vph: float
    steered_delay_s: float
    installed_delay_s: float
    is_gridlocked: bool = False
    change_alarm: Alarm | None = None
    has_forecast_changed: bool = False
    """Since the last search."""
    detector_faults: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class PlanChecked(Event):
    """A planning job has ended."""

    plan: Plan
    base_plan: Plan
    is_accepted: bool
    reason: str
    is_outdated: bool = False
    """Whether the twin has passed the end of the period that the check simulated."""
    gain: float = 0
    measurements: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class RetrainingFinished(Event):
    """The errors are those of the model in use and of the new one, on held-out runs."""

    error_before: float
    error_after: float
    difference_se: float = 0


@dataclass(frozen=True)
class JobFailed(Event):
    kind: JobKind
    cause: str


@dataclass(frozen=True)
class OperatorCommand(Event):
    id: int
    action: Action
    who: str
    why: str = ""
    plan_id: int | None = None
    """The plan to approve, to reject or to roll back to."""
    expected_plan_id: int | None = None
    """The plan that a rollback is meant to end."""
    target_plan: Plan | None = None
    """The timings of `plan_id`, if that plan has been applied here."""


@dataclass(frozen=True)
class PlanStored(Event):
    """The answer to `StorePlan`. `record.id` is None if the database could not be written."""

    record: PlanRecord
    command: OperatorCommand | None


@dataclass(frozen=True)
class ControllerReported(Event):
    signal: str
    report_time: datetime
    running: SignalCommand | None
    since: datetime
    is_logged: bool
    """Whether `running` is an applied plan of this site's log, with the logged timing."""
    refused_plan_id: int | None = None
    refusal_reason: str = ""
    policy: PolicyKind | None = None
    """What times the signal now, if the controller says."""
    pattern_number: int | None = None
    fault: str = ""
    """Why the controller cannot run a plan now."""


@dataclass(frozen=True)
class BrokerStateChanged(Event):
    is_connected: bool


@dataclass(frozen=True)
class DatabaseStateChanged(Event):
    is_writable: bool
