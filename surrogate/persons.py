"""The delay of persons: vehicles weighted by their occupancy, and pedestrians who wait at crossings."""

from itertools import groupby

import numpy as np
from scipy.sparse import csr_array

from graphtsc.networks.arrays import Floats
from graphtsc.networks.batch import PlanBatch, PlanLayout
from graphtsc.networks.loads import NetworkLoads
from graphtsc.networks.modes import Occupancies
from graphtsc.networks.objective import DELAY, MEASURES
from graphtsc.networks.signal import GREEN


class PersonModel:
    """Without transit and crossings, every factor is exactly 1 and every added delay exactly 0."""

    def __init__(self, loads: NetworkLoads, layout: PlanLayout, occupancies: Occupancies) -> None:
        self._layout, self.link_factors = layout, np.ones((len(loads.link_signal), len(MEASURES)))
        """Links by measures: the mean occupancy for delay, and 1 for the others."""
        for vehicle_class, flow_vps in loads.transit_flows_vps.items():
            shares = flow_vps / np.maximum(loads.link_flow_vps, 1e-12)
            self.link_factors[:, DELAY] += (occupancies.get_vehicle_weight(vehicle_class) - 1) * shares
        self._crossing_weight = occupancies.pedestrian * occupancies.crossing_flow_pph / 3600
        periods = _list_waiting_periods(loads, layout) if self._crossing_weight else []
        self.has_pedestrians = bool(periods)
        rows = np.array([row for row, phases in enumerate(periods) for _ in phases], np.int64)
        columns = np.array([phase for phases in periods for phase in phases], np.int64)
        shape = len(periods), len(layout.phase_signal)
        self._period_phases = csr_array((np.ones(len(rows)), (rows, columns)), shape=shape)
        ends = layout.phase_signal[[phases[0] for phases in periods]], np.arange(len(periods))
        self._signal_periods = csr_array((np.ones(len(periods)), ends), shape=(len(layout.signals), len(periods)))

    def compute_pedestrian_delays(self, plans: PlanBatch) -> Floats:
        """Weighted seconds per second, plans by signals.

        With uniform arrivals, a period of r seconds without a walk indication adds r² / (2 × cycle) to the mean wait.
        """
        if not self.has_pedestrians:
            return np.zeros(plans.offsets_s.shape, np.float32)
        squares = (self._signal_periods @ (self._period_phases @ plans.durations_s.T) ** 2).T
        return np.asarray(self._crossing_weight * squares / (2 * self._layout.compute_cycles_s(plans)), np.float32)

    def sum_measures(self, measures: Floats, plans: PlanBatch) -> Floats:
        """From plans by links by measures, each plan's totals, with the delay of persons instead of vehicles'."""
        totals = measures.sum(axis=1)
        totals[:, DELAY] += measures[..., DELAY] @ (self.link_factors[:, DELAY] - 1)
        totals[:, DELAY] += self.compute_pedestrian_delays(plans).sum(axis=1)
        return np.asarray(totals)


def _list_waiting_periods(loads: NetworkLoads, layout: PlanLayout) -> list[list[int]]:
    """For each crossing, each run of intervals between two walk indications, as columns of a `PlanBatch`."""
    periods = []
    for signal, first_phase in zip(layout.signals, layout.first_phase.tolist(), strict=False):
        for crossing in () if signal.program.unsupported else signal.program.crossings:
            is_walk = [state[crossing.link_index] in GREEN for state in loads.network.signal_models[signal.id].states]
            if any(is_walk):
                order = np.roll(np.arange(len(is_walk)), -is_walk.index(True)).tolist()
                runs = groupby(order, is_walk.__getitem__)
                periods += [[first_phase + phase for phase in phases] for walks, phases in runs if not walks]
    return periods
