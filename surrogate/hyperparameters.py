"""The tunable parameters of the surrogate's components. Training does not change them."""

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from pydantic.dataclasses import dataclass


@dataclass(frozen=True)
class QueueParameters:
    """Most of the gap, overflow and spillback values come from a least-squares fit to SUMO's delay by link."""

    start_loss_s: NonNegativeFloat = 1.0
    yellow_use_s: NonNegativeFloat = 1.0
    critical_gap_s: PositiveFloat = 8.0
    """Longer than field values: a SUMO driver yields unless it can clear the junction before the next foe arrives."""
    follow_up_s: PositiveFloat = 2.5
    opposing_discharge_factor: PositiveFloat = 1.3
    """The factor on the opposing lane's flow ratio, from which the time to clear its queue is computed."""
    end_turn_count: NonNegativeFloat = 2.3
    """Vehicles that turn across traffic as a permissive green ends in red."""
    continued_turn_count: NonNegativeFloat = 1.3
    """As `end_turn_count`, where the lane's service continues in the next phase."""
    opposed_start_share: NonNegativeFloat = 0.75
    """The share of the opposing queue's discharge time during which a yielding lane has no capacity."""
    gap_wait_s: NonNegativeFloat = 5.5
    """The delay for each vehicle of a queue, times the fraction of its saturation flow that is lost by yielding."""
    overflow_margin: PositiveFloat = 0.83
    overflow_scale: PositiveFloat = 1.15
    """At degree of saturation x, the mean random overflow queue is scale (x - x0) / (1 - x), where
    x0 = 1 - margin / n^(1/4) and n is the capacity of one green in vehicles."""
    yield_overflow_margin: NonNegativeFloat = 0.85
    """Added to the margin in proportion to the saturation flow lost by yielding, since gaps vary between cycles."""
    stop_loss_s: NonNegativeFloat = 2.8
    spillback_cost: NonNegativeFloat = 1.3
    """The number of vehicles delayed by each vehicle that exceeds its link's storage."""
    spillback_sigmas: NonNegativeFloat = 0.8
    """A queue spills back when its mean plus this many Poisson standard deviations exceeds its storage."""
    upstream_storage_share: NonNegativeFloat = 0.4
    """The share of the upstream edges that counts as storage. A queue there also blocks other lanes and side roads."""
    cruise_factor: PositiveFloat = 1.1
    """A platoon's travel time is this factor times the free-flow time, plus `acceleration_loss_s`."""
    acceleration_loss_s: NonNegativeFloat = 2.0
    dispersion: NonNegativeFloat = 0.1
    """The dispersion time constant is this factor times the travel time, plus `min_dispersion_s`."""
    min_dispersion_s: NonNegativeFloat = 1.0
    pooling_load_tolerance: NonNegativeFloat = 0.1
    typical_discharge: PositiveInt = 6
    """Vehicles per green, for the probability that a vehicle waiting for another phase blocks a shared lane."""


@dataclass(frozen=True)
class CalibrationParameters:
    capacity_sigma: PositiveFloat = 0.15
    """The prior scale of the log capacity factor. The next two fields give that of the extra delay."""
    extra_delay_sigma_s: PositiveFloat = 3.0
    extra_delay_sigma_s_per_m: NonNegativeFloat = 0.015
    log_delay_sigma: PositiveFloat = 0.2
    """The standard deviation of a link's log delay between runs."""
    max_effective_runs: PositiveFloat = 12
    """Caps the total run weight, since the flow model's errors are correlated between runs."""


@dataclass(frozen=True)
class GatParameters:
    dropout: NonNegativeFloat = 0.1
    learning_rate: PositiveFloat = 0.004
    nodes_per_step: PositiveInt = 400
    measure_weights: tuple[NonNegativeFloat, ...] = (1.0, 0.3, 0.3)
    """The loss weights of delay, stops and CO2."""
    steps_per_run: PositiveInt = 4
    """The step count is proportional to the run count, within `step_range`, to avoid overfitting a few runs."""
    step_range: tuple[PositiveInt, PositiveInt] = (20, 120)


@dataclass(frozen=True)
class KernelParameters:
    """The residual model's length scales, for a green's log share, the log cycle and a relative offset."""

    share_scale: PositiveFloat = 0.4
    cycle_scale: PositiveFloat = 0.4
    offset_scale_s: PositiveFloat = 9
    mean_variance: NonNegativeFloat = 2
    """The variance of a link's mean residual, relative to that of its plan-dependent residual."""


QUEUE = QueueParameters()
CALIBRATION = CalibrationParameters()
GAT = GatParameters()
KERNEL = KernelParameters()
