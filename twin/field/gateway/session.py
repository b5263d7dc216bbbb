"""One controller: each poll reads its status, and takes the next step towards the desired command."""

import logging
from collections.abc import Callable
from datetime import datetime, timedelta

from graphtsc.adapters.mqtt.protocol import Command, Report, get_commanded_timing
from graphtsc.adapters.ntcip import objects as o
from graphtsc.adapters.ntcip.client import ControllerError, NoResponseError, SnmpClient
from graphtsc.adapters.ntcip.limits import read_limits
from graphtsc.adapters.ntcip.patterns import encode_pattern
from graphtsc.adapters.ntcip.samples import SampleReader
from graphtsc.adapters.ntcip.status import ControllerStatus, read_status
from graphtsc.adapters.ntcip.transaction import abort_transaction, check_values, read_transaction_state, run_transaction
from graphtsc.networks.clock import SimulationClock
from graphtsc.networks.readings import Reading
from graphtsc.networks.signal import Signal
from graphtsc.twin.field.gateway.commands import CommandQueue, is_same_command
from graphtsc.twin.field.gateway.phases import build_phase_plan
from graphtsc.twin.field.gateway.state import Deployment, SessionState, StateFile

logger = logging.getLogger("graphtsc")
CONFIRMATION_TIMEOUT = timedelta(seconds=300)
"""A controller may finish a cycle, of up to 255 s, before it changes its pattern."""
CONFIRMATION_POLL_S, READ_BACK_INTERVAL_S = 2, 300
REPORT_INTERVAL_S = 40
"""The protocol requires a report each minute. The rest is for a poll that waits behind those of other controllers."""


class ControllerSession:
    """The gateway never repeats a selection that a controller has dropped, since the plan may have been revoked."""

    def __init__(
        self, signal: Signal, client: SnmpClient, clock: SimulationClock, file: StateFile, get_time: Callable[[], int]
    ) -> None:
        self.signal, self.client, self.config = signal, client, client.config
        self.status: ControllerStatus | None = None
        """None while the controller does not respond."""
        self._clock, self._file, self._get_time = clock, file, get_time
        self._writes_patterns = self.config.writable and not self.config.adaptive
        saved = file.load_state() if self._writes_patterns else None
        self._state = saved or SessionState(active=Deployment(since=self._now))
        self._commands = CommandQueue(signal, clock, get_time(), self._state, is_writable=self._writes_patterns)
        self._samples = SampleReader(client, clock)
        self._fault = self._sample_error = ""
        self._last_report: Report | None = None
        self._is_report_due = False
        self._read_back_s = get_time()
        self._confirmed_time = self._now

    @property
    def poll_interval_s(self) -> float:
        """Each poll restarts the backup timer, and two may be lost before it expires."""
        if self._state.candidate and self.status:
            return min(self.config.poll_s, CONFIRMATION_POLL_S)
        if self._state.active.pattern_number and self.status:
            return min(self.config.poll_s, max(1, self.status.backup_s / 3))
        return self.config.poll_s

    @property
    def _now(self) -> datetime:
        return self._clock.to_datetime(self._get_time())

    def receive_command(self, command: Command) -> None:
        self._commands.receive_command(command, self._get_time())
        self._is_report_due = True

    async def poll_controller(self) -> tuple[list[Reading], Report | None]:
        """Returns a new sample's readings, and a report if one is due."""
        readings, fault = list[Reading](), ""
        self._commands.advance_time(self._get_time())
        try:
            self.status = await read_status(self.client)
            readings = await self._read_readings()
            if self._writes_patterns:
                await self._reconcile_pattern(self.status)
            else:
                self._activate_deployment(Deployment(since=self._now, command=self._commands.desired))
            fault = self._find_fault(self.status)
        except ControllerError as error:
            self.status, fault = None, str(error)
            self._handle_failed_poll(fault)
        if fault != self._fault:
            level = logging.WARNING if fault else logging.INFO
            logger.log(level, f"controller {self.signal.id}: {fault or 'its fault has ended'}")
        self._fault = fault
        self._save_state()
        return readings, self._build_report()

    async def _read_readings(self) -> list[Reading]:
        """A detector that the controller lacks does not stop its patterns."""
        try:
            return await self._samples.read_readings(self._get_time())
        except NoResponseError:
            raise
        except ControllerError as error:
            if str(error) != self._sample_error:
                logger.warning(f"controller {self.signal.id}: its detectors cannot be read: {error}")
            self._sample_error = str(error)
            return []

    async def _reconcile_pattern(self, status: ControllerStatus) -> None:
        state = self._state
        await self._close_transaction()
        self._follow_status(status)
        await self._read_back_pattern()
        self._commands.advance_time(self._get_time())
        desired = self._commands.desired
        if not is_same_command(desired, (state.candidate or state.active).command):
            if desired and desired.pattern:
                await self._deploy_command(desired, status)
                status = self.status = await read_status(self.client)
            else:
                state.candidate = Deployment(since=self._now, command=desired)
        target = (state.candidate or state.active).pattern_number
        is_own = status.selected_pattern in self.config.spare_patterns
        if is_own or (state.candidate and target and status.selected_pattern == o.STANDBY):
            self._save_state()
            await self.client.write_values({o.PATTERN_CONTROL: target})  # This also restarts the backup timer.
        if state.candidate or (is_own and target != status.selected_pattern):
            status = self.status = await read_status(self.client)
            self._follow_status(status)

    def _follow_status(self, status: ControllerStatus) -> None:
        """Confirm the candidate, and drop each deployment that the controller does not run."""
        state, spares, blocker = self._state, self.config.spare_patterns, status.find_write_blocker()
        dropped = f"the controller dropped the selection (systemPatternControl is {status.selected_pattern})"
        if (active := state.active).pattern_number:
            if state.candidate or status.is_running(active.pattern_number, is_free=active.is_free):
                self._confirmed_time = self._now
            is_overridden = self._now - self._confirmed_time > CONFIRMATION_TIMEOUT
            is_released = state.candidate and not state.candidate.pattern_number
            if blocker or active.pattern_number not in spares or is_overridden:
                self._drop_active(blocker or status.describe_operation())
            elif status.selected_pattern not in spares and not is_released:
                self._drop_active(dropped)
        if not (candidate := state.candidate):
            return
        if not candidate.pattern_number:
            is_running_spare = status.running_pattern in spares
            if status.selected_pattern not in spares and not is_running_spare:
                self._activate_deployment(candidate)
        elif blocker or status.selected_pattern != candidate.pattern_number:
            self._drop_candidate(blocker or dropped)
        elif status.is_running(candidate.pattern_number, is_free=candidate.is_free):
            self._activate_deployment(candidate)
        elif status.is_pattern_invalid or self._now - candidate.since > CONFIRMATION_TIMEOUT:
            self._drop_candidate(f"pattern {candidate.pattern_number} was selected, but {status.describe_operation()}")

    async def _deploy_command(self, command: Command, status: ControllerStatus) -> None:
        """Write a spare pattern and make it the candidate, or refuse the command."""
        state, client = self._state, self.client
        in_use = {status.running_pattern, status.selected_pattern, state.active.pattern_number}
        if (number := next((each for each in self.config.spare_patterns if each not in in_use), None)) is None:
            return  # The controller is between two spares. A later poll finds one of them unused.
        try:
            if blocker := status.find_write_blocker():
                raise ControllerError(blocker)
            if status.selected_pattern not in (o.STANDBY, *self.config.spare_patterns):
                raise ControllerError(f"another system has selected pattern {status.selected_pattern}")
            plan = build_phase_plan(self.signal, get_commanded_timing(self.signal, command), self.config.stages)
            limits = await read_limits(client, status.running_pattern)
            values = encode_pattern(plan, limits, number, self.config.split_by_pattern[number])
            if await read_transaction_state(client) != o.TransactionState.NORMAL:
                raise ControllerError("another system has a transaction open")
            state.has_transaction = True
            self._save_state()
            await run_transaction(client, values)
            state.has_transaction = False
            if await client.read_optional_integer(o.SYNC_CONTROL) not in (None, o.TIME_BASE_SYNC):
                await client.write_values({o.SYNC_CONTROL: o.TIME_BASE_SYNC})
            if blocker := (await read_status(client)).find_write_blocker():
                raise ControllerError(blocker)
        except ControllerError as error:
            self._refuse_command(command, str(error), (state.candidate or state.active).command)
            await self._close_transaction()
            return
        self._commands.advance_time(self._get_time())
        if is_same_command(command, self._commands.desired):  # It may have been revoked during the transaction.
            state.candidate = Deployment(
                since=self._now, command=command, pattern_number=number, is_free=plan.is_free, values=(*values.items(),)
            )

    async def _close_transaction(self) -> None:
        if self._state.has_transaction:
            await abort_transaction(self.client)
            self._state.has_transaction = False

    async def _read_back_pattern(self) -> None:
        """Someone may have edited the running pattern at the cabinet."""
        if self._get_time() >= self._read_back_s:
            try:
                await check_values(self.client, dict(self._state.active.values))
            except NoResponseError:
                raise
            except ControllerError as error:
                self._drop_active(str(error))
            self._read_back_s = self._get_time() + READ_BACK_INTERVAL_S

    def _handle_failed_poll(self, reason: str) -> None:
        """A plan is refused. A return to the installed plan is attempted again at each poll."""
        state, desired = self._state, self._commands.desired
        current = (state.candidate or state.active).command
        if desired and desired.pattern and not is_same_command(desired, current):
            self._refuse_command(desired, reason, current)
        if state.active.command and self._now >= state.active.command.expires:
            state.active = Deployment(since=state.active.command.expires)

    def _activate_deployment(self, deployment: Deployment) -> None:
        if not is_same_command(deployment.command, self._state.active.command):
            self._state.active, self._confirmed_time = deployment, self._now
            if deployment.command and deployment.pattern_number:
                plan_id = deployment.command.plan_id
                logger.info(f"controller {self.signal.id} runs plan {plan_id} as pattern {deployment.pattern_number}")
            elif self._writes_patterns:
                logger.info(f"controller {self.signal.id} runs its own schedule")
        self._state.candidate = None

    def _drop_active(self, reason: str) -> None:
        if command := self._state.active.command:
            self._refuse_command(command, reason, None)
        self._state.active = Deployment(since=self._now)

    def _drop_candidate(self, reason: str) -> None:
        if self._state.candidate and (command := self._state.candidate.command):
            self._refuse_command(command, reason, self._state.active.command)
        self._state.candidate = None

    def _refuse_command(self, command: Command, reason: str, previous: Command | None) -> None:
        logger.warning(f"controller {self.signal.id} does not run plan {command.plan_id}: {reason}")
        self._commands.reject_command(command, reason, previous)

    def _find_fault(self, status: ControllerStatus) -> str:
        active = self._state.active
        if status.is_flashing:
            return status.describe_operation()
        if self.config.writable and (blocker := status.find_write_blocker()):
            return blocker
        is_steady = active.pattern_number and not self._state.candidate
        if is_steady and not status.is_running(active.pattern_number, is_free=active.is_free):
            return f"pattern {active.pattern_number} is selected, but {status.describe_operation()}"
        return ""

    def _save_state(self) -> None:
        self._commands.store_state(self._state)
        if self._writes_patterns:
            self._file.save_state(self._state)

    def _build_report(self) -> Report | None:
        """The field agent reports for an adaptive controller, except that it cannot see a fault."""
        state, status, last = self._state, self.status, self._last_report
        report = Report(
            signal=self.signal.id,
            time=self._now,
            running=state.active.command,
            since=state.active.since,
            refused=state.refused,
            pattern_number=status.pattern_number if status else None,
            fault=self._fault[:1000] or None,
        )
        if last and not self._is_report_due and report == last.model_copy(update={"time": report.time}):
            age_s = (report.time - last.time).total_seconds()
            if 0 <= age_s < REPORT_INTERVAL_S - self.config.poll_s:
                return None
        self._last_report, self._is_report_due = report, False
        return report if report.fault or not self.config.adaptive else None
