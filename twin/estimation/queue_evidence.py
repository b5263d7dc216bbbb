"""Occupancy and speed as measurements of the difference between the street's queues and the mirror's."""

import numpy as np

from graphtsc.networks.arrays import Floats, Ints
from graphtsc.twin.estimation.parameters import QueueEvidenceParameters
from graphtsc.twin.estimation.stations import CountStations, divide_or_nan

SPEED_OFFSET_KMH, SPEED_PRIOR_VEHICLES = 5, 10
"""These keep a relative speed difference small at a low speed, and when few vehicles measured it."""


class QueueEvidence:
    """Both sides run the same signals, so a loop is fuller and slower on the side that has the longer queue."""

    def __init__(self, stations: CountStations, next_stations: Ints, parameters: QueueEvidenceParameters) -> None:
        """`next_stations` has a station on the edge that each station mainly feeds, or -1."""
        self._stations, self._next_stations, self._parameters = stations, next_stations, parameters
        self._unexplained: Floats = np.zeros(len(stations.stations))
        self._occupancy_error, self._lasting_error, self._mirror_occupancy = np.zeros((3, len(stations.slots)))
        self._speed_sums, self._vehicle_counts = np.zeros((2, 2, len(stations.slots)))

    def compare_loops(
        self, measured: Floats, simulated: Floats, counts: Floats, saturation: Floats
    ) -> tuple[Floats, Floats]:
        """Takes each detector's count, occupancy and speed in one tick, and each station's count and saturation.

        Returns each station's error, in units of occupancy: positive if the street's queue is longer, and NaN without
        data. Also returns the evidence, from 0 to 1, that its queue on the street blocks a lane that is free in the
        mirror.
        """
        stations, parameters = self._stations, self._parameters
        has_counts = np.isfinite(measured[:, 0] + simulated[:, 0])
        errors = stations.average_by_slot(np.where(has_counts, (measured[:, 1] - simulated[:, 1]) / 100, np.nan))
        has_data, occupancy = np.isfinite(errors), stations.average_by_slot(simulated[:, 1] / 100)
        self._occupancy_error += parameters.smoothing * np.nan_to_num(errors - self._occupancy_error)
        self._mirror_occupancy += parameters.smoothing * np.nan_to_num(occupancy - self._mirror_occupancy)
        slowness = self._update_slowness(np.array([measured, simulated]))
        errors = (self._occupancy_error + parameters.speed_weight * slowness) * has_data
        self._lasting_error += parameters.lasting_smoothing * (errors - self._lasting_error)
        mean_errors = divide_or_nan(stations.sum_by_station(errors), stations.sum_by_station(1.0 * has_data))
        return mean_errors, self._attribute_spillover(np.minimum(errors, self._lasting_error), counts, saturation)

    def _update_slowness(self, loops: Floats) -> Floats:
        """By what share each lane is slower on the street. `loops` has the street's rows, then the mirror's."""
        for side, (counts, _, speeds_kmh) in enumerate(loops.transpose(0, 2, 1)):
            weights = counts * np.isfinite(speeds_kmh)
            for sums, values in ((self._speed_sums, weights * speeds_kmh), (self._vehicle_counts, weights)):
                added = np.nan_to_num(self._stations.average_by_slot(values))
                sums[side] += added - self._parameters.smoothing * sums[side]
        (street, mirror), samples = divide_or_nan(self._speed_sums, self._vehicle_counts), self._vehicle_counts.min(0)
        slowness = np.nan_to_num((mirror - street) / ((mirror + street) / 2 + SPEED_OFFSET_KMH))
        return np.asarray(slowness * samples / (samples + SPEED_PRIOR_VEHICLES))

    def _attribute_spillover(self, slot_errors: Floats, counts: Floats, saturation: Floats) -> Floats:
        """A saturated loop's occupancy cannot rise further, so a longer queue shows only beside it and upstream.

        An edge's error is attributed to its longest queue in the mirror, which is proportional to flow times
        occupancy. If that does not saturate the station, the error is also attributed to the next edge.
        """
        stations, parameters, edges = self._stations, self._parameters, self._stations.station_edge
        lane_counts = stations.count_by_station(self._mirror_occupancy)
        queues = counts * stations.sum_by_station(self._mirror_occupancy) / lane_counts**2 * stations.is_complete
        longest, evidence = np.zeros((2, len(counts)))
        np.maximum.at(longest, edges, queues)
        weights = (queues / (longest[edges] + 1e-9)) ** 2
        is_blocked = np.interp(self._mirror_occupancy + self._occupancy_error, parameters.blocked_range, (0, 1))
        is_fuller = np.interp(slot_errors, parameters.spillover_range, (0, 1))
        np.maximum.at(evidence, edges[stations.slot_station], is_blocked * is_fuller)
        own, has_next = evidence[edges] * weights, self._next_stations >= 0
        self._unexplained += parameters.smoothing * (own * (1 - saturation) - self._unexplained)
        np.maximum.at(evidence, edges[self._next_stations[has_next]], np.minimum(own, self._unexplained)[has_next])
        return np.asarray(evidence[edges] * weights)
