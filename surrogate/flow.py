"""The flow model of one network under one demand, as the optimiser's evaluator."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from graphtsc.networks.arrays import Floats, Ints
from graphtsc.networks.batch import VECTOR_WIDTH, PlanBatch, PlanLayout, SignalBlocks
from graphtsc.networks.loads import NetworkLoads
from graphtsc.networks.objective import CO2, DELAY, STOPS
from graphtsc.surrogate import flow_kernel
from graphtsc.surrogate.queues import build_queues

CO2_G_PER_M, CO2_G_PER_DELAY_S, CO2_G_PER_STOP = 0.14, 1.45, 10.0
"""SUMO's default petrol car."""
CRUISE_LOSS_S_PER_M = 0.006
"""The time lost in free flow, without signals."""


@dataclass(frozen=True, eq=False)
class Calibration:
    """For each link: a factor on its saturation flow, and delay for each vehicle that no timing explains."""

    capacity: Floats
    extra_delay_s: Floats

    @classmethod
    def create_neutral(cls, links: int) -> Calibration:
        return cls(np.ones(links), np.zeros(links))


class FlowModel:
    def __init__(self, loads: NetworkLoads, layout: PlanLayout) -> None:
        self.loads, self.layout = loads, layout
        self.queues, self.queue_link = build_queues(loads, layout)
        self.all_signals = np.arange(len(layout.signals))
        self._thread_local = threading.local()

    def iter_kernel_runs(
        self, batch: PlanBatch, coefficients: flow_kernel.Coefficients, signals: Ints
    ) -> Iterator[tuple[slice, flow_kernel.Workspace]]:
        """Run the kernel on `VECTOR_WIDTH` plans at a time."""
        if not hasattr(self._thread_local, "workspace"):
            self._thread_local.workspace = flow_kernel.allocate_workspace(self.queues)
        workspace = self._thread_local.workspace
        workspace.periods_s[:] = 0  # Traffic from signals that are not computed arrives evenly.
        for first in range(0, len(batch), VECTOR_WIDTH):
            rows = np.minimum(np.arange(first, first + VECTOR_WIDTH), len(batch) - 1)
            flow_kernel.evaluate_plans(self.queues, coefficients, workspace, batch.arrays, rows, signals, 2, -1)
            yield slice(first, first + VECTOR_WIDTH), workspace

    def build_coefficients(self, calibration: Calibration, unit_costs: Floats) -> flow_kernel.Coefficients:
        """`unit_costs` has a row for each link. CO2 is priced through the delay and the stops that cause it."""
        delay = unit_costs[:, DELAY] + CO2_G_PER_DELAY_S * unit_costs[:, CO2]
        stops = unit_costs[:, STOPS] + CO2_G_PER_STOP * unit_costs[:, CO2]
        return flow_kernel.Coefficients(
            *(v[self.queue_link].astype(np.float32) for v in (calibration.capacity, delay, stops))
        )

    def compute_measures(self, batch: PlanBatch, calibration: Calibration) -> tuple[Floats, Floats]:
        """Delay, stops and CO2 per second (plans by links by measures), and each link's highest saturation."""
        loads, links = self.loads, len(self.loads.link_signal)
        shape = links, -(-len(batch) // VECTOR_WIDTH) * VECTOR_WIDTH
        delay, stops, saturation = np.zeros(shape), np.zeros(shape), np.zeros(shape)
        used, firsts = np.unique(self.queue_link, return_index=True)
        coefficients = self.build_coefficients(calibration, np.zeros((links, 3)))
        for rows, work in self.iter_kernel_runs(batch, coefficients, self.all_signals):
            delay[used, rows] = np.add.reduceat(work.delay, firsts)
            stops[used, rows] = np.add.reduceat(work.stops, firsts)
            saturation[used, rows] = np.maximum.reduceat(work.saturation, firsts)
        free_s = CRUISE_LOSS_S_PER_M * loads.link_length_m + calibration.extra_delay_s
        delay, stops = np.maximum(0, delay.T + loads.link_flow_vps * free_s)[: len(batch)], stops.T[: len(batch)]
        cruise_co2 = CO2_G_PER_M * loads.link_flow_vps * loads.link_length_m
        co2 = cruise_co2 + CO2_G_PER_DELAY_S * delay + CO2_G_PER_STOP * stops
        return np.stack([delay, stops, co2], axis=-1), saturation.T[: len(batch)]

    def compute_costs(self, batch: PlanBatch, coefficients: flow_kernel.Coefficients, signals: Ints | None) -> Floats:
        """The part of the cost that timings can change, plans by signals."""
        signals = self.all_signals if signals is None else signals
        costs = np.zeros((len(signals), -(-len(batch) // VECTOR_WIDTH) * VECTOR_WIDTH), np.float32)
        for rows, work in self.iter_kernel_runs(batch, coefficients, signals):
            flow_kernel.sum_signal_costs(self.queues, coefficients, work, signals, costs, rows.start // VECTOR_WIDTH)
        return costs.T[: len(batch)]


class FlowCursor:
    """Keeps one plan's departure profiles, so that a move recomputes only the queues near it."""

    def __init__(
        self,
        model: FlowModel,
        coefficients: flow_kernel.Coefficients,
        plan: PlanBatch,
        signal_costs: Callable[[PlanBatch], Floats] | None = None,
    ) -> None:
        """`signal_costs` gives further costs, plans by signals, that depend only on each signal's own timing."""
        self._model, self._coefficients, self.plan, self._signal_costs = model, coefficients, plan, signal_costs
        self._workspace, self._rows = flow_kernel.allocate_workspace(model.queues), np.zeros(VECTOR_WIDTH, np.int64)
        flow_kernel.evaluate_plans(
            model.queues, coefficients, self._workspace, plan.arrays, self._rows, model.all_signals, 3, 0
        )

    def choose_variants(self, variants: PlanBatch, blocks: SignalBlocks, penalties: Floats, depth: int) -> None:
        chosen = np.zeros(len(self._model.all_signals), np.int64)
        if self._signal_costs:
            by_block = np.add.reduceat(self._signal_costs(variants).T[blocks.signals], blocks.first[:-1])
            penalties = np.ascontiguousarray(penalties + by_block, penalties.dtype)
        flow_kernel.choose_variants(
            self._model.queues,
            self._coefficients,
            self._workspace,
            variants.arrays,
            blocks.first,
            blocks.signals,
            penalties,
            depth,
            self._rows,
            chosen,
        )
        self.plan = self._model.layout.mix_rows(variants, chosen)
