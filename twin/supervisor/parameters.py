"""The thresholds and timeouts of the supervisor's decisions."""

from dataclasses import dataclass
from datetime import timedelta

from graphtsc.networks.timeline import TransitionMethod
from graphtsc.twin.supervisor.states import Mode

WARM_UP_TICKS, SETTLED_TICKS = 4, 8
"""Adaptive control measures the traffic itself. A plan from before `SETTLED_TICKS` is provisional."""


@dataclass(frozen=True)
class SupervisorParameters:
    """The first group comes from the settings, which validate it."""

    mode: Mode = Mode.SHADOW
    trigger: str = "cusum"
    transition: TransitionMethod = "shortway"
    plan_interval: timedelta = timedelta(minutes=15)
    retraining_interval: timedelta = timedelta(minutes=30)
    proposal_lifetime: timedelta = timedelta(minutes=15)
    command_lifetime: timedelta = timedelta(minutes=10)
    lateness_s: float = 120
    early_gain: float = 0.1
    is_adaptive: bool = False

    min_geh_share: float = 0.85
    """TAG M3.1 accepts a model with GEH under 5 on this share of counts."""
    min_reporting_share: float = 0.5
    min_demand_vph: float = 30
    max_lag_s: float = 180
    """By how much the twin may differ from the clock, beyond the readings' interval and `lateness_s`."""
    max_auto_interval_s: float = 900
    feed_warning_s: float = 45
    """The status reports a stopped feed once readings are this much overdue."""
    feed_timeout_s: float = 900
    """Commands are not renewed once readings are this much overdue."""

    early_share: float = 0.25
    """The share of `plan_interval` after which a provisional or clearly poor plan may be replaced."""
    retry_interval_s: float = 240
    follow_up_gain: float = 0.1
    """A plan that gains more releases traffic that queues had hidden, so another plan follows it."""
    promotion_z_score: float = 1.65
    """A retrained model must lower the held-out error by this many standard errors."""

    resend_interval: timedelta = timedelta(seconds=20)
    renewal_interval: timedelta = timedelta(seconds=60)
    acknowledgement_timeout: timedelta = timedelta(seconds=90)
    report_timeout: timedelta = timedelta(seconds=200)
    exclusion_period: timedelta = timedelta(hours=1)
    """For how long new plans keep the timing of a controller that has not taken one."""

    @property
    def warm_up_ticks(self) -> int:
        """A plan that will never be reviewed waits for a settled twin."""
        return SETTLED_TICKS if self.trigger == "once" or self.early_gain >= 1 else WARM_UP_TICKS
