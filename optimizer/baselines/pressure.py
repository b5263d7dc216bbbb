"""MaxPressure, and the observation of each stage's traffic that it shares with the learning baselines."""

from bisect import bisect_left
from collections.abc import Mapping

import numpy as np

from graphtsc.networks.arrays import Bools, Floats, Ints
from graphtsc.networks.policy import ActiveInterval, Detections, Requests
from graphtsc.networks.roads import Network, Segment

OBSERVATIONS = IN_RANGE, HALTED, TOTAL, HALTED_DOWNSTREAM = range(4)
"""The last axis of an observation: counts of vehicles. The first three are a `TrackCounts`."""


class StageObserver:
    """Counts the vehicles upstream and downstream of each stage of each unlocked fixed-time signal."""

    def __init__(self, network: Network, range_m: float) -> None:
        self.signals = [s for s in network.signals.values() if s.adjustable and not s.program.is_actuated]
        self.max_stage_count = max((len(signal.adjustable) for signal in self.signals), default=1)
        signal_index = {signal.id: index for index, signal in enumerate(self.signals)}
        segments = dict[Segment, int]()
        # The weight of each segment, by the indices of signal, stage and segment.
        upstream: dict[tuple[int, int, int], float] = {}
        downstream: dict[tuple[int, int, int], float] = {}
        for (source, target), connections in network.movements.items():
            for connection in connections:
                if connection.signal is None or connection.signal not in signal_index:
                    continue
                model, exits = network.signal_models[connection.signal], network.edges[target].lanes
                is_green = model.get_green_mask([connection.link_index])
                for stage_index, (interval, stage) in enumerate(model.stages.items()):
                    if not is_green[interval]:
                        continue
                    key = signal_index[connection.signal], stage_index
                    # A shared lane discharges only until a vehicle whose link is red reaches the stop line.
                    weight = stage.green_shares[source, connection.lane] ** 4
                    for segment in network.get_upstream_segments(source, connection.lane, range_m):
                        upstream[*key, segments.setdefault(segment, len(segments))] = weight
                    for segment in (network.get_upstream_segments(target, lane, range_m)[0] for lane in exits):
                        downstream[*key, segments.setdefault(segment, len(segments))] = 1 / len(exits)
        self._segments = list(segments)
        self._upstream = np.array(list(upstream), np.int64).reshape(-1, 3).T
        self._upstream_weights = np.array(list(upstream.values()))[:, None]
        self._downstream = np.array(list(downstream), np.int64).reshape(-1, 3).T
        self._downstream_weights = np.array(list(downstream.values()))

    def observe_traffic(self, detections: Detections, active: Mapping[str, ActiveInterval]) -> tuple[Floats, Floats]:
        """Signals by stages (the current or next one first) by `OBSERVATIONS`; and each signal's elapsed green."""
        counts = np.array([detections.tracks[segment] for segment in self._segments], float).reshape(-1, 3)
        observation = np.zeros((len(self.signals), self.max_stage_count, len(OBSERVATIONS)))
        upstream = counts[self._upstream[2]] * self._upstream_weights
        downstream = counts[self._downstream[2], HALTED] * self._downstream_weights
        np.add.at(observation[..., :HALTED_DOWNSTREAM], tuple(self._upstream[:2]), upstream)
        np.add.at(observation[..., HALTED_DOWNSTREAM], tuple(self._downstream[:2]), downstream)
        elapsed_s = np.zeros(len(self.signals))
        for index, signal in enumerate(self.signals):
            interval, start_s = active.get(signal.id, (0, detections.time_s))
            stages = observation[index, : len(signal.adjustable)]
            stages[:] = np.roll(stages, -int(np.searchsorted(signal.adjustable, interval)), axis=0)
            elapsed_s[index] = detections.time_s - start_s if interval in signal.adjustable else 0
        return observation, elapsed_s

    def build_stage_requests(self, steps: Ints, active: Mapping[str, ActiveInterval]) -> Requests:
        """`steps` is each signal's next stage, as an index into its observation. 0 keeps the current one."""
        stages: dict[str, int | None] = {}
        for signal, step in zip(self.signals, steps.tolist(), strict=True):
            current = bisect_left(signal.adjustable, active[signal.id].interval) if signal.id in active else 0
            stages[signal.id] = signal.adjustable[(current + step) % len(signal.adjustable)] if step else None
        return Requests(stages=stages)

    def build_requests(self, extends: Bools) -> Requests:
        return Requests({signal.id: bool(value) for signal, value in zip(self.signals, extends, strict=True)})


class MaxPressure:
    """Extends a green while no other stage has more than `margin` times its pressure.

    With `may_skip`, the other stage with the most pressure follows; otherwise stages keep their order.
    A blocked vehicle in a shared lane sustains the pressure, so a green also ends after `longest_s`.
    """

    period_s, needs_loops = 2, False

    def __init__(self, network: Network, margin: float, range_m: float, longest_s: int, may_skip: bool = False) -> None:
        self._may_skip = may_skip
        self._stages, self._margin, self._longest_s = StageObserver(network, range_m), margin, longest_s

    def compute_requests(self, detections: Detections, active: Mapping[str, ActiveInterval]) -> Requests:
        observation, elapsed_s = self._stages.observe_traffic(detections, active)
        in_range = observation[..., IN_RANGE]
        pressures = np.maximum(in_range - 0.25 * observation[..., HALTED_DOWNSTREAM], 0.1 * in_range)
        extends = self._margin * pressures[:, 0] >= pressures.max(axis=1)
        extends &= elapsed_s < self._longest_s
        if not self._may_skip:
            return self._stages.build_requests(extends)
        pressures[:, 0] = -1
        return self._stages.build_stage_requests(np.where(extends, 0, pressures.argmax(axis=1)), active)

    def get_record(self) -> None:
        return None
