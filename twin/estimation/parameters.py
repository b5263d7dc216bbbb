"""The tunable parameters of estimation, with one object for each component."""

from typing import Annotated

from pydantic import BaseModel, Field, NonNegativeFloat, PositiveFloat, PositiveInt

Share = Annotated[float, Field(ge=0, le=1)]
ByCoverage = tuple[NonNegativeFloat, NonNegativeFloat]
"""A value for dense loops and one for sparse loops. `DemandEstimator.interpolate_by_coverage` selects between them."""


class _Parameters(BaseModel, frozen=True, extra="forbid", validate_default=True):
    pass


class HealthParameters(_Parameters, frozen=True):
    silent_ticks: PositiveInt = 5  # Without data, until a loop is silent.
    red_ticks: PositiveInt = 4  # Longer than any cycle, so a red light cannot explain a loop's state for this long.
    jam_ticks: PositiveInt = 30  # Of full occupancy, until a loop is stuck on even if its road does not flow.
    recovery_ticks: PositiveInt = 3  # Of plausible counts, until a faulty loop is healthy again.
    suspect_missed_vehicles: PositiveFloat = 8  # Until forecasts exclude a loop.
    faulty_missed_vehicles: PositiveFloat = 18  # Until it is stuck off or blocked.
    min_activity: Share = 0.15  # The weight of missed vehicles while the whole road is idle, as between platoons.
    new_loop_share: Share = 0.25  # The expected count of a loop with no baseline, relative to its neighbours'.
    min_turn_share: Share = 0.005  # The same for an exclusive lane, relative to its edge's: its turn may be unused.
    baseline_decay: Share = 1 - 1 / 45  # Per tick.
    diverted_share: Share = 0.35  # A lane is blocked if its neighbours gain this share of its traffic,
    occupancy_rise_points: PositiveFloat = 12  # or some of its traffic and this much occupancy.


class QueueEvidenceParameters(_Parameters, frozen=True):
    smoothing: Share = 0.25  # The newest tick's weight in each lane's error,
    lasting_smoothing: Share = 0.15  # and in that error's longer mean.
    speed_weight: NonNegativeFloat = 0.8  # Of a relative speed difference, in units of occupancy.
    blocked_range: tuple[Share, Share] = (0.5, 0.7)  # The street's occupancy, from a free lane to a blocked one.
    spillover_range: tuple[Share, Share] = (0.15, 0.3)  # A lasting error: from no evidence of spillover to full.


class TrackingParameters(_Parameters, frozen=True):
    """The excess is the demand that the mirror receives beyond the counts, as a share of them."""

    base_excess: Share = 0.1  # Below capacity, where the count error then removes it again.
    overload: Share = 0.4  # The prior for a saturated stop line.
    positive_error_gain: NonNegativeFloat = 1.8  # Excess per unit of `QueueEvidence`'s error, above zero
    negative_error_gain: NonNegativeFloat = 3.0  # and below it.
    spillover_error: NonNegativeFloat = 0.6  # The error that full evidence of spillover adds.
    noise_error: Share = 0.15  # Beyond this error, one side is fuller than the other.
    excess_range: tuple[float, float] = (-0.9, 0.8)
    deficit_gain: Share = 0.15  # The share of the mirror's cumulative count error that is corrected in a tick,
    deficit_decay: Share = 0.025  # the share that is discarded,
    capacity_error_decay: Share = 0.4  # and the further share if a difference in capacity explains it.
    max_deficit_ticks: PositiveFloat = 10  # The limit on that error, in ticks of the count.
    shortfall_smoothing: Share = 0.25  # The newest tick's weight in the count error per tick.
    red_queue_ticks: NonNegativeFloat = 0.7  # A queue of so many ticks of the count is not yet saturation.
    queue_growth_ticks: PositiveInt = 10  # The time constant of the mirror's queue growth.
    queue_decay: Share = 0.97  # Per tick, so that counting errors do not accumulate.
    evidence: QueueEvidenceParameters = QueueEvidenceParameters()


class CapacityParameters(_Parameters, frozen=True):
    tolerated_shortfall: Share = 0.02  # Of all counted vehicles. A mirror that is merely saturated misses fewer.
    gain: NonNegativeFloat = 3  # The fall in the log of the spacing, per tick and unit of shortfall beyond that.
    decay: Share = 1 - 1 / 360  # Per tick, towards SUMO's default car.
    min_spacing_factor: Annotated[float, Field(gt=0, le=1)] = 0.5  # About 2,300 vehicles per lane and hour of green.


class ConsistencyParameters(_Parameters, frozen=True):
    interval_ticks: PositiveInt = 3  # Between checks, each of which costs one fit
    fit_iterations: PositiveInt = 30  # of this length.
    fill_trip_times: PositiveFloat = 3  # Checks omit the ticks of this many mean trips at free flow, while roads fill.
    saturation_flow: PositiveFloat = 27  # Vehicles per lane and tick of green: what a link is assumed to pass,
    max_saturation_flow: PositiveFloat = 40  # and what no lane of cars exceeds.
    permissive_weight: Share = 0.35  # A turn across traffic in a permissive green, relative to `saturation_flow`.
    capacity_geh: PositiveFloat = 1.5  # A count is over capacity if it exceeds that maximum by this GEH.
    conservation_geh: PositiveFloat = 5  # It is inconsistent if the fit exceeds it by this GEH,
    conservation_ratio: Annotated[float, Field(gt=1)] = 2  # and by this factor.
    restoration_factor: Share = 0.5  # On those three margins, for a station that is excluded.
    max_share: Share = 0.1  # The limit on excluded stations.


class ForecastParameters(_Parameters, frozen=True):
    horizon_ticks: PositiveInt = 20
    slice_count: PositiveInt = 4
    history_ticks: PositiveInt = 60
    skipped_ticks: PositiveInt = 4  # After a reset, these are dropped as soon as two later ones exist.
    burst_ticks: PositiveFloat = 5  # The correlation times of short bursts,
    trend_ticks: PositiveFloat = 40  # and of trends.
    burst_sigmas: tuple[NonNegativeFloat, ...] = (0.03, 0.12, 0.25, 0.5)  # The candidates for their relative sizes,
    trend_sigmas: tuple[NonNegativeFloat, ...] = (0.04, 0.15, 0.35, 0.7)
    dispersions: tuple[PositiveFloat, ...] = (1, 2, 4)  # and for a road's variance over its mean, which cycles raise.
    total_dispersions: tuple[PositiveFloat, ...] = (1, 2, 4, 8)  # A vehicle is counted on several roads.
    lane_share_ticks: PositiveFloat = 15  # The time constant of each lane's share of its road.
    profile_days: PositiveInt = 5  # The memory of the daily profile.
    min_change: Share = 0.08  # A forecast has changed if it moves by this share of the flow,
    change_variance_share: PositiveFloat = 0.35  # and its squared change exceeds this share of both variances.
    reversion_factor: NonNegativeFloat = 5  # The installed plan's largest weight, per unit of error and 1 / √ticks.
    queue_sigma: NonNegativeFloat = 0.7  # The log-normal error of the queued demand that counts miss.
    in_transit_ticks: NonNegativeFloat = 1.5  # So many ticks of a station's count are moving, not queued.
    clearing_ticks: PositiveFloat = 12  # A plan should clear a standing queue in this time.


class EnsembleParameters(_Parameters, frozen=True):
    search_count: PositiveInt = 8
    check_count: PositiveInt = 10
    synthetic_sigma: NonNegativeFloat = 0.5  # The log-normal error of a turn's flow without a prior,
    prior_sigma: NonNegativeFloat = 0.25  # and with one.
    design_saturation: Share = 0.6  # The degree of saturation of an installed plan's links at its peak.
    prior_share: Share = 0.5  # The prior's weight against the fitted routes, so that no turn's flow is zero.


class AlarmParameters(_Parameters, frozen=True):
    smoothing: Share = 0.6  # The newest tick's weight. Counts per minute oscillate unless the cycle is a minute.
    budget_shares: PositiveInt = 10  # Of the false alarms: one each for local flow, delay, lane use and occupancy,
    wide_area_shares: PositiveInt = 6  # and these for the flows of wide areas, where a surge shows first.
    cordon_share: Share = 0.65  # Of a cordon station's traffic, over this share passes it first or last.
    warm_up_ticks: PositiveInt = 5  # Ignored, since the variance of a filling network would inflate the noise estimate.
    delay_correlation_ticks: PositiveFloat = 15  # Queues accumulate random arrivals, so delay drifts slowly.
    lane_noise: PositiveFloat = 0.6  # Below the binomial 1, since drivers balance the lanes.
    blocked_idle_ticks: PositiveInt = 3  # Without a count, before an alarm suggests that a lane is blocked.
    occupancy_noise: PositiveFloat = 2.2  # High, since occupancy jumps when a platoon meets a red light.


class GridlockParameters(_Parameters, frozen=True):
    window_ticks: PositiveInt = 10
    backlog_count_ratio: Share = 0.6  # Of simulated to measured counts: the threshold with an insertion backlog,
    teleport_count_ratio: Share = 0.9  # and with teleports.
    min_teleports: PositiveInt = 10  # SUMO teleports a vehicle that has been stopped for five minutes.
    min_teleport_share: Share = 0.01  # Of the running vehicles.


class EstimationParameters(_Parameters, frozen=True):
    unobserved_time_range_s: ByCoverage = (110, 150)
    """The mean trip's time on roads without a loop, up to which loops are dense and from which they are sparse."""
    history_ticks: PositiveInt = 60
    slow_ticks: PositiveInt = 12  # The time constant of the counts that the route pattern is fitted to,
    fast_ticks: ByCoverage = (1.5, 2)  # and of those that scale it in each tick.
    fit_iterations: PositiveInt = 30
    correction_iterations: PositiveInt = 10
    prior_reversion: ByCoverage = (0.05, 0.5)  # Per tick, the recovery of a route that congestion has down-weighted.
    warm_up_ticks: PositiveInt = 3  # Until the mirror's delays are used.
    fill_ticks: ByCoverage = (3, 7)  # Until the mirror's roads have filled, and its counts are scored.
    health: HealthParameters = HealthParameters()
    tracking: TrackingParameters = TrackingParameters()
    capacity: CapacityParameters = CapacityParameters()
    consistency: ConsistencyParameters = ConsistencyParameters()
    forecast: ForecastParameters = ForecastParameters()
    ensemble: EnsembleParameters = EnsembleParameters()
    alarms: AlarmParameters = AlarmParameters()
    gridlock: GridlockParameters = GridlockParameters()


DEFAULT_PARAMETERS = EstimationParameters()
