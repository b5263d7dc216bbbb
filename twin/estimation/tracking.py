"""Estimation of the demand that counts miss, from the difference between simulated and measured loops.

Below capacity, the mirror's cumulative count follows the street's. A saturated stop line counts its capacity, not its
demand, so there the mirror receives what it can pass plus an assumed overload. Its queue then grows at the same rate
whatever its capacity is, until occupancy and speed show that the street's queue has cleared.
"""

import numpy as np

from graphtsc.networks.arrays import Bools, Floats, Ints
from graphtsc.twin.estimation.parameters import TrackingParameters
from graphtsc.twin.estimation.queue_evidence import QueueEvidence
from graphtsc.twin.estimation.stations import CountStations

QUEUE_NOISE_VEHICLES = 3


class CountTracker:
    def __init__(self, stations: CountStations, next_stations: Ints, parameters: TrackingParameters) -> None:
        self._stations, self._parameters = stations, parameters
        self._evidence = QueueEvidence(stations, next_stations, parameters.evidence)
        self._deficit, self._shortfall, self._unserved, self._growth = np.zeros((4, len(stations.stations)))
        self._has_occupancy: Bools = np.zeros(len(stations.stations), bool)
        self.shortfall_share = 0.0
        """The share of all counted vehicles that the mirror's saturated stations fail to pass."""

    def compute_queued_demand(self, counts: Floats, in_transit_ticks: float, clearing_ticks: float) -> Floats:
        """The vehicles per tick, beyond each station's `counts`, that clear its queue in `clearing_ticks`."""
        counts = np.nan_to_num(counts)
        growth = np.maximum(0, self._growth - np.sqrt(counts / self._parameters.queue_growth_ticks))
        standing = np.maximum(0, self._unserved - in_transit_ticks * counts - QUEUE_NOISE_VEHICLES)
        # Without occupancy, a queue in the mirror is no evidence of one on the street.
        return np.asarray((growth + standing * self._stations.is_complete / clearing_ticks) * self._has_occupancy)

    def update_queues(self, sent: Floats, passed: Floats) -> None:
        """By conservation, from the vehicles that the mirror received for each station and those that it counted."""
        growth, parameters = np.nan_to_num(sent - passed), self._parameters
        self._unserved = np.maximum(0, parameters.queue_decay * self._unserved + growth)
        self._growth += (growth - self._growth) / parameters.queue_growth_ticks

    def compute_corrections(self, measured: Floats, simulated: Floats, counts: Floats) -> Floats:
        """Vehicles to add to each station's `counts` in the next tick.

        `measured` and `simulated` are each detector's count, occupancy and speed in the last tick.
        """
        stations, parameters, counts = self._stations, self._parameters, np.nan_to_num(counts)
        standing = self._unserved - parameters.red_queue_ticks * counts - QUEUE_NOISE_VEHICLES
        saturation = np.clip(standing / (counts + QUEUE_NOISE_VEHICLES), 0, 1)
        error, spillover = self._evidence.compare_loops(measured, simulated, counts, saturation)
        self._has_occupancy = np.isfinite(error)
        error = np.nan_to_num(error) + parameters.spillover_error * spillover

        slot_errors = stations.compute_slot_counts(measured[:, 0] - simulated[:, 0])
        missed = stations.sum_by_station(np.nan_to_num(slot_errors))
        self._shortfall += parameters.shortfall_smoothing * (missed - self._shortfall)
        # If the mirror's loop is the emptier one, its vehicles are queued elsewhere, and other routes can replace them.
        at_capacity = saturation * np.clip(1 - error / parameters.noise_error, 0, 1)
        lacking = at_capacity * np.maximum(0, self._shortfall)
        self.shortfall_share = float(
            at_capacity * self._shortfall @ stations.is_complete / max(counts @ stations.is_complete, 1)
        )
        self._update_deficit(missed, counts, np.maximum(at_capacity, error < -parameters.noise_error), spillover)

        # A false queue must be drained quickly, but a short one is mostly noise.
        negative_gain = parameters.negative_error_gain * (1 + saturation) / 2
        excess = error * np.where(error < 0, negative_gain, parameters.positive_error_gain)
        excess += parameters.base_excess + saturation * (parameters.overload - parameters.base_excess)
        # Without occupancy, no measurement would limit a false queue, so there is no excess.
        added = (np.clip(excess, *parameters.excess_range) * counts - lacking) * self._has_occupancy
        # A surplus is always corrected: it shows that the station's queued vehicles wait at another bottleneck.
        added += parameters.deficit_gain * np.minimum(self._deficit, (1 - at_capacity) * self._deficit)
        return np.asarray(added * (stations.count_by_station(slot_errors) > 0))

    def _update_deficit(self, missed: Floats, counts: Floats, fullness: Floats, spillover: Floats) -> None:
        """The cumulative count error, without the part that a difference in capacity explains.

        A full mirror with lower counts lacks capacity, not vehicles. With higher counts than a street whose lanes
        block each other, it has too much capacity, not too many vehicles.
        """
        parameters = self._parameters
        deficit = (1 - parameters.deficit_decay) * self._deficit + missed
        deficit *= 1 - parameters.capacity_error_decay * np.where(deficit > 0, fullness, spillover)
        limit = np.where(self._has_occupancy, parameters.max_deficit_ticks * counts + 3, counts / 2 + 1)
        self._deficit = np.minimum(deficit, limit)
