"""The demand and period that offline planning simulates: the scenario's own, or an estimate from a recording."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import batched, groupby, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from graphtsc.adapters.readers.recording import Recording
from graphtsc.adapters.sumo.twin_simulation import TickResult, TwinSimulation
from graphtsc.adapters.workers import WorkerPool
from graphtsc.networks.arrays import Floats
from graphtsc.networks.clock import SimulationClock
from graphtsc.networks.demand import Demand, DemandEnsemble
from graphtsc.networks.errors import InputError
from graphtsc.networks.plan import Plan
from graphtsc.networks.readings import TICK_S, Reading
from graphtsc.networks.timeline import DAY_S
from graphtsc.networks.trial import Trial
from graphtsc.twin.estimation.estimator import DemandEstimator
from graphtsc.twin.estimation.flow_limits import check_flow_limits
from graphtsc.twin.estimation.forecaster import DemandForecaster
from graphtsc.twin.estimation.frames import Frame, FrameAssembler
from graphtsc.twin.estimation.segmentation import Period
from graphtsc.twin.estimation.stations import divide_or_nan
from graphtsc.twin.estimation.synchronizer import TwinSynchronizer
from graphtsc.twin.estimation.twins import TwinPair
from graphtsc.twin.estimation.typical_days import FIRST_WEEKEND_DAY, TypicalDay
from graphtsc.twin.site import Site

MAX_RUN_S, MIN_RUN_S, MAX_SLICES = 3 * 3600, 1800, 12
"""A period over `MAX_RUN_S` is compressed in time: each of its slices is simulated for a shorter duration."""


@dataclass(frozen=True, eq=False)
class Workload:
    demand: Demand
    begin_s: int
    end_s: int
    use_route_files: bool = False
    """Whether runs use the scenario's own vehicles, rather than ones drawn from `demand`."""
    warm_up_s: int = 0
    notes: dict[str, Any] = field(default_factory=dict)
    ensemble: DemandEnsemble | None = None
    """For an estimated `demand`: others that fit the same readings."""

    def create_trial(self, plan: Plan | None, seed: int) -> Trial:
        demand = None if self.use_route_files else self.demand
        return Trial(seed, self.begin_s, self.end_s, plan, demand=demand, warm_up_s=self.warm_up_s)


class FollowedTick(NamedTuple):
    begin_s: int
    frame: Frame
    demand: Demand
    mirror: TickResult


def load_workload(site: Site, readings: Path | None) -> Workload:
    if readings:
        return estimate_workload(site, site.open_recording(readings))
    if not site.prior_period:
        raise InputError(f"{site.name}: has no demand: give a .sumocfg with route files, or --readings")
    (demand, first_s, end_s), begin_s = site.prior_period, site.scenario.begin_s
    if end_s - first_s > MAX_RUN_S:
        return Workload(demand, first_s, first_s + MAX_RUN_S)
    return Workload(demand, begin_s, end_s, use_route_files=True)


def read_frames(readings: Iterable[Reading], assembler: FrameAssembler) -> Iterator[Frame]:
    assembler.is_ordered = True
    for _, group in groupby(readings, key=lambda reading: reading.time):
        assembler.add_readings(group)
        yield from assembler.pop_frames()
    yield from assembler.pop_frames(flush=True)
    assembler.reject_remaining()


def _downsample_frames(frames: Iterable[Frame], get_factor: Callable[[], int]) -> Iterator[Frame]:
    """Average each `get_factor()` consecutive frames into one."""
    stream = iter(frames)
    for first in stream:
        window = [first, *islice(stream, max(0, get_factor() - 1))]
        values = np.full((len(window), 3, len(window[-1].counts)), np.nan)
        for row, frame in zip(values, window, strict=True):
            row[:, : len(frame.counts)] = frame.counts, frame.occupancy_percent, frame.speed_kmh
        counts, occupancy, speed = divide_or_nan(np.nansum(values, axis=0), np.isfinite(values).sum(axis=0))
        yield Frame(first.time_s, counts, occupancy, speed, any(frame.after_gap for frame in window))


def follow_frames(
    site: Site, recording: Recording, frames: Iterable[Frame], names: Collection[str], estimator: DemandEstimator
) -> Iterator[FollowedTick]:
    """The daemon's estimation loop on the installed plan, which needs only one twin. `names` may grow meanwhile."""
    clock, settings = SimulationClock.from_timestamp(recording.begin_s, recording.zone), site.settings
    with WorkerPool(1, partial(TwinSimulation, site.scenario, record_trips=False)) as worker:
        twins = TwinPair(site.network, [worker], settings.transition, settings.seed, in_field=True)
        synchronizer = TwinSynchronizer(estimator, twins)
        for frame in frames:
            now_s = frame.time_s - clock.origin_s if frame.after_gap else twins.now_s
            demand, ticks = synchronizer.follow_frame(frame, list(names), now_s, clock)
            yield FollowedTick(now_s, frame, demand, ticks.mirror)


def estimate_workload(site: Site, recording: Recording, window_s: tuple[float, float] | None = None) -> Workload:
    """The demand in the whole recording, or between the two timestamps of `window_s`."""
    warnings = check_flow_limits(recording, site)
    start_s, end_s = window_s or (recording.begin_s, recording.end_s)
    assembler = FrameAssembler(site.has_detector, site.settings.lateness_s, recording.rejections)
    max_readings = max(readings for _, readings, *_ in recording.get_detector_totals())
    readings = recording.read_period(start_s, end_s)
    frames = _downsample_frames(
        (frame for frame in read_frames(readings, assembler) if start_s - TICK_S < frame.time_s < end_s),
        lambda: math.ceil(min(max_readings * assembler.interval_s, end_s - start_s) / MAX_RUN_S),
    )
    workload = _fit_workload(site, recording, frames, assembler.names)
    return _add_reading_notes(workload, recording, assembler.accepted, warnings)


def estimate_typical_workload(
    site: Site, recording: Recording, day: TypicalDay, period: Period, max_run_s: int = MAX_RUN_S
) -> Workload:
    """The demand in `period` of a typical day of `recording`. Compressed, it is simulated at the period's middle."""
    warnings, factor = check_flow_limits(recording, site), math.ceil(period.duration_s / max_run_s)
    begin_s = period.start_s + (period.duration_s - period.duration_s // factor) // (2 * TICK_S) * TICK_S
    origin_s = SimulationClock.from_timestamp(recording.begin_s, recording.zone).origin_s
    frames = _downsample_frames(day.generate_frames(period, origin_s + begin_s), lambda: factor)
    workload = _fit_workload(site, recording, frames, day.detectors)
    if day.days == "weekend":  # An installed weekly schedule is taken to start on Monday.
        schedules = [signal.program.schedule for signal in site.network.signals.values()]
        shift_s = FIRST_WEEKEND_DAY * DAY_S * any(each and each.period_s > DAY_S for each in schedules)
        workload = replace(workload, begin_s=workload.begin_s + shift_s, end_s=workload.end_s + shift_s)
    return _add_reading_notes(workload, recording, day.reading_count, warnings)


def _add_reading_notes(workload: Workload, recording: Recording, reading_count: int, warnings: list[str]) -> Workload:
    rejections = recording.rejections
    notes = {
        "readings": reading_count,
        "rejected_readings": rejections.counts.total(),
        **workload.notes,
        "reading_warnings": warnings,
        "rejected": dict(rejections.counts),
        "first_rejection": rejections.first_detail or None,
    }
    return replace(workload, notes=notes)


def _fit_workload(site: Site, recording: Recording, frames: Iterable[Frame], names: Collection[str]) -> Workload:
    """The mean demand in up to `MAX_SLICES` slices, whose width doubles whenever they run out."""
    rng = np.random.default_rng([site.settings.seed, 0])
    estimator = DemandEstimator(site.network, site.scenario.detectors, site.prior, rng)
    sums, ticks = list[Floats](), list[int]()
    width, begin_s, demand = 10, 0, None
    for now_s, _, demand, _ in follow_frames(site, recording, frames, names, estimator):
        begin_s = begin_s if ticks else now_s % 86400
        if not ticks or ticks[-1] == width:
            if len(ticks) == MAX_SLICES:
                width *= 2
                sums, ticks = [a + b for a, b in batched(sums, 2, strict=True)], [width] * (MAX_SLICES // 2)
            sums, ticks = [*sums, np.zeros(len(demand.routes))], [*ticks, 0]
        sums[-1], ticks[-1] = sums[-1] + demand.flows_vph[0], ticks[-1] + 1
    if len(ticks) > 1 and ticks[-1] < width / 2:
        sums[-2:], ticks[-2:] = [sums[-2] + sums[-1]], [ticks[-2] + ticks[-1]]
    if not demand or not np.sum(sums):
        raise InputError(f"{recording.path}: its readings show no traffic")
    flows_vph = np.array(sums) / np.array(ticks)[:, None]
    demand = replace(demand, flows_vph=flows_vph, slice_s=width * TICK_S, blocked_lanes=())
    end_s = begin_s + min(max(sum(ticks) * TICK_S, MIN_RUN_S), MAX_RUN_S)
    ensemble = DemandForecaster(site.network, estimator).perturb_estimate(demand, rng)
    return Workload(demand, begin_s, end_s, notes={"faulty_detectors": estimator.faults}, ensemble=ensemble)
