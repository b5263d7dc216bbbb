"""The protocol's ordering, renewal and expiry of commands, for a controller that may fail to apply one."""

from graphtsc.adapters.mqtt.protocol import Command, Refusal, get_commanded_timing
from graphtsc.networks.clock import SimulationClock
from graphtsc.networks.signal import Signal
from graphtsc.twin.field.controller import SignalController
from graphtsc.twin.field.gateway.phases import find_unsupported_reason
from graphtsc.twin.field.gateway.state import SessionState


def is_same_command(first: Command | None, second: Command | None) -> bool:
    """A renewal is the same command."""
    return (first and (first.start, first.plan_id)) == (second and (second.start, second.plan_id))


class CommandQueue(SignalController):
    """Its running command is the one that the controller should run."""

    def __init__(
        self, signal: Signal, clock: SimulationClock, now_s: int, state: SessionState, *, is_writable: bool
    ) -> None:
        super().__init__(signal, clock, now_s, has_detection=True)
        self._is_writable = is_writable
        self._running, self._refused = (state.candidate or state.active).command, state.refused
        is_refused = state.refused and state.latest and state.refused.plan_id == state.latest.plan_id
        # A plan that was not yet selected may have been revoked since. If it was not, the daemon sends it again.
        self._latest = state.latest if is_refused else self._running
        if state.latest and not state.latest.pattern:
            self.receive_command(state.latest, now_s)

    @property
    def desired(self) -> Command | None:
        return self._running

    def store_state(self, state: SessionState) -> None:
        state.latest, state.refused = self._latest, self._refused
        for name in ("active", "candidate"):
            if (deployment := getattr(state, name)) and is_same_command(deployment.command, self._running):
                setattr(state, name, deployment.model_copy(update={"command": self._running}))

    def reject_command(self, command: Command, reason: str, previous: Command | None) -> None:
        """Refuse a command that was accepted, and return to `previous`. A newer command is not affected."""
        if is_same_command(command, self._running):
            self._running = previous
        if is_same_command(command, self._latest):
            self._refused = Refusal(plan_id=command.plan_id, reason=reason[:1000])

    def _find_refusal_reason(self, command: Command, now_s: int) -> str:
        if reason := super()._find_refusal_reason(command, now_s):
            return reason
        if command.pattern and not self._is_writable:
            return "the gateway's controllers file does not name this controller as writable"
        if not command.pattern:
            return ""
        return find_unsupported_reason(self._signal, get_commanded_timing(self._signal, command))
