"""The parameters of planning and training that are not user settings."""

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from pydantic.dataclasses import dataclass

from graphtsc.networks.readings import TICK_S


@dataclass(frozen=True)
class VerificationParameters:
    max_pairs: PositiveInt = 10
    """At most the ensemble's `check_count`, so that the pairs are independent."""
    prior_gain_sigma: PositiveFloat = 1.2
    prior_pair_count: PositiveInt = 2
    """The prior standard deviation of one pair's gain is sigma / sqrt(vehicles), and weighs as this many pairs."""
    first_pair_z_score: PositiveFloat = 4.0
    final_z_score: PositiveFloat = 2.5
    """Standard errors by which the gain must exceed zero: to stop after the first pair, and otherwise."""
    replacement_z_score: PositiveFloat = 1.3
    """Replaces `final_z_score` if the baseline is the daemon's own plan, which is only an older forecast's result."""
    min_approach_vehicles: PositiveInt = 5
    """Approaches with fewer vehicles are not compared."""
    max_crossing_harm_s: PositiveFloat = 60
    """The most that a plan may add to a crossing's mean wait. Unlike `max_harm_s`, it applies offline too."""
    range_z_score: PositiveFloat = 1.65
    """A gain's range is a 90% prediction interval over demands and seeds, which leaves a share for model error."""


@dataclass(frozen=True)
class ConsensusParameters:
    min_gain_to_loss: PositiveFloat = 4
    """A ratio of sums, not a vote, so that two members' small losses do not veto the relief of a jam."""
    long_cycle_factor: PositiveFloat = 1.5
    """Delay is nearly flat up to this multiple of Webster's cycle, so a longer one depends on an unusual demand."""
    long_cycle_saturation: PositiveFloat = 0.8
    """Such a cycle is considered only if a link is more saturated than this under Webster's."""


@dataclass(frozen=True)
class ReplanningParameters:
    latency_s: PositiveInt = TICK_S
    large_network_latency_s: PositiveInt = 2 * TICK_S
    """From the snapshot to the start of the transition. A network is large if its budget is `min_runs`."""
    horizon_s: PositiveInt = 1020
    """The length of a verification run: the latency, the transition, and the rest of a 15-minute hold."""
    transition_cost: NonNegativeFloat = 0.03
    """The share of cost by which a full search's plan must beat an incremental one, whose transition is shorter."""
    incremental_sweeps: PositiveInt = 48
    max_attempts: PositiveInt = 3
    harm_weight_factor: PositiveFloat = 3
    """Each further attempt multiplies the weight of every harmed approach by this."""
    vehicle_budget: PositiveInt = 9000
    min_runs: PositiveInt = 2
    """One plan's SUMO runs are `vehicle_budget` / running vehicles, and at least `min_runs`."""
    scarce_run_count: PositiveInt = 8
    """With fewer runs, a plan is verified only if its predicted gain also covers `transition_cost`."""


@dataclass(frozen=True)
class TrainingParameters:
    round_size: PositiveInt = 8
    spreads: tuple[PositiveFloat, ...] = (0.15, 0.4, 0.8)
    """The runs in a round of `train`, and the spreads of the Latin hypercube in successive rounds."""
    online_spread: PositiveFloat = 0.5
    vehicle_budget: PositiveInt = 6000
    min_runs: PositiveInt = 2
    max_runs: PositiveInt = 6
    """The daemon's round has `vehicle_budget` / running vehicles runs, within these limits."""
    warm_up_s: PositiveInt = 300
    measured_s: PositiveInt = 600
    latency_s: PositiveInt = 300
    large_network_latency_s: PositiveInt = 900
    """The simulated time after which a replay uses the new model. A network is large if its budget is `min_runs`."""
    history_rounds: PositiveInt = 3
    history_pairs: PositiveInt = 12
    """The numbers of earlier rounds, and of checks' pairs of runs, that a round also trains on."""


@dataclass(frozen=True)
class RefinementParameters:
    min_runs: PositiveInt = 4
    max_runs: PositiveInt = 104
    budget_vehicle_seconds: PositiveFloat = 175e6
    cost_doubling_edge_count: PositiveInt = 700
    """The default budget is in simulated vehicle-seconds, which do not depend on the machine's speed."""
    deadline_s: PositiveFloat = 265
    deadline_runs: PositiveInt = 60
    """On a slow machine the default budget ends after `deadline_s`, or the time of this many sequential runs."""
    round_size: PositiveInt = 4
    """Runs in a round of active learning. It is fixed, so that results do not depend on the number of workers."""
    annealing_sweeps: PositiveInt = 64
    gat_training_interval: PositiveInt = 3
    """The GAT is trained in every nth round; the flow model's calibration in every round."""
    accurate_link_error: NonNegativeFloat = 0.2
    """The default budget is left unused if the first run's error by link is below this and calibration adds no gain."""
    convergence_tolerance: NonNegativeFloat = 0.02
    stalled_runs: PositiveInt = 8
    min_improvement: NonNegativeFloat = 0.03
    """Active learning ends when the last `stalled_runs` lowered the cost by less than this share."""
    min_fine_tuning_runs: PositiveInt = 8
    fine_tuning_pairs: PositiveInt = 2
    adaptive_run_share: PositiveFloat = 0.6
    adaptive_runs_per_style: PositiveInt = 3
    """With `adaptive`, the choice of policies gets this share of the runs, and at most this many for each style."""


@dataclass(frozen=True)
class SelectionParameters:
    teleport_penalty_s: NonNegativeFloat = 600
    """The delay charged for each teleport, so that no plan gains from SUMO's removal of jammed vehicles."""
    min_alternatives: PositiveInt = 2
    max_alternatives: PositiveInt = 5
    """With `adaptive`, the daemon compares half as many forms of a plan as its check has runs, within these limits."""
    retuning_flow_change: NonNegativeFloat = 0.25
    """While flows are within this share of the running steering's, it compares its styles with one random other."""
    min_local_gain: NonNegativeFloat = 0.15
    """One run is noisy, so a signal leaves the best form only if another lowers the cost around it by this share."""


@dataclass(frozen=True)
class RingParameters:
    order_signal_steps: PositiveInt = 200
    min_order_steps: PositiveInt = 2
    """The search for phase orders has `order_signal_steps` / signals steps, and at least `min_order_steps`."""
    order_sweeps: PositiveInt = 32
    min_order_step_gain: NonNegativeFloat = 0.003
    min_order_gain: NonNegativeFloat = 0.02
    """The share of cost that one step must save, and that all must save for drivers to be given a new order."""


RINGS = RingParameters()
VERIFICATION, REPLANNING = VerificationParameters(), ReplanningParameters()
TRAINING, REFINEMENT = TrainingParameters(), RefinementParameters()
SELECTION, CONSENSUS = SelectionParameters(), ConsensusParameters()
