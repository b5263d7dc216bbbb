"""The policies that time one signal: fixed-time, actuated, and under a network policy's requests."""

import math
from collections.abc import Mapping

import pydantic
from pydantic import NonNegativeFloat

from graphtsc.networks.policy import ActiveInterval, Detections, EndRequest, Zone
from graphtsc.networks.roads import Network
from graphtsc.networks.signal import NO_MAXIMUM_S, Signal
from graphtsc.networks.signal_model import Lane, SignalModel
from graphtsc.networks.timeline import Timeline

MAX_RECOVERY_CYCLES = 4


class FixedTimePolicy:
    def request_end(self, model: SignalModel, timeline: Timeline, active: ActiveInterval) -> EndRequest:
        """A signal that is out of step takes the shorter way back, unless its greens' limits make that too slow."""
        start_s, end_s, cycle = timeline.find_nearest_span(*active)
        if (lag_s := active.start_s - start_s) and _is_other_way_faster(model.signal, sum(cycle), lag_s):
            end_s = timeline.find_nearest_span(active.interval, start_s + round(math.copysign(sum(cycle), lag_s))).end_s
        return EndRequest(end_s, end_s, is_on_schedule=not lag_s)

    def requests_extension(self, model: SignalModel, timeline: Timeline, interval: int, detections: Detections) -> bool:
        return False


FIXED_TIME = FixedTimePolicy()


def _is_other_way_faster(signal: Signal, cycle_s: float, lag_s: int) -> bool:
    """A signal that lags can also wait for the next cycle, and one that leads can catch up with the previous one."""
    if cycle_s < sum(signal.shortest_s):
        return False
    # While a signal is out of step, fractional minimums round up.
    shortening_s, extension_s = cycle_s - sum(map(math.ceil, signal.shortest_s)), sum(signal.longest_s) - cycle_s
    direct_s, other_s = (shortening_s, extension_s) if lag_s > 0 else (extension_s, shortening_s)
    return abs(lag_s) > MAX_RECOVERY_CYCLES * direct_s and abs(lag_s) * other_s > (cycle_s - abs(lag_s)) * direct_s


@pydantic.dataclasses.dataclass(frozen=True)
class ActuationParameters:
    moving_speed_mps: NonNegativeFloat = 1
    """Only a vehicle above this speed extends a green."""
    call_lead_s: NonNegativeFloat = 3
    """The travel time before its stop line from which a vehicle calls for a green."""


class ActuatedPolicy(FixedTimePolicy):
    """The actuation of docs/protocol.md. Transition cycles run as fixed-time."""

    def __init__(self, network: Network, parameters: ActuationParameters | None = None) -> None:
        self._network = network
        self._parameters = parameters or ActuationParameters()
        self._zones: dict[tuple[str, int, float], tuple[list[Zone], list[Zone]]] = {}

    def request_end(self, model: SignalModel, timeline: Timeline, active: ActiveInterval) -> EndRequest:
        (interval, start_s), timing = active, timeline.timing
        assert timing.actuation
        if timing.runs_free and (not timeline.cycles or start_s >= timeline.in_step_s):
            min_s = math.ceil(timing.actuation.min_s[interval])
            return EndRequest(start_s + min_s, start_s + max(min_s, int(timing.actuation.max_s[interval])))
        if timing.actuation.windows_s and interval in model.stages:
            _, end_s, cycle = timeline.find_nearest_span(interval, start_s)
            if cycle == timing.durations_s:
                cycle_start_s = end_s - sum(cycle[: interval + 1])
                earliest_s, latest_s = timing.actuation.windows_s[interval]
                return EndRequest(round(cycle_start_s + earliest_s), round(cycle_start_s + latest_s))
        return super().request_end(model, timeline, active)

    def requests_extension(self, model: SignalModel, timeline: Timeline, interval: int, detections: Detections) -> bool:
        """Extend while a served vehicle moves, or nobody calls. A failed detector does both: it extends, and calls."""
        assert timeline.timing.actuation
        served, calling = self._get_zones(model, interval, timeline.timing.actuation.lead_s or 0)
        speeds_mps, failed = detections.zone_speeds_mps, detections.failed_lanes
        if any(
            zone[0].lane in failed or (speeds_mps[zone] or 0) > self._parameters.moving_speed_mps for zone in served
        ):
            return True
        if model.signal.program.crossings or not calling:  # Pedestrians are not detected, so they always call.
            return False
        return not any(zone[0].lane in failed or speeds_mps[zone] is not None for zone in calling)

    def _get_zones(self, model: SignalModel, interval: int, lead_s: float) -> tuple[list[Zone], list[Zone]]:
        if (key := (model.signal.id, interval, lead_s)) not in self._zones:
            stage = model.stages[interval]
            served = [self._build_zone(lane, lead_s) for lane in stage.served_lanes]
            calling = [self._build_zone(lane, self._parameters.call_lead_s) for lane in stage.calling_lanes]
            self._zones[key] = served, calling
        return self._zones[key]

    def _build_zone(self, lane: Lane, lead_s: float) -> Zone:
        return tuple(self._network.get_upstream_segments(*lane, lead_s * self._network.edges[lane[0]].speed_mps))


class ExternalPolicy:
    """Relays `Requests.extensions`, within the sequencer's limits alone."""

    def __init__(self) -> None:
        self.extensions: Mapping[str, bool] = {}

    def request_end(self, model: SignalModel, timeline: Timeline, active: ActiveInterval) -> EndRequest:
        return EndRequest(active.start_s, active.start_s + int(NO_MAXIMUM_S))

    def requests_extension(self, model: SignalModel, timeline: Timeline, interval: int, detections: Detections) -> bool:
        return self.extensions[model.signal.id]
