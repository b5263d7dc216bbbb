"""Detection of faulty loops and blocked lanes."""

import numpy as np

from graphtsc.networks.arrays import Bools, Floats, Ints
from graphtsc.twin.estimation.frames import Frame
from graphtsc.twin.estimation.parameters import HealthParameters
from graphtsc.twin.estimation.stations import CountStations, divide_or_nan

STATES = ("healthy", "silent", "stuck on", "stuck off", "chattering", "lane blocked")
HEALTHY, SILENT, STUCK_ON, STUCK_OFF, CHATTERING, BLOCKED = range(len(STATES))
MAX_COUNT_PER_LANE = 60
"""Vehicles per minute: twice a lane's capacity."""
_BASELINE_STATISTICS = ("counted", "exposure", "age", "occupancy", "dispersion")
_RUN_STATISTICS = (
    "idle",
    "idle_exposure",
    "idle_squares",
    "missed",
    "diverted",
    "rise",
    "occupied",
    "others",
    "silent",
    "plausible",
)
"""Sums over the current run of ticks in which a detector is idle, fully occupied, silent or plausible."""


class DetectorHealthMonitor:
    """Compares each loop with its baseline and its neighbours, since congestion or low demand is not a fault."""

    def __init__(self, parameters: HealthParameters) -> None:
        self._parameters = parameters
        self.state: Ints = np.zeros(0, np.int64)
        self._statistics: dict[str, Floats] = {name: np.zeros(0) for name in _BASELINE_STATISTICS + _RUN_STATISTICS}

    @property
    def typical_share(self) -> Floats:
        """Each detector's count as a share of the network's mean count. NaN until it has counted in three ticks."""
        return divide_or_nan(self._statistics["counted"], self._statistics["exposure"] * (self._statistics["age"] >= 3))

    @property
    def idle_ticks(self) -> Floats:
        """The ticks since each detector last counted a vehicle."""
        return self._statistics["idle"]

    @property
    def suspect(self) -> Bools:
        """The loops that have missed too many vehicles to be used in a forecast, even if not yet classed as faulty."""
        has_missed = self._compute_surprise() > self._parameters.suspect_missed_vehicles
        return np.asarray(has_missed & (self.idle_ticks >= self._parameters.red_ticks - 1) & (self.state != BLOCKED))

    def classify_frame(self, frame: Frame, stations: CountStations) -> Bools:
        """Updates `state`, and returns which of the frame's counts are usable as measurements of demand."""
        if added := len(frame.counts) - len(self.state):
            self.state = np.pad(self.state, (0, added))
            self._statistics = {name: np.pad(values, (0, added)) for name, values in self._statistics.items()}
        stats, state, parameters = self._statistics, self.state, self._parameters
        counts, present = np.nan_to_num(frame.counts), np.isfinite(frame.counts)
        chatters = frame.counts > MAX_COUNT_PER_LANE * stations.lanes_covered
        trusted, full = present & ~chatters & (state == HEALTHY), (frame.occupancy_percent >= 99) & (frame.counts <= 1)
        level = float(counts[trusted].mean()) if trusted.any() else 0.0
        expected = self._accumulate_missed(frame, stations, trusted, level)
        stats["silent"] = (stats["silent"] + 1) * ~present
        stats["occupied"] = occupied = np.where(present, (stats["occupied"] + 1) * full, stats["occupied"])
        stats["others"] = (stats["others"] + _sum_others(stations.detector_edge, counts * trusted)) * (occupied > 0)
        missing = (self._compute_surprise() > parameters.faulty_missed_vehicles) & (
            stats["idle"] >= parameters.red_ticks
        )
        plausible = present & ((counts > 0) | (state == CHATTERING))
        stats["plausible"] = (stats["plausible"] + plausible) * ~(chatters | full | missing)

        state[((state == SILENT) & present) | (stats["plausible"] >= parameters.recovery_ticks)] = HEALTHY
        # A failed loop's traffic disappears from the counts. A blocked lane's traffic moves to the adjacent lanes.
        crowded = (stats["diverted"] > 0) & (stats["rise"] > parameters.occupancy_rise_points * stats["idle"])
        blocked = crowded | (stats["diverted"] > parameters.diverted_share * stats["missed"])
        state[missing] = np.where(blocked, BLOCKED, STUCK_OFF)[missing]
        road_flows = stats["others"] > 2 * occupied
        state[occupied >= np.where(road_flows, parameters.red_ticks + 1, parameters.jam_ticks)] = STUCK_ON
        state[chatters] = CHATTERING
        state[stats["silent"] >= parameters.silent_ticks] = SILENT
        self._update_baseline(frame, stations, level, expected)
        return np.asarray(present & (((state == HEALTHY) & (occupied < parameters.red_ticks)) | (state == BLOCKED)))

    def _compute_surprise(self) -> Floats:
        """The negative log-probability that a working loop misses as many vehicles as each has in its idle run.

        For Poisson traffic at a known rate, it is the number of missed vehicles. It is less for a loop whose vehicles
        come in platoons (a negative binomial), and for one whose rate rests on few vehicles (a gamma posterior).
        """
        stats = self._statistics
        excess = np.maximum(1e-6, np.nan_to_num(divide_or_nan(stats["dispersion"], stats["counted"])) - 1)
        sample = np.maximum(stats["counted"], 1)
        missed = np.where(np.isfinite(self.typical_share), sample * np.log1p(stats["missed"] / sample), stats["missed"])
        return np.asarray(missed * np.log1p(excess) / excess)

    def _accumulate_missed(self, frame: Frame, stations: CountStations, trusted: Bools, level: float) -> Floats:
        """While a loop is idle: the vehicles that it should have counted, and what its neighbours gained.

        Returns each loop's expected count in this tick.
        """
        stats, station, edge = self._statistics, stations.detector_station + 1, stations.detector_edge
        parameters = self._parameters
        counts, typical = np.nan_to_num(frame.counts) * trusted, self.typical_share * level
        normal, known = np.nan_to_num(typical) * trusted, np.isfinite(typical)
        lanes, edge_counts = _sum_others(station, 1.0 * trusted), _sum_others(edge, counts)
        activity = np.nan_to_num(divide_or_nan(edge_counts, _sum_others(edge, normal)))
        # Drivers spread over the lanes of one station. A rise in other turns predicts nothing for an exclusive lane.
        activity = np.clip(activity, parameters.min_activity, np.where(lanes > 0, 2, 1))
        shared = parameters.new_loop_share * divide_or_nan(_sum_others(station, counts), lanes)
        assumed = np.where(lanes > 0, shared, parameters.min_turn_share * edge_counts)
        expected = np.where(known, typical * activity, assumed) * (station > 0)
        own_rise = np.nan_to_num(frame.occupancy_percent - stats["occupancy"]) * trusted
        rise = _sum_others(station, own_rise) / np.maximum(lanes, 1)
        empty, moving = (frame.counts == 0) & ~(frame.occupancy_percent > 1), frame.counts > 0
        stats["idle"] = (stats["idle"] + np.isfinite(frame.counts)) * ~moving
        diverted = _sum_others(station, counts - normal) * known
        for name, values in (("missed", expected), ("diverted", diverted), ("rise", rise)):
            stats[name] = (stats[name] + values * empty) * ~moving
        return np.asarray(expected)

    def _update_baseline(self, frame: Frame, stations: CountStations, level: float, expected: Floats) -> None:
        """An idle run enters a loop's baseline only when a vehicle ends it, so that a fault never becomes typical."""
        stats, decay = self._statistics, self._parameters.baseline_decay
        healthy, moving = self.state == HEALTHY, frame.counts > 0
        exposure = (stats["idle_exposure"] + level * np.isfinite(frame.counts)) * healthy
        updated = moving & healthy & (_sum_others(stations.detector_station + 1, 1.0 * (self.state == BLOCKED)) == 0)
        errors = np.nan_to_num(frame.counts - expected) * np.isfinite(self.typical_share)
        squares = (stats["idle_squares"] + errors**2) * healthy
        stats["dispersion"] = np.where(updated, stats["dispersion"] * decay + squares, stats["dispersion"])
        stats["idle_squares"] = squares * ~moving
        stats["counted"] = np.where(updated, stats["counted"] * decay + frame.counts, stats["counted"])
        stats["exposure"] = np.where(updated, stats["exposure"] * decay + exposure, stats["exposure"])
        stats["age"], stats["idle_exposure"] = stats["age"] + updated, exposure * ~moving
        rate = np.maximum(1 - decay, 1 / np.maximum(stats["age"], 1)) * updated
        stats["occupancy"] = stats["occupancy"] + rate * np.nan_to_num(frame.occupancy_percent - stats["occupancy"])


def _sum_others(groups: Ints, values: Floats) -> Floats:
    """For each item, the sum over the others in its group."""
    return np.asarray(np.bincount(groups, values)[groups] - values)
