"""A signal controller's side of the protocol."""

from graphtsc.adapters.mqtt.protocol import Command, Pattern, Refusal, Report, StageGreens, get_commanded_timing
from graphtsc.networks.clock import SimulationClock
from graphtsc.networks.plan import UnsafePlanError, check_timing
from graphtsc.networks.policy import PolicyKind
from graphtsc.networks.signal import Signal, Timing
from graphtsc.networks.timeline import Timeline, build_transition


class SignalController:
    def __init__(
        self,
        signal: Signal,
        clock: SimulationClock,
        now_s: int,
        initial: Timing | None = None,
        *,
        has_detection: bool = False,
    ) -> None:
        """`initial` replaces the installed timing until a command starts. Adaptive control needs `has_detection`."""
        self._signal, self._clock, self._has_detection = signal, clock, has_detection
        self.timeline = Timeline(initial or signal.installed, sync_s=clock.get_midnight_s(now_s))
        self.applied_plan_ids: list[int] = []
        self._running: Command | None = None
        self._latest: Command | None = None
        self._pending: Command | None = None
        self._refused: Refusal | None = None
        self._since_s = now_s

    def receive_command(self, command: Command, now_s: int) -> None:
        """A repeat of the running command renews it. Any other is ignored unless it is newer than all earlier ones."""
        running, latest = self._running, self._latest
        if running and (command.start, command.plan_id) == (running.start, running.plan_id):
            self._running = running.model_copy(update={"expires": max(running.expires, command.expires)})
        elif not latest or (command.start, command.plan_id) > (latest.start, latest.plan_id):
            self._latest = command
            reason = self._find_refusal_reason(command, now_s)
            self._refused = Refusal(plan_id=command.plan_id, reason=reason[:1000]) if reason else None
            self._pending = None if reason else command

    def advance_time(self, now_s: int) -> bool:
        """Start a pending command that is due, or drop an expired one. Returns whether the running command changed."""
        now, command = self._clock.to_datetime(now_s), self._running
        if self._pending and now >= self._pending.start:
            command, self._pending = self._pending, None
        if command and now >= command.expires:
            command = None
        if command is self._running:
            return False
        timing = get_commanded_timing(self._signal, command)
        if timing != self.timeline.timing:
            method = (command or self._running or self._latest).transition  # type: ignore[union-attr]
            self.timeline = build_transition(self._signal, self.timeline, timing, now_s, method)
        self._running, self._since_s = command, now_s
        self.applied_plan_ids += [command.plan_id] if command else []
        return True

    def build_report(
        self, now_s: int, policy: PolicyKind | None = None, greens: list[StageGreens] | None = None
    ) -> Report:
        now, since = self._clock.to_datetime(now_s), self._clock.to_datetime(self._since_s)
        return Report(
            signal=self._signal.id,
            running=self._running,
            refused=self._refused,
            time=now,
            since=since,
            policy=policy,
            greens=greens,
        )

    def _find_refusal_reason(self, command: Command, now_s: int) -> str:
        timing = get_commanded_timing(self._signal, command)
        try:
            check_timing(self._signal, timing)
        except UnsafePlanError as error:
            return str(error)
        if timing.adaptation and not self._has_detection:
            return "adaptive control needs per-second detection, which this controller lacks: see street --adaptive"
        if command.pattern and command.pattern != Pattern.from_timing(self._signal, timing):
            return "its cycle and splits do not agree with its phases"
        return "it has expired" if command.expires <= self._clock.to_datetime(now_s) else ""
