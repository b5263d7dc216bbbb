"""The field agent's stages as hold, force-off, omit and call. The controller times every minimum and clearance."""

import logging
import math
from collections.abc import Collection

from graphtsc.adapters.control_stream import StateCommand
from graphtsc.adapters.ntcip import objects as o
from graphtsc.adapters.ntcip.client import ControllerError, SnmpClient
from graphtsc.adapters.ntcip.status import ControllerStatus
from graphtsc.networks.ring_model import RingModel
from graphtsc.networks.signal import GREEN
from graphtsc.networks.signal_model import SignalModel
from graphtsc.twin.field.cabinet import WATCHDOG_S

logger = logging.getLogger("graphtsc")
MAX_BACKUP_S = 10
"""If the gateway dies, the controller holds its green until the backup timer expires."""
CHANGE_ALLOWANCE_S, WARNING_INTERVAL_S = 30, 600


class MaskWriter:
    """Times are seconds of a monotonic clock."""

    def __init__(self, model: SignalModel, client: SnmpClient) -> None:
        """`model` is the one by which the agent numbers the signal's stages."""
        self._signal, self._states, self._client = model.signal, model.states, client
        stages = model.stage_phases if isinstance(model, RingModel) else client.config.stages
        self._phases_by_stage = dict(zip(model.signal.adjustable, map(frozenset, stages), strict=True))
        self._phases = {phase for stage in stages for phase in stage}
        self._restarts_phase = False
        self._stage: int | None = None
        self._answer_s = self._stage_start_s = self._warning_s = -math.inf
        self._has_control = False

    def receive_states(self, command: StateCommand, now_s: float) -> None:
        stage = command.stage if command.states else None
        if any(len(state) != len(self._states[0]) for state in command.states):
            self.log_warning(f"an answer is ignored, since its states need {len(self._states[0])} letters", now_s)
            return
        if command.states and (stage not in self._phases_by_stage or command.states[-1] != self._states[stage or 0]):
            self.log_warning("an answer is ignored, since it does not end in its stage", now_s)
            return
        if stage != self._stage:
            self._restarts_phase = self._has_phase_restart(self._stage, stage, command.states)
            self._stage, self._stage_start_s = stage, now_s
        self._answer_s = now_s

    async def write_masks(self, status: ControllerStatus | None, now_s: float) -> None:
        """Request the agent's stage, or else release the controller if it was under control."""
        stage = self._stage if now_s - self._answer_s <= WATCHDOG_S else None
        if stage is not None and (blocker := self._find_blocker(status, stage, now_s)):
            self.log_warning(f"the agent's states are not applied: {blocker}", now_s)
            stage = None
        if stage is None:
            await self.release_control(now_s)
        else:
            self._has_control, phases = True, {*self._phases_by_stage[stage]}
            await self._write_controls(o.FREE, phases, self._phases - phases, now_s)

    async def release_control(self, now_s: float) -> None:
        if self._has_control:
            self._has_control = not await self._write_controls(o.STANDBY, (), (), now_s)

    def log_warning(self, text: str, now_s: float) -> None:
        if now_s - self._warning_s >= WARNING_INTERVAL_S:
            self._warning_s = now_s
            logger.warning(f"controller {self._signal.id}: {text}")

    def _has_phase_restart(self, source: int | None, target: int | None, states: Collection[str]) -> bool:
        """To avoid a yellow trap, the agent may end a phase that both stages have. A hold would keep it green."""
        if source is None or target is None or self._phases_by_stage[source].isdisjoint(self._phases_by_stage[target]):
            return False
        pairs = enumerate(zip(self._states[source], self._states[target], strict=True))
        shared_links = [link for link, letters in pairs if letters == ("G", "G")]
        return any(state[link] not in GREEN for state in states for link in shared_links)

    def _find_blocker(self, status: ControllerStatus | None, stage: int, now_s: float) -> str:
        if not status:
            return "the controller's status is unknown"
        if blocker := status.find_write_blocker():
            return blocker
        if status.backup_s > MAX_BACKUP_S:
            return f"its unitBackupTime is {status.backup_s} s, and must be at most {MAX_BACKUP_S} s"
        if status.selected_pattern not in (o.STANDBY, o.FREE):
            return f"another system has selected pattern {status.selected_pattern}"
        if self._restarts_phase:
            return f"their change to stage {stage} restarts a phase, which masks cannot request"
        if now_s - self._stage_start_s > self._signal.longest_s[stage] + CHANGE_ALLOWANCE_S:
            return f"they have kept stage {stage} for longer than its maximum green"
        return ""

    async def _write_controls(
        self, pattern: int, served: Collection[int], ended: Collection[int], now_s: float
    ) -> bool:
        """One request, so that no phase is held and forced off at once. Running free stops the coordinator's own."""
        values: dict[o.Oid, int] = {o.PATTERN_CONTROL: pattern}
        groups = o.list_groups(self._phases)
        for column, phases in ((o.HOLD, served), (o.VEHICLE_CALL, served), (o.FORCE_OFF, ended), (o.OMIT, ended)):
            values |= o.encode_masks(column, phases, groups)
        try:
            await self._client.write_values(values, is_urgent=True)
        except ControllerError as error:
            self.log_warning(str(error), now_s)
            return False
        return True
