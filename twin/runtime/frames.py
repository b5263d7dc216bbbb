"""A frame of readings, simulated, scored and logged, as an event."""

from collections.abc import Sequence
from datetime import datetime

import numpy as np

from graphtsc.adapters.sql import schema
from graphtsc.networks.readings import TICK_S
from graphtsc.twin.estimation.change_detection import ChangeDetector
from graphtsc.twin.estimation.forecaster import DemandForecaster
from graphtsc.twin.estimation.frames import Frame
from graphtsc.twin.estimation.gridlock import GridlockDetector
from graphtsc.twin.estimation.scores import TwinScores
from graphtsc.twin.estimation.synchronizer import TwinSynchronizer
from graphtsc.twin.runtime.greens import GreenRecorder
from graphtsc.twin.runtime.journal import Journal
from graphtsc.twin.runtime.link_measures import LinkRecorder
from graphtsc.twin.runtime.timings import TimingUpdater
from graphtsc.twin.supervisor.events import FrameEstimated

SETTLING_TICKS = 3
"""For how long after a transition CUSUM takes new reference values."""
PROFILE_STORAGE_TICKS = 60


class FrameProcessor:
    def __init__(
        self,
        synchronizer: TwinSynchronizer,
        forecaster: DemandForecaster,
        timings: TimingUpdater,
        greens: GreenRecorder,
        journal: Journal,
        false_alarm_hours: float,
    ) -> None:
        self.synchronizer, self.timings, self.scores = synchronizer, timings, TwinScores(synchronizer.estimator)
        self.greens, self._journal, self._false_alarm_hours = greens, journal, false_alarm_hours
        self.forecaster, self.links = forecaster, LinkRecorder(synchronizer, journal)
        self._change_detector: ChangeDetector | None = None
        self._gridlock = GridlockDetector()
        self._measures: dict[str, float | None] = {}

    def process_frame(
        self, frame: Frame, detector_names: Sequence[str], interval_s: float, now: datetime | None
    ) -> FrameEstimated:
        synchronizer, clock = self.synchronizer, self._journal.clock
        estimator, twins, now_s = synchronizer.estimator, synchronizer.twins, frame.time_s - clock.origin_s
        previous_plan, update_timings = twins.plan, self.timings.update_timings
        demand, ticks = synchronizer.follow_frame(frame, detector_names, now_s, clock, update_timings)
        twin_time, mirror, detector = clock.to_datetime(twins.now_s), synchronizer.mirror, self._change_detector
        assert mirror
        if not detector or detector.stations is not estimator.stations or estimator.tick_count == 1:
            detector = self._change_detector = ChangeDetector(estimator, self._false_alarm_hours)
        settled_s = now_s - SETTLING_TICKS * TICK_S
        # A change to or from adaptive control has a start, but no transition cycles.
        is_settling = any(
            line.in_step_s > settled_s for line in twins.timelines.values() if line.cycles or line.start_s
        )
        if is_settling or twins.plan != previous_plan or self.timings.has_street_changed:
            detector.reset_after_plan(in_field=self.timings.on_street or self.timings.has_street_changed)
        alarm = detector.detect_change(
            frame, demand.flows_vph[0], ticks.steered.delay_s, ticks.steered.running_vehicles
        )
        self._measures = self.scores.score_tick(frame, ticks, mirror) | {
            "demand_vph": demand.total_vph,
            "cusum": detector.level,
            "lag_s": ((now or twin_time) - twin_time).total_seconds(),
        }
        self._journal.add_row(schema.measures, time=twin_time, faulty_detectors=len(estimator.faults), **self._measures)
        self.greens.add_tick(twin_time, twins.plan, ticks.steered.greens)
        self.links.add_tick(ticks)
        self.forecaster.record_tick(clock.to_datetime(now_s))
        if estimator.tick_count % PROFILE_STORAGE_TICKS == 0:
            self.store_profile()
        return FrameEstimated(
            now or twin_time,
            twin_time,
            twins.plan,
            tick_count=estimator.tick_count,
            interval_s=interval_s,
            detector_count=int(np.isfinite(frame.counts).sum()),
            reporting_share=self.scores.get_reporting_share(),
            geh_share=self._measures["geh_under_5"],
            demand_vph=demand.total_vph,
            steered_delay_s=ticks.steered.delay_s,
            installed_delay_s=ticks.installed.delay_s,
            is_gridlocked=self._gridlock.detect_gridlock(estimator.counts, mirror),
            change_alarm=alarm,
            has_forecast_changed=self.forecaster.has_forecast_changed(twin_time),
            detector_faults=estimator.faults,
        )

    def store_profile(self) -> None:
        self._journal.store_profile(self.forecaster.profile.serialize_counts())

    def get_status(self) -> dict[str, object]:
        mirror = self.synchronizer.mirror
        return self._measures | self.scores.get_status() | {"queues": mirror.queues if mirror else {}}
