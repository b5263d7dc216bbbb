"""The adaptive policy of a network. It sees only detections, and only requests stages."""

from collections.abc import Mapping

import numpy as np

from graphtsc.networks.policy import Detections
from graphtsc.networks.readings import Detector
from graphtsc.networks.ring_model import build_control_models
from graphtsc.networks.roads import Network
from graphtsc.networks.signal import Adaptation
from graphtsc.networks.stage_changes import StageChanges
from graphtsc.networks.stage_sequencer import StageSequencer
from graphtsc.networks.timeline import Timeline
from graphtsc.optimizer.adaptive.decision import KEEP_STAGE, NO_INPUT, choose_stages, update_capacities
from graphtsc.optimizer.adaptive.forecast import update_forecast
from graphtsc.optimizer.adaptive.junction import JunctionModel, pack_junctions
from graphtsc.optimizer.adaptive.loops import LoopSensor
from graphtsc.optimizer.adaptive.parameters import EstimationParameters, RolloutParameters
from graphtsc.optimizer.adaptive.search import SUCCESSOR
from graphtsc.optimizer.adaptive.state import PRIOR_FLOW_VPS, PRIOR_TIME_S, PRIOR_TURN_COUNT, create_state
from graphtsc.optimizer.adaptive.topology import QueueTopology
from graphtsc.optimizer.adaptive.tracks import TrackSensor

RATE_UPDATE_S = 30
STEERED_TIME_S = 300
"""The daemon's flows weigh as much as this many seconds of the signal's own counts."""


class AdaptivePolicy:
    def __init__(
        self,
        network: Network,
        changes: Mapping[str, StageChanges],
        detectors: Mapping[str, Detector | None],
        estimation: EstimationParameters | None = None,
        rollout: RolloutParameters | None = None,
    ) -> None:
        """`changes` names the signals to control. Each needs a lane for road traffic."""
        self._estimation, self._rollout = estimation or EstimationParameters(), rollout or RolloutParameters()
        self._topology = topology = QueueTopology(network, list(changes), self._estimation.lane_keeping_m)
        self._state = state = create_state(topology.queue_count, len(topology.connections))
        state.queues["storage_m"] = topology.storage_m
        self._tracks = TrackSensor(topology, self._estimation)
        self._loops = LoopSensor(topology, detectors, self._estimation)
        self._index = {name: index for index, name in enumerate(changes)}
        models = build_control_models(network)
        self._models = [JunctionModel(models[n], topology, i, changes[n]) for n, i in self._index.items()]
        self._junctions = pack_junctions(self._models, topology.queue_count)
        is_covered = self._loops.has_stop_line | topology.is_crossing
        self._junctions.signals["has_loops"] = np.logical_and.reduceat(is_covered, topology.first_queue[:-1])
        self._windows: list[object] = [None] * len(changes)
        for name in changes:
            self.set_timeline(name, Timeline(network.signals[name].installed))
        # Compile now: later, that would hold up signals that are already under control.
        self.request_stages(Detections(0), {}, {})
        for index in range(len(changes)):
            self._update_rates(index)

    def set_timeline(self, signal: str, timeline: Timeline) -> None:
        """Give `signal` its base plan and steering. `timeline` counts the same seconds as `Detections.time_s`."""
        index, state, steering = self._index[signal], self._state, timeline.timing.adaptation or Adaptation()
        model, record = self._models[index], self._junctions.signals[index]

        def select_links(values: tuple[float, ...], default: float) -> np.ndarray:
            return np.array(values)[model.link_indices] if values else np.full(len(model.link_indices), default)

        flows_vps, prior_time_s = select_links(steering.flows_vph, 0) / 3600, STEERED_TIME_S * bool(steering.flows_vph)
        turn_weights = self._topology.turn_weights[model.movements]
        turn_counts = PRIOR_TURN_COUNT * turn_weights / (model.membership @ (turn_weights @ model.membership))
        turn_counts += prior_time_s * flows_vps
        state.movements["prior_count"][model.movements] = turn_counts
        queues = state.queues[model.queues]
        queues["prior_count"] = PRIOR_FLOW_VPS * PRIOR_TIME_S + prior_time_s * flows_vps @ model.membership
        queues["prior_time_s"] = PRIOR_TIME_S + prior_time_s
        queues["price"] = (
            (select_links(steering.prices, 1) * turn_counts) @ model.membership / (turn_counts @ model.membership)
        )
        model.saturation_factors = select_links(steering.saturation_factors, 1)
        record["plan_weight"], record["change_cost_s"] = steering.plan_weight, steering.change_cost_s
        if steering.plan_weight:
            waits_s = model.compute_plan_waits_s(timeline)
            self._junctions.plan_waits_s[model.queues, : waits_s.shape[1]] = waits_s
            record["plan_start_s"], record["plan_cycle_s"] = (
                timeline.sync_s + timeline.timing.offset_s,
                waits_s.shape[1],
            )

    def request_stages(
        self, detections: Detections, sequencers: Mapping[str, StageSequencer], states: Mapping[str, str]
    ) -> dict[str, int | None]:
        """The stage that each signal should change to now, or None. A signal without detections is left out."""
        now_s, state, models = detections.time_s, self._state, self._models
        for index in range(now_s % RATE_UPDATE_S, len(models), RATE_UPDATE_S):
            self._update_rates(index)
        displayed = [models[index].rows.get(states.get(name, ""), -1) for name, index in self._index.items()]
        update_capacities(self._junctions, np.array(displayed), state)
        self._tracks.observe_tracks(detections.vehicle_tracks, state)
        if self._loops.is_used:
            self._loops.observe_loops(detections.loop_readings, state)
        update_forecast(self._topology.layout, state, self._estimation)
        for name, index in self._index.items():
            sequencer = sequencers.get(name)
            if self._windows[index] is not (sequencer and sequencer.windows):
                self._follow_sequencer(index, sequencer)
        targets = choose_stages(self._junctions, state, now_s, self._estimation, self._rollout).tolist()
        return {
            name: None if target == KEEP_STAGE else model.stages[target]
            for name, model, target in zip(self._index, models, targets, strict=True)
            if target != NO_INPUT
        }

    def _update_rates(self, index: int) -> None:
        rates_vps = self._models[index].compute_rates_vps(self._state, self._estimation).ravel()
        first = self._junctions.signals["first_rate"][index]
        self._junctions.rates_vps[first : first + len(rates_vps)] = rates_vps

    def _follow_sequencer(self, index: int, sequencer: StageSequencer | None) -> None:
        model, record = self._models[index], self._junctions.signals[index]
        self._windows[index], record["is_controlled"] = sequencer and sequencer.windows, bool(sequencer)
        if sequencer:
            record["previous_stage"] = model.stage_rows[sequencer.previous_stage]
            record["stage"], record["stage_start_s"] = model.stage_rows[sequencer.stage], sequencer.stage_start_s
            limits_s = [(sequencer.min_stages_s[s], *sequencer.windows.get(s, (0, -1))) for s in model.stages]
            first = record["first_stage"]
            self._junctions.stages[first : first + len(limits_s), :SUCCESSOR] = limits_s
