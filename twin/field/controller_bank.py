"""The controllers of a network, on one clock."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from datetime import datetime

from graphtsc.adapters.mqtt.protocol import Report, StageGreens
from graphtsc.networks.clock import SimulationClock
from graphtsc.networks.greens import Greens
from graphtsc.networks.policy import PolicyKind
from graphtsc.networks.roads import Network
from graphtsc.networks.timeline import Timelines, TransitionMethod, find_clock_shift, resync_at_midnight
from graphtsc.twin.field.controller import SignalController


class ControllerBank(ABC):
    """A subclass runs the controllers' timelines, and tells what its signals really did."""

    def __init__(
        self,
        network: Network,
        clock: SimulationClock,
        controllers: Mapping[str, SignalController],
        method: TransitionMethod,
    ) -> None:
        self.clock, self.controllers = clock, controllers
        self.network, self._method = network, method
        self._midnight_s: int | None = None

    @property
    @abstractmethod
    def now_s(self) -> int: ...

    @property
    def now(self) -> datetime:
        return self.clock.to_datetime(self.now_s)

    @property
    def timelines(self) -> Timelines:
        return {name: controller.timeline for name, controller in self.controllers.items()}

    def resync_offsets(self, now_s: int) -> None:
        """If a midnight has passed, get every timeline in step with it."""
        if (midnight_s := self.clock.get_midnight_s(now_s)) != self._midnight_s:
            self._midnight_s, clock_shift = midnight_s, find_clock_shift(self.clock.to_datetime, midnight_s)
            timelines = resync_at_midnight(self.network, self.timelines, midnight_s, self._method, clock_shift)
            for name, timeline in timelines.items():
                self.controllers[name].timeline = timeline

    def build_report(self, name: str) -> Report:
        policy, greens = self.get_policy_kind(name), self._pop_greens(name)
        rows = [StageGreens(stage=stage, count=count, total_s=total_s) for stage, (count, total_s) in greens.items()]
        return self.controllers[name].build_report(self.now_s, policy, rows)

    @abstractmethod
    def get_policy_kind(self, name: str) -> PolicyKind:
        """What really times the signal now."""

    @abstractmethod
    def _pop_greens(self, name: str) -> Greens:
        """The signal's greens since the last call."""
