"""The adaptive policy's parameters. One set serves every network."""

from typing import NamedTuple

from graphtsc.networks.modes import TRANSIT_OCCUPANCY

HORIZON_S = 72


class RolloutParameters(NamedTuple):
    """A tuple, so that the compiled search can take it."""

    evaluations: int = 50
    """The schedules that a signal tries in each second in which it may change stage."""
    burst_s: float = 2.5
    """A lane without a queue can pass this many seconds of its saturation flow at once."""
    discount: float = 0.985
    """The weight of each second relative to the one before, since later predictions are less certain."""
    stop_cost_s: float = 3.0
    final_wait_s: float = 10.0
    """The further wait of a vehicle that is queued at the horizon, before its queue starts to move."""
    final_green_share: float = 0.5
    """The share of time in which such a queue then discharges."""
    change_cost_s: float = 1.0
    """For each change of stage, in addition to the steering's."""
    plan_price: float = 0.5
    """At a `plan_weight` of 1: the cost of a departure, for each second until its green in the base plan."""
    blocked_time_s: float = 7.0
    """A lane whose first vehicle stands for this much green is blocked in that stage."""
    blocked_memory_s: int = 40


class EstimationParameters(NamedTuple):
    saturation_flow_vps: float = 0.5
    vehicle_spacing_m: float = 7.5
    acceleration_mps2: float = 2.0
    deceleration_mps2: float = 12.0
    """A vehicle that would have to brake harder than this passes a green that ends. No doubtful case is counted."""
    latency_s: float = 1.0
    """The assumed age of a detection."""
    lead_s: float = 0.7
    """A vehicle needs its green this long before it reaches the stop line, or it brakes."""
    passed_count: float = 0.3
    """On green, the vehicles that have passed a stop-line loop but are not yet counted."""
    miss_rate: float = 0.05
    """The assumed share of vehicles that are not detected."""
    flow_memory_s: float = 600.0
    lane_keeping_m: float = 200.0
    """Over this distance from a stop line, the chance that a vehicle keeps its lane falls to 1/e."""
    platoon_lag_s: float = 3.0
    dispersion: float = 0.25
    """A platoon takes `platoon_lag_s` longer than the speed limit allows, and spreads over this share of its time."""
    coupling: float = 0.5
    """The share of a vehicle's predicted wait at the next signal that is charged to its departure."""
    critical_gap_s: float = 6.0
    """A permissive movement's capacity falls by the chance that a gap in its opposing flow is shorter than this."""
    blocking_exponent: float = 5.0
    """A shared lane discharges at the share of its vehicles that have a green, to this power."""
    gap_s: float = 2.0
    """A stop-line loop that is empty for this long shows a gap."""
    green_gap_decay: float = 0.6
    red_gap_decay: float = 0.05
    """The share of a lane's estimated queue that is dropped in each second of a gap."""
    min_platoon_queue: float = 0.5
    """The least queue that is assumed while vehicles wait on a stop-line loop, or then cross it without a gap."""
    hidden_growth: float = 1.2
    max_hidden: float = 50.0
    """A queue beyond the detection range grows at `hidden_growth` times its lane's flow, up to `max_hidden`."""
    clear_s: float = 3.0
    """That queue has ended once the far end of the range has been empty for this long."""
    storage_price: float = 0.8
    """The extra cost of a queue that fills its link to the upstream signal, relative to that of a short one."""
    blocking_price: float = 8.0
    """The cost of a queue that feeds a full link is divided by one plus this."""
    bus_weight: float = float(TRANSIT_OCCUPANCY)
    """A bus or tram counts as this many cars."""
    silence_timeout_s: int = 300
    """A signal without any detection for this long runs its installed program."""
    missed_vehicle_limit: float = 30.0
    """A lane's detection has failed once it has missed this many vehicles at its usual flow."""
