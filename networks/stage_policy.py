"""The interface of the adaptive policy, and its isolation from the signals: a failure only ends its requests."""

import logging
from collections.abc import Callable, Mapping
from typing import Protocol

from graphtsc.networks.policy import Detections
from graphtsc.networks.readings import Detector
from graphtsc.networks.roads import Network
from graphtsc.networks.stage_changes import StageChanges
from graphtsc.networks.stage_sequencer import StageSequencer
from graphtsc.networks.timeline import Timeline

logger = logging.getLogger("graphtsc")
RETRY_S = 600

type StageRequests = Mapping[str, int | None]
"""For each signal, the stage to change to, as an interval index, or None to keep its stage."""


class StagePolicy(Protocol):
    def set_timeline(self, signal: str, timeline: Timeline) -> None: ...

    def request_stages(
        self, detections: Detections, sequencers: Mapping[str, StageSequencer], states: Mapping[str, str]
    ) -> StageRequests:
        """Called each second. A signal that the result omits runs its base plan."""


type PolicyFactory = Callable[[Network, Mapping[str, StageChanges], Mapping[str, Detector | None]], StagePolicy]


class GuardedPolicy:
    """After an exception there are no requests for `RETRY_S`, and then a new policy starts."""

    def __init__(self, create_policy: Callable[[], StagePolicy]) -> None:
        self._create_policy = create_policy
        self._policy: StagePolicy | None = create_policy()
        self._timelines: dict[str, Timeline] = {}
        self._unsent: dict[str, Timeline] = {}
        self._retry_s = 0

    def set_timeline(self, signal: str, timeline: Timeline) -> None:
        if timeline != self._timelines.get(signal):
            self._timelines[signal] = self._unsent[signal] = timeline

    def request_stages(
        self, detections: Detections, sequencers: Mapping[str, StageSequencer], states: Mapping[str, str]
    ) -> StageRequests:
        if not self._policy and detections.time_s < self._retry_s:
            return {}
        try:
            if not self._policy:
                self._policy, self._unsent = self._create_policy(), dict(self._timelines)
            while self._unsent:
                self._policy.set_timeline(*self._unsent.popitem())
            return self._policy.request_stages(detections, sequencers, states)
        except Exception as error:
            logger.error(f"the adaptive policy failed, and the base plans run for {RETRY_S} s: {error!r}")
            self._policy, self._retry_s = None, detections.time_s + RETRY_S
            return {}
