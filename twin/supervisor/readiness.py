"""Whether the feed and the twin are good enough to plan on."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta

from graphtsc.networks.alarms import Alarm
from graphtsc.networks.readings import TICK_S
from graphtsc.twin.supervisor import messages
from graphtsc.twin.supervisor.effects import Effect, FlushReadings, LogEvent, RaiseAlarm, ResetTwins
from graphtsc.twin.supervisor.events import FrameEstimated, ReadingsAccepted
from graphtsc.twin.supervisor.parameters import SETTLED_TICKS, SupervisorParameters
from graphtsc.twin.supervisor.states import Blocker, BlockingReason, Mode

TICK = timedelta(seconds=TICK_S)
GAP_DETECTOR_SHARE, GAP_DETECTOR_COUNT, REFERENCE_TICKS = 0.1, 2, 15
"""A tick is incomplete if it lacks over this share and this number of the detectors of the last complete one.

After `REFERENCE_TICKS` incomplete ticks, the smaller number of detectors is taken as complete.
"""


class FeedMonitor:
    """Notices a live feed that has stopped, and readings that were lost on the way."""

    def __init__(self, parameters: SupervisorParameters, last_reading_time: datetime | None) -> None:
        self._parameters = parameters
        self.interval_s: float = TICK_S
        self.is_silent = False
        self._last_arrival_time: datetime | None = None
        self._complete_until = last_reading_time and last_reading_time + TICK
        self._detector_count = 0

    def get_overdue_s(self, now: datetime) -> float:
        return (now - self._last_arrival_time).total_seconds() - self.interval_s if self._last_arrival_time else 0

    def get_status(self, now: datetime) -> dict[str, object]:
        """`feed_stopped` tells operators at once. `silent` follows when late readings are no longer waited for."""
        return {
            "last_reading_at": self._last_arrival_time and self._last_arrival_time.isoformat(),
            "feed_stopped": self.get_overdue_s(now) > self._parameters.feed_warning_s,
            "silent": self.is_silent,
        }

    def handle_readings(self, event: ReadingsAccepted) -> None:
        self._last_arrival_time, self.interval_s, self.is_silent = event.time, event.interval_s, False

    def check_silence(self, now: datetime) -> Iterator[Effect]:
        if not self.is_silent and self.get_overdue_s(now) > self._parameters.lateness_s + TICK_S:
            self.is_silent = True
            yield RaiseAlarm(now, Alarm("feed", "all detectors", messages.FEED_SILENT.format(self._last_arrival_time)))
            yield FlushReadings()

    def check_gap(self, frame: FrameEstimated) -> Iterator[Effect]:
        """The alarm comes with the first complete tick after a gap, when its length is known."""
        self.interval_s, begin = frame.interval_s, frame.twin_time - TICK
        gap = begin - (self._complete_until or begin)
        tolerance = max(GAP_DETECTOR_COUNT, GAP_DETECTOR_SHARE * self._detector_count)
        is_incomplete = self._detector_count - frame.detector_count > tolerance and gap < REFERENCE_TICKS * TICK
        if is_incomplete or not frame.detector_count:
            return
        if gap.total_seconds() >= frame.interval_s and self._last_arrival_time:
            yield RaiseAlarm(frame.time, messages.make_gap_alarm(begin - gap, begin))
        self._complete_until, self._detector_count = frame.twin_time, frame.detector_count


class TwinMonitor:
    def __init__(self, parameters: SupervisorParameters) -> None:
        self._parameters = parameters
        self.frame: FrameEstimated | None = None
        self.blocking_reason: BlockingReason | None = BlockingReason(Blocker.NO_READINGS)
        """Why the latest frame is unfit for planning and retraining."""

    def handle_frame(self, frame: FrameEstimated) -> Iterator[Effect]:
        yield from _report_detector_faults(frame, self.frame.detector_faults if self.frame else {})
        previous, reason = self.blocking_reason, self._assess_frame(frame)
        self.frame, self.blocking_reason = frame, reason
        if reason and reason.blocker not in (Blocker.WARMING_UP, previous and previous.blocker):
            yield LogEvent(frame.twin_time, "waiting", messages.WAITING.format(messages.describe_blocker(reason)))
        if frame.is_gridlocked:
            yield RaiseAlarm(frame.twin_time, Alarm("twin", "mirror", messages.TWIN_GRIDLOCKED))
            yield self.reset_twins()

    def reset_twins(self) -> Effect:
        self.blocking_reason = BlockingReason(Blocker.WARMING_UP)
        return ResetTwins()

    @property
    def has_poor_fit(self) -> bool:
        return bool(self.blocking_reason and self.blocking_reason.blocker is Blocker.POOR_FIT)

    def get_blocking_reason(self, now: datetime, *, ignore_fit: bool = False) -> BlockingReason | None:
        """A plan for the street also needs a twin that is near the clock."""
        parameters, frame, reason = self._parameters, self.frame, self.blocking_reason
        if self.has_poor_fit and ignore_fit:
            reason = None
        if reason or not frame or parameters.mode is Mode.SHADOW:
            return reason
        lag_s = (now - frame.twin_time).total_seconds()
        if abs(lag_s) > frame.interval_s + parameters.lateness_s + parameters.max_lag_s:
            return BlockingReason(Blocker.TWIN_BEHIND if lag_s > 0 else Blocker.TWIN_AHEAD, abs(lag_s) / 60)
        if parameters.mode is Mode.AUTO and frame.interval_s > parameters.max_auto_interval_s:
            return BlockingReason(Blocker.COARSE_READINGS, frame.interval_s / 60)
        return None

    def _assess_frame(self, frame: FrameEstimated) -> BlockingReason | None:
        parameters = self._parameters
        # A fixed plan depends on the estimate, so it waits for the first score of the fit, if the feed allows one.
        awaits_score = frame.geh_share is None and frame.tick_count < SETTLED_TICKS and not parameters.is_adaptive
        if frame.tick_count < parameters.warm_up_ticks or awaits_score:
            return BlockingReason(Blocker.WARMING_UP)
        if frame.reporting_share < parameters.min_reporting_share:
            return BlockingReason(Blocker.FEW_DETECTORS, frame.reporting_share)
        if frame.demand_vph < parameters.min_demand_vph:
            return BlockingReason(Blocker.NO_TRAFFIC, parameters.min_demand_vph)
        if frame.geh_share is not None and frame.geh_share < parameters.min_geh_share:
            return BlockingReason(Blocker.POOR_FIT, (frame.geh_share, parameters.min_geh_share))
        return None


def _report_detector_faults(frame: FrameEstimated, previous: Mapping[str, str]) -> Iterator[Effect]:
    names_by_fault = defaultdict(list)
    for name, fault in frame.detector_faults.items():
        if previous.get(name) != fault:
            names_by_fault[fault].append(name)
    for fault, names in names_by_fault.items():
        yield RaiseAlarm(frame.twin_time, messages.make_detector_alarm(fault, names))
    if restored := [name for name in previous if name not in frame.detector_faults]:
        yield LogEvent(frame.twin_time, "detector", messages.DETECTORS_RESTORED.format(messages.join_names(restored)))
