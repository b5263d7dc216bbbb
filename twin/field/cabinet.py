"""A simulated cabinet's side of the field agent's protocol: its conflict monitor and its watchdog."""

from collections.abc import Sequence

from graphtsc.networks.greens import GreenLog
from graphtsc.networks.monitor import ConflictMonitor, UnsafeStateError
from graphtsc.networks.policy import ActiveInterval
from graphtsc.networks.ring_model import RingModel
from graphtsc.networks.ring_monitor import RingMonitor
from graphtsc.networks.roads import Network
from graphtsc.networks.signal_system import SignalSystem

WATCHDOG_S = 3
"""For how many seconds a cabinet continues without valid states."""


class Cabinet:
    """Displays an agent's states, which always end in a stage. Otherwise `system` runs the installed program."""

    def __init__(self, network: Network, name: str, system: SignalSystem) -> None:
        self._name, self._system, self._model = name, system, system.stage_control.models[name]
        self._approaches = network.approaches[name]
        self._may_skip = any(len(targets) > 1 for targets in system.stage_control.changes[name].values())
        self._log, self._monitor = GreenLog(self._model), self._create_monitor()
        self._states: Sequence[str] = ()
        self._first_s = self._watchdog_s = 0
        """The time of the first of `_states`, and the first second at which the agent has lost control."""
        self._stage: ActiveInterval | None = None
        """The stage in which `_states` end, or None while the installed program runs."""

    def record_state(self, state: str, time_s: int) -> None:
        """Call with each state that is displayed, whatever its source."""
        if state != self._log.state:
            self._log.record_state(state, time_s)
            try:
                self._monitor.check_state(state, time_s)
            except UnsafeStateError:  # A controller's own logic is not bound by the `min_green` setting.
                self._monitor = self._create_monitor()
                self._monitor.check_state(state, time_s)

    def receive_states(self, states: Sequence[str], stage: int | None, now_s: int) -> None:
        """Accept a state for each second from `now_s`, or none to end the agent's control. Raises `ValueError`."""
        if not states:
            self._watchdog_s = now_s
            return
        if stage is None or stage not in self._model.stages or states[-1] != self._model.states[stage]:
            raise ValueError(f"the last state must be that of a stage, and stage {stage} must name it")
        if any(len(state) != len(states[-1]) for state in states):
            raise ValueError(f"each state must have {len(states[-1])} letters")
        if not self._stage and self._log.identify_stage() is None:
            return  # Between stages, the installed program cannot be interrupted.
        try:
            self._monitor.check_future_states(states, now_s)
        except UnsafeStateError as error:
            raise ValueError(str(error)) from None
        if not self._stage:
            self._system.stop_signal(self._name)
        is_displayed = {*states} == {self._log.state}
        self._stage = ActiveInterval(stage, self._log.since_s if is_displayed else now_s + len(states) - 1)
        self._states, self._first_s, self._watchdog_s = states, now_s, now_s + WATCHDOG_S + 1

    def advance_time(self, now_s: int) -> str:
        """The state to display in this second, or an empty string if that is up to `system`."""
        if not self._stage:
            return ""
        if now_s < self._watchdog_s or now_s <= self._stage.start_s:
            return self._states[min(now_s - self._first_s, len(self._states) - 1)]
        self._system.start_signal(self._name, self._stage, self._log.red_starts_s)
        self._stage = None
        return ""

    def _create_monitor(self) -> ConflictMonitor | RingMonitor:
        if isinstance(self._model, RingModel):
            return self._model.create_monitor()
        return ConflictMonitor(self._model, may_skip=self._may_skip, approaches=self._approaches)
