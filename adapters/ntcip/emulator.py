"""An emulated controller's objects: its database and transactions, pattern selection, backup timer and samples."""

import threading
from collections.abc import Callable, Mapping, Sequence

from graphtsc.adapters.ntcip import objects as o
from graphtsc.adapters.ntcip.agent import RejectedWriteError
from graphtsc.adapters.ntcip.objects import FreeStatus, Oid, TransactionState, Value

VERIFY_NOT_DONE, VERIFY_FAILED, VERIFY_PASSED = 1, 2, 3
_NEXT_STATES = {
    TransactionState.NORMAL: (TransactionState.TRANSACTION,),
    TransactionState.TRANSACTION: (TransactionState.NORMAL, TransactionState.VERIFY),
    TransactionState.DONE: (TransactionState.NORMAL, TransactionState.TRANSACTION),
}
type PatternCheck = Callable[[Mapping[Oid, Value], int], str]
"""Takes the objects and a pattern number, and returns why that pattern cannot run, or an empty string."""


class EmulatedController:
    """Its own schedule is pattern 1. Its phase table is read-only, and its patterns change only in a transaction."""

    def __init__(self, database: Mapping[Oid, Value], groups: Sequence[int], check_pattern: PatternCheck) -> None:
        self.groups, self.check_pattern = groups, check_pattern
        self.lock = threading.RLock()
        self.control_written = threading.Event()
        """Set by each write of a control mask."""
        self.values: dict[Oid, Value] = {
            **database,
            **{(*column, group): 0 for column in (o.REDS, o.YELLOWS, o.GREENS) for group in groups},
            o.TRANSACTION: TransactionState.NORMAL,
            o.VERIFY_STATUS: VERIFY_NOT_DONE,
            o.VERIFY_ERROR: b"",
            o.FLASH_STATUS: o.NOT_FLASH,
            o.SAMPLE_SEQUENCE: 0,
        }
        self._controls = [o.PATTERN_CONTROL, o.SYNC_CONTROL, *((*c, g) for c in o.CONTROL_MASKS for g in groups)]
        self._buffer: dict[Oid, int] = {}
        self._idle_s = self.commit_count = 0
        self._clear_controls()

    def read_values(self, oids: Sequence[Oid]) -> list[Value | None]:
        with self.lock:
            return [self.values.get(oid) for oid in oids]

    def find_next_oid(self, oid: Oid) -> Oid | None:
        with self.lock:
            return min((each for each in self.values if each > oid), default=None)

    def write_values(self, values: Mapping[Oid, int]) -> None:
        with self.lock:
            for oid, value in values.items():
                self._check_write(oid, value)
            for oid, value in values.items():
                if oid == o.TRANSACTION:
                    continue
                (self.values if oid in self._controls or oid == o.BACKUP_TIME else self._buffer)[oid] = value
                self._idle_s = 0 if oid in self._controls else self._idle_s
            if o.TRANSACTION in values:
                self._change_transaction_state(values[o.TRANSACTION])
            self._update_status()
        if any(oid[:-1] in o.CONTROL_MASKS for oid in values):
            self.control_written.set()

    def advance_time(self, elapsed_s: int) -> None:
        with self.lock:
            self._idle_s += elapsed_s
            if self._idle_s - elapsed_s < int(self.values[o.BACKUP_TIME]) <= self._idle_s:
                self._clear_controls()

    def store_sample(self, rows: Sequence[tuple[float | None, float | None]]) -> None:
        """Each detector's count and occupancy in percent. A count of None is a fault."""
        with self.lock:
            for number, (count, occupancy) in enumerate(rows, 1):
                half_percent = min(round(2 * (occupancy or 0)), o.FULL_OCCUPANCY)
                self.values[*o.VOLUME, number] = min(round(count or 0), o.VOLUME_OVERFLOW)
                self.values[*o.OCCUPANCY, number] = o.DETECTOR_FAULT if count is None else half_percent
            self.values[o.SAMPLE_SEQUENCE] = (int(self.values[o.SAMPLE_SEQUENCE]) + 1) % 256

    def _check_write(self, oid: Oid, value: int) -> None:
        state = TransactionState(int(self.values[o.TRANSACTION]))
        if oid == o.TRANSACTION:
            is_valid = value in _NEXT_STATES[state]
        elif oid in self._controls or oid == o.BACKUP_TIME:
            is_valid = 0 <= value <= (65535 if oid == o.BACKUP_TIME else 255)
        elif oid in self.values and (oid[:-1] in o.PATTERN_COLUMNS or oid[:-2] in o.SPLIT_COLUMNS):
            is_valid = 0 <= value <= 255 and state == TransactionState.TRANSACTION
        else:
            raise RejectedWriteError(oid, is_writable=False)
        if not is_valid:
            raise RejectedWriteError(oid)

    def _change_transaction_state(self, state: int) -> None:
        if state == TransactionState.VERIFY:
            staged = self.values | self._buffer
            tables = {oid[-2] for oid in self._buffer if oid[:-2] in o.SPLIT_COLUMNS}
            patterns = {oid[-1] for oid in self._buffer if oid[:-1] in o.PATTERN_COLUMNS}
            patterns |= {oid[-1] for oid, value in staged.items() if oid[:-1] == o.SPLIT_NUMBER and value in tables}
            error = next(filter(None, (self.check_pattern(staged, pattern) for pattern in sorted(patterns))), "")
            self.values[o.VERIFY_STATUS] = VERIFY_FAILED if error else VERIFY_PASSED
            self.values[o.VERIFY_ERROR], state = error.encode()[:255], TransactionState.DONE
        elif state == TransactionState.NORMAL:
            if (self.values[o.TRANSACTION], self.values[o.VERIFY_STATUS]) == (TransactionState.DONE, VERIFY_PASSED):
                self.values |= self._buffer
                self.commit_count += 1
            self._buffer = {}
        self.values[o.TRANSACTION] = state

    def _clear_controls(self) -> None:
        self.values |= dict.fromkeys(self._controls, 0)
        self._update_status()

    def _update_status(self) -> None:
        selected = int(self.values[o.PATTERN_CONTROL])
        pattern = selected or 1
        if pattern in (o.FREE, o.FLASH):
            status = FreeStatus.COMMAND_FREE
        elif pattern != 1 and self.check_pattern(self.values, pattern):
            pattern, status = o.FREE, FreeStatus.BAD_PLAN
        else:
            status = FreeStatus.NOT_FREE if self.values[*o.CYCLE_TIME, pattern] else FreeStatus.COORD_FREE
        self.values[o.PATTERN_STATUS], self.values[o.FREE_STATUS] = pattern, status
