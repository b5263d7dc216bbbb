"""The database of the controller that would run a signal, and the timing that each of its patterns means."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import islice, permutations, product

from graphtsc.adapters.ntcip import objects as o
from graphtsc.adapters.ntcip.emulator import EmulatedController
from graphtsc.adapters.ntcip.objects import Oid, Value
from graphtsc.adapters.ntcip.patterns import MAX_SECONDS, RECALL_MODES
from graphtsc.networks.errors import InputError, TwinError
from graphtsc.networks.phasing import build_timing, describe_phasing
from graphtsc.networks.plan import check_timing
from graphtsc.networks.readings import TICK_S
from graphtsc.networks.rings import PhaseSequence, RingTiming, compute_ring_cycle_s
from graphtsc.networks.signal import Signal, Timing

PATTERN_COUNT, MAX_SEQUENCE_COUNT = 16, 255


class ControllerModel:
    """A stage signal's controller has one ring, with a phase for each stage."""

    def __init__(self, signal: Signal) -> None:
        self.signal, self.program = signal, describe_phasing(signal, signal.installed)
        self.groups = o.list_groups(self.program.phase_by_number)
        installed = self.program.timing.sequence
        self._sequences: list[PhaseSequence] = [installed]
        if signal.program.rings:
            orders = (list(product(*map(permutations, group))) for group in installed)
            self._sequences = list(islice(product(*orders), MAX_SEQUENCE_COUNT))
        self._ring_by_phase: dict[int, int] = {}
        """A phase that the program has in several rings is in the first of them."""
        for group in installed:
            for ring, numbers in enumerate(group, 1):
                self._ring_by_phase = dict.fromkeys(numbers, ring) | self._ring_by_phase

    def create_controller(self, backup_s: int) -> EmulatedController:
        """Pattern 1 has the installed timing, rounded to whole seconds."""
        values: dict[Oid, Value] = {
            o.MAX_PHASES: 8 * self.groups[-1],
            o.MAX_PATTERNS: PATTERN_COUNT,
            o.MAX_SPLITS: PATTERN_COUNT,
            o.MAX_SEQUENCES: len(self._sequences),
            o.MAX_ACTIONS: 1,
            (*o.ACTION_PATTERN, 1): 1,
            o.OPERATIONAL_MODE: 0,
            o.MAXIMUM_MODE: o.MAXIMUM_INHIBIT,
            o.PATTERN_TABLE_TYPE: o.INDEPENDENT_PATTERNS,
            o.PATTERN_SYNC_TIME: 0,
            o.BACKUP_TIME: backup_s,
            o.SAMPLE_PERIOD: TICK_S,
        }
        values |= self._build_phase_table() | self._build_pattern_tables()
        for row, sequence in enumerate(self._sequences, 1):
            for ring in {*self._ring_by_phase.values()}:
                numbers = (number for group in sequence for each in group[ring - 1 : ring] for number in each)
                values[*o.SEQUENCE_DATA, row, ring] = bytes(n for n in numbers if self._ring_by_phase[n] == ring)
        return EmulatedController(values, self.groups, self.check_pattern)

    def decode_timing(self, values: Mapping[Oid, Value], pattern: int) -> Timing:
        """Raises `TwinError` if the pattern is invalid or unsafe."""
        cycle_s, offset_s, table, row = (int(values.get((*column, pattern), 0)) for column in o.PATTERN_COLUMNS)
        if not (1 <= table <= PATTERN_COUNT and 1 <= row <= len(self._sequences)):
            raise InputError(f"pattern {pattern} has no valid split table or sequence")
        if cycle_s and offset_s >= cycle_s:
            raise InputError(f"pattern {pattern} has an offset that is not below its cycle")
        splits_s = {number: float(values[*o.SPLIT_TIME, table, number]) for number in self.program.phase_by_number}
        sequence = self._sequences[row - 1]
        longest_s = cycle_s or compute_ring_cycle_s(sequence, splits_s)
        timing = build_timing(self.signal, RingTiming(sequence, (*splits_s.items(),), longest_s, offset_s, cycle_s > 0))
        if timing.actuation and not cycle_s:  # Its splits are its maximum greens.
            max_s = list(timing.actuation.max_s)
            for green in self.signal.adjustable:
                max_s[green] = timing.durations_s[green]
            actuation = replace(timing.actuation, max_s=tuple(max_s))
            timing = replace(timing, actuation=actuation)
            check_timing(replace(self.signal, cycle_range_s=(1, round(longest_s))), timing)
        else:
            check_timing(self.signal, timing)
        return timing

    def check_pattern(self, values: Mapping[Oid, Value], pattern: int) -> str:
        try:
            self.decode_timing(values, pattern)
        except TwinError as error:
            return str(error)
        return ""

    def _build_phase_table(self) -> dict[Oid, Value]:
        values: dict[Oid, Value] = {(*o.PHASE_OPTIONS, number): 0 for number in range(1, 8 * self.groups[-1] + 1)}
        for number, phase in self.program.phase_by_number.items():
            settings = {
                o.PHASE_OPTIONS: 1,
                o.PHASE_RING: self._ring_by_phase[number],
                o.WALK: phase.walk_s,
                o.PEDESTRIAN_CLEAR: phase.pedestrian_clearance_s,
                o.MINIMUM_GREEN: phase.min_green_s,
                o.PASSAGE: round(10 * phase.passage_s),
                o.MAXIMUM_1: self.program.timing.split_by_phase[number] - phase.clearance_s,
                o.YELLOW_CHANGE: round(10 * phase.yellow_s, 3),
                o.RED_CLEAR: round(10 * phase.red_s, 3),
            }
            values |= {(*column, number): min(int(value), MAX_SECONDS) for column, value in settings.items()}
            group = next(group for group in self.program.timing.sequence if any(number in ring for ring in group))
            others = {n for ring in group for n in ring if self._ring_by_phase[n] != self._ring_by_phase[number]}
            values[*o.PHASE_CONCURRENCY, number] = bytes(sorted(others))
        return values

    def _build_pattern_tables(self) -> dict[Oid, Value]:
        rows, installed = range(1, PATTERN_COUNT + 1), self.program.timing
        phases = self.program.phase_by_number
        values: dict[Oid, Value] = {(*column, row): 0 for row in rows for column in o.PATTERN_COLUMNS}
        values |= {(*column, row, number): 0 for row in rows for column in o.SPLIT_COLUMNS for number in phases}
        settings = installed.cycle_s * installed.is_coordinated, installed.offset_s % installed.cycle_s, 1, 1
        for column, value in zip(o.PATTERN_COLUMNS, settings, strict=True):
            values[*column, 1] = min(round(value), MAX_SECONDS)
        for number, phase in phases.items():
            values[*o.SPLIT_TIME, 1, number] = min(round(installed.split_by_phase[number]), MAX_SECONDS)
            values[*o.SPLIT_MODE, 1, number] = int(RECALL_MODES[phase.recall])
            values[*o.SPLIT_COORDINATED, 1, number] = int(number in self.program.coordinated_phases)
        return values
