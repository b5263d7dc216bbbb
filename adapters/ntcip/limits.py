"""The settings of a controller that restrict the patterns which it can run."""

from collections.abc import Mapping
from dataclasses import dataclass

from graphtsc.adapters.ntcip import objects as o
from graphtsc.adapters.ntcip.client import ControllerError, SnmpClient
from graphtsc.adapters.ntcip.config import ReferencePoint
from graphtsc.adapters.ntcip.objects import SplitMode


@dataclass(frozen=True)
class PhaseLimits:
    ring: int
    concurrent_phases: frozenset[int]
    min_green_s: int
    pedestrian_s: int
    """Walk plus pedestrian clearance."""
    yellow_s: float
    red_s: float
    max_green_s: int | None = None
    """During coordination. None if the controller inhibits it."""
    has_pedestrian_recall: bool = False
    """In a split table that the controller uses."""


@dataclass(frozen=True)
class ControllerLimits:
    phases: Mapping[int, PhaseLimits]
    """The enabled ones."""
    sequences: Mapping[int, tuple[bytes, ...]]
    """By sequence number, the phases of each ring in running order."""
    offset_reference: ReferencePoint


async def read_limits(client: SnmpClient, running_pattern: int) -> ControllerLimits:
    """Raises `ControllerError` if the controller's settings do not allow its spare patterns to be used."""
    unit = await client.read_integers(
        [o.MAX_PHASES, o.MAX_SEQUENCES, o.OPERATIONAL_MODE, o.PATTERN_TABLE_TYPE, o.MAXIMUM_MODE, o.PATTERN_SYNC_TIME]
    )
    for oid, name, expected, meaning in (
        (o.OPERATIONAL_MODE, "coordOperationalMode", 0, "automatic"),
        (o.PATTERN_TABLE_TYPE, "patternTableType", o.INDEPENDENT_PATTERNS, "independent patterns"),
        (o.PATTERN_SYNC_TIME, "timebaseAscPatternSync", 0, "offsets from midnight"),
    ):
        if unit[oid] != expected:
            raise ControllerError(f"its {name} is {unit[oid]}, and must be {expected} ({meaning})")
    split_tables = await _read_used_split_tables(client, running_pattern)
    options = await client.read_integers((*o.PHASE_OPTIONS, number) for number in _list_rows(unit[o.MAX_PHASES]))
    numbers = [oid[-1] for oid, bits in options.items() if bits & 1]
    maximum = o.MAXIMUM_COLUMNS.get(unit[o.MAXIMUM_MODE])
    columns: list[o.Oid] = [o.PHASE_RING, o.MINIMUM_GREEN, o.WALK, o.PEDESTRIAN_CLEAR, o.YELLOW_CHANGE, o.RED_CLEAR]
    columns += [maximum] if maximum else []
    columns += [(*o.SPLIT_MODE, table) for table in split_tables]
    values = await client.read_integers((*column, number) for number in numbers for column in columns)
    concurrency = await client.read_octets((*o.PHASE_CONCURRENCY, number) for number in numbers)
    pedestrian_modes = SplitMode.PEDESTRIAN_RECALL, SplitMode.MAXIMUM_AND_PEDESTRIAN_RECALL
    phases = {
        number: PhaseLimits(
            values[*o.PHASE_RING, number],
            frozenset(concurrency[*o.PHASE_CONCURRENCY, number]),
            values[*o.MINIMUM_GREEN, number],
            values[*o.WALK, number] + values[*o.PEDESTRIAN_CLEAR, number],
            values[*o.YELLOW_CHANGE, number] / 10,
            values[*o.RED_CLEAR, number] / 10,
            values[*maximum, number] if maximum else None,
            any(values[*o.SPLIT_MODE, table, number] in pedestrian_modes for table in split_tables),
        )
        for number in numbers
        if values[*o.PHASE_RING, number]
    }
    rings, rows = sorted({phase.ring for phase in phases.values()}), _list_rows(unit[o.MAX_SEQUENCES])
    data = await client.read_octets((*o.SEQUENCE_DATA, row, ring) for row in rows for ring in rings)
    sequences = {row: tuple(data[*o.SEQUENCE_DATA, row, ring] for ring in rings) for row in rows}
    assert client.config.offset_reference
    return ControllerLimits(phases, sequences, client.config.offset_reference)


def _list_rows(count: int) -> range:
    return range(1, min(count, 255) + 1)


async def _read_used_split_tables(client: SnmpClient, running_pattern: int) -> list[int]:
    """Those of the scheduled patterns and the running one. Raises `ControllerError` unless the spares are unused."""
    spares = client.config.split_by_pattern
    pattern_count, split_count, action_count = (
        await client.read_integers([o.MAX_PATTERNS, o.MAX_SPLITS, o.MAX_ACTIONS])
    ).values()
    if max(spares) > pattern_count or max(spares.values()) > split_count:
        raise ControllerError(f"it has {pattern_count} patterns and {split_count} split tables, too few for its spares")
    scheduled = {*(await client.read_integers((*o.ACTION_PATTERN, row) for row in _list_rows(action_count))).values()}
    if conflicts := scheduled & spares.keys():
        raise ControllerError(f"pattern {min(conflicts)} is not spare: the controller's schedule uses it")
    rows = [row for row in _list_rows(pattern_count) if row not in spares]
    tables = await client.read_integers((*o.SPLIT_NUMBER, row) for row in rows)
    used = scheduled | {running_pattern}
    for row in rows:
        table = tables[*o.SPLIT_NUMBER, row]
        if table in spares.values() and (row in used or await client.read_optional_integer((*o.CYCLE_TIME, row))):
            raise ControllerError(f"split table {table} is not spare: pattern {row} uses it")
    return sorted({tables[*o.SPLIT_NUMBER, row] for row in rows if row in used} & {*_list_rows(split_count)})
