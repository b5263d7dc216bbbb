"""The signals as the search sees them: their stages, the changes between them, and each queue's discharge rates."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from graphtsc.networks.arrays import Floats, Ints, compute_offsets
from graphtsc.networks.signal import GREEN
from graphtsc.networks.signal_model import SignalModel
from graphtsc.networks.stage_changes import StageChanges
from graphtsc.networks.timeline import Timeline
from graphtsc.optimizer.adaptive.parameters import EstimationParameters
from graphtsc.optimizer.adaptive.search import MAX_GREENS, SUCCESSOR
from graphtsc.optimizer.adaptive.state import Records, TrafficState
from graphtsc.optimizer.adaptive.topology import QueueTopology

MIN_PERMISSIVE_FACTOR = 0.2
"""The least share of the saturation flow at which a movement yields."""
REACTION_S, DISCHARGE_SPEED_MPS = 1, 10
"""A headway is `REACTION_S` plus the time to pass. A turn that is slower than a discharging queue takes longer."""
MAX_CYCLE_S = 256
INTEGER_FIELDS = (
    *("first_queue", "queue_count", "first_stage", "stage_count", "first_rate", "row_count"),
    *("first_change", "change_size", "may_skip", "has_loops", "plan_start_s", "plan_cycle_s"),
    *("is_controlled", "previous_stage", "stage", "stage_start_s", "scheduled_start_s"),
)
SIGNAL = np.dtype([*((name, np.int64) for name in INTEGER_FIELDS), ("plan_weight", float), ("change_cost_s", float)])


class Junctions(NamedTuple):
    """The tables of all signals, concatenated. `signals` has the index at which each signal's part starts."""

    signals: Records
    stages: Ints
    changes: Ints
    """As in `search.Junction`."""
    rates_vps: Floats
    blocked_until_s: Floats
    """Rows by queues."""
    schedules: Ints
    plan_waits_s: Floats
    """For each queue and second of the base plan's cycle: how much longer than usual it is until that plan's green."""


class JunctionModel:
    """One signal's queues, and their discharge rates in each state."""

    def __init__(self, model: SignalModel, topology: QueueTopology, index: int, changes: StageChanges) -> None:
        self._model, movement_queue = model, topology.layout.movement_queue
        self.queues = slice(*topology.first_queue[index : index + 2])
        self.movements = slice(*np.searchsorted(movement_queue, topology.first_queue[index : index + 2]))
        self.stages = list(changes)
        self.stage_rows = {stage: row for row, stage in enumerate(changes)}
        between = dict.fromkeys(s for targets in changes.values() for change in targets.values() for s in change.states)
        states = [*(model.states[stage] for stage in changes), *between]
        self.rows = {state: row for row, state in enumerate(states)}
        self.row_count = len(states)
        connections = topology.connections[self.movements]
        self.link_indices = np.array([c.link_index for c in connections])
        self.saturation_factors: Floats = np.ones(len(connections))
        self._speeds_mps = np.minimum([c.speed_mps for c in connections], DISCHARGE_SPEED_MPS)
        self._is_green = np.array([[state[c.link_index] in GREEN for c in connections] for state in states], float)
        self._is_permissive = np.array([[state[c.link_index] == "g" for c in connections] for state in states])
        self._yields = np.array([[foe.link_index in c.yields_to for c in connections] for foe in connections], float)
        self._queue_of = movement_queue[self.movements]
        self.membership = 1.0 * (self._queue_of[:, None] == np.arange(self.queues.start, self.queues.stop))
        longest_s = max(len(change.states) for targets in changes.values() for change in targets.values())
        self.changes = np.full((len(changes), len(changes), 1 + longest_s), -1)
        self.successors = [self.stage_rows[next(iter(targets))] for targets in changes.values()]
        for source, targets in changes.items():
            for target, change in targets.items():
                values = [len(change.states), *(self.rows[state] for state in change.states)]
                self.changes[self.stage_rows[source], self.stage_rows[target], : len(values)] = values

    def compute_rates_vps(self, state: TrafficState, parameters: EstimationParameters) -> Floats:
        """Rows by queues."""
        shares, spacing_m = state.movements["share"][self.movements], parameters.vehicle_spacing_m
        opposing_vps = (self._is_green * shares * state.queues["flow_vps"][self._queue_of]) @ self._yields
        gaps = np.maximum(MIN_PERMISSIVE_FACTOR, np.exp(-parameters.critical_gap_s * opposing_vps))
        turn_factors = (REACTION_S + spacing_m / DISCHARGE_SPEED_MPS) / (REACTION_S + spacing_m / self._speeds_mps)
        factors = np.where(self._is_permissive, gaps, 1) * turn_factors * self.saturation_factors
        green_share = (self._is_green * shares) @ self.membership
        headways = (self._is_green * shares / factors) @ self.membership
        factors = green_share ** (1 + parameters.blocking_exponent) / np.maximum(headways, 1e-9)
        return parameters.saturation_flow_vps * np.where(green_share > 0, np.maximum(factors, 0.01), 0)

    def compute_plan_waits_s(self, timeline: Timeline) -> Floats:
        """Queues by seconds of the plan's cycle, as `Junctions.plan_waits_s`."""
        states, rows = np.unique(self._model.list_planned_states(timeline.timing)[:MAX_CYCLE_S], return_inverse=True)
        greens = np.array([[state[link] in GREEN for link in self.link_indices] for state in states.tolist()])
        is_red = (greens @ self.membership == 0)[rows].T
        cycle_s = is_red.shape[1]
        green_s = np.where(np.tile(is_red, 2), 2 * cycle_s, np.arange(2 * cycle_s))
        waits_s = np.minimum.accumulate(green_s[:, ::-1], axis=1)[:, ::-1][:, :cycle_s] - np.arange(cycle_s)
        return np.asarray(waits_s - waits_s.mean(axis=1, keepdims=True))


def pack_junctions(models: Sequence[JunctionModel], queue_count: int) -> Junctions:
    signals = np.zeros(len(models), SIGNAL)
    signals["first_queue"] = [model.queues.start for model in models]
    signals["queue_count"] = [model.queues.stop - model.queues.start for model in models]
    signals["stage_count"] = [len(model.stages) for model in models]
    signals["row_count"] = [model.row_count for model in models]
    signals["change_size"] = [model.changes.shape[2] for model in models]
    signals["may_skip"] = [(model.changes[..., 0] >= 0).sum() > len(model.stages) for model in models]
    rate_counts = signals["row_count"] * signals["queue_count"]
    signals["first_stage"] = compute_offsets(signals["stage_count"])[:-1]
    signals["first_rate"] = compute_offsets(rate_counts)[:-1]
    signals["first_change"] = compute_offsets([model.changes.size for model in models])[:-1]
    stages = np.zeros((signals["stage_count"].sum(), SUCCESSOR + 1), np.int64)
    stages[:, SUCCESSOR] = np.concatenate([model.successors for model in models])
    changes, schedules = np.concatenate([m.changes.ravel() for m in models]), np.full((len(models), MAX_GREENS, 2), -1)
    rates_vps, blocked_until_s = np.zeros((2, rate_counts.sum()))
    return Junctions(
        signals,
        stages,
        changes,
        rates_vps,
        blocked_until_s,
        schedules,
        np.zeros((queue_count, MAX_CYCLE_S), np.float32),
    )
