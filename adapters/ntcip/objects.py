"""The objects of NTCIP 1202 and 1201 that the gateway uses. A scalar includes its `.0`; a column needs an index."""

from collections.abc import Collection, Iterable, Mapping
from enum import IntEnum

type Oid = tuple[int, ...]
type Value = int | bytes

DEVICES = (1, 3, 6, 1, 4, 1, 1206, 4, 2)
_ASC, _DATABASE = (*DEVICES, 1), (*DEVICES, 6, 2)

MAX_PHASES = (*_ASC, 1, 1, 0)
WALK, PEDESTRIAN_CLEAR, MINIMUM_GREEN, PASSAGE, MAXIMUM_1, MAXIMUM_2, YELLOW_CHANGE, RED_CLEAR = (
    (*_ASC, 1, 2, 1, column) for column in range(2, 10)
)
"""By phase. `PASSAGE`, `YELLOW_CHANGE` and `RED_CLEAR` are in tenths of a second, and the others in seconds."""
PHASE_OPTIONS, PHASE_RING, PHASE_CONCURRENCY = ((*_ASC, 1, 2, 1, column) for column in (21, 22, 23))
REDS, YELLOWS, GREENS = ((*_ASC, 1, 4, 1, column) for column in (2, 3, 4))
OMIT, HOLD, FORCE_OFF, VEHICLE_CALL = CONTROL_MASKS = tuple((*_ASC, 1, 5, 1, column) for column in (2, 4, 5, 6))
"""By group of eight phases, as are `REDS`, `YELLOWS` and `GREENS`."""

SAMPLE_SEQUENCE, SAMPLE_PERIOD = (*_ASC, 2, 5, 1, 0), (*_ASC, 2, 5, 2, 0)
VOLUME, OCCUPANCY = (*_ASC, 2, 5, 4, 1, 1), (*_ASC, 2, 5, 4, 1, 2)
BACKUP_TIME, FLASH_STATUS = (*_ASC, 3, 3, 0), (*_ASC, 3, 6, 0)

OPERATIONAL_MODE, MAXIMUM_MODE, MAX_PATTERNS, PATTERN_TABLE_TYPE, MAX_SPLITS = (
    (*_ASC, 4, node, 0) for node in (1, 3, 5, 6, 8)
)
CYCLE_TIME, OFFSET_TIME, SPLIT_NUMBER, SEQUENCE_NUMBER = PATTERN_COLUMNS = tuple(
    (*_ASC, 4, 7, 1, column) for column in (2, 3, 4, 5)
)
SPLIT_TIME, SPLIT_MODE, SPLIT_COORDINATED = SPLIT_COLUMNS = tuple((*_ASC, 4, 9, 1, column) for column in (3, 4, 5))
"""By split table, and then by phase."""
PATTERN_STATUS, FREE_STATUS, PATTERN_CONTROL, SYNC_CONTROL = ((*_ASC, 4, node, 0) for node in (10, 11, 14, 15))
PATTERN_SYNC_TIME, MAX_ACTIONS, ACTION_PATTERN = (*_ASC, 5, 1, 0), (*_ASC, 5, 2, 0), (*_ASC, 5, 3, 1, 2)
MAX_SEQUENCES, SEQUENCE_DATA = (*_ASC, 7, 2, 0), (*_ASC, 7, 3, 1, 3)
TRANSACTION, VERIFY_STATUS, VERIFY_ERROR = ((*_DATABASE, node, 0) for node in (1, 6, 7))

STANDBY, FREE, FLASH = 0, 254, 255
"""The values of `PATTERN_CONTROL` that are not patterns."""
NOT_FLASH, INDEPENDENT_PATTERNS, TIME_BASE_SYNC = 2, 2, 255
"""Values of `FLASH_STATUS`, `PATTERN_TABLE_TYPE` and `SYNC_CONTROL`."""
MAXIMUM_COLUMNS, MAXIMUM_INHIBIT = {2: MAXIMUM_1, 3: MAXIMUM_2}, 4
"""By `MAXIMUM_MODE`, the maximum green that applies during coordination."""
VOLUME_OVERFLOW, FULL_OCCUPANCY, DETECTOR_FAULT = 255, 200, 210


class TransactionState(IntEnum):
    NORMAL = 1
    TRANSACTION = 2
    VERIFY = 3
    DONE = 6


class FreeStatus(IntEnum):
    OTHER = 1
    NOT_FREE = 2
    COMMAND_FREE = 3
    TRANSITION_FREE = 4
    INPUT_FREE = 5
    COORD_FREE = 6
    BAD_PLAN = 7
    BAD_CYCLE_TIME = 8
    SPLIT_OVERRUN = 9
    INVALID_OFFSET = 10
    FAILED = 11


class SplitMode(IntEnum):
    NONE = 2
    MINIMUM_RECALL = 3
    MAXIMUM_RECALL = 4
    PEDESTRIAN_RECALL = 5
    MAXIMUM_AND_PEDESTRIAN_RECALL = 6


def format_oid(oid: Oid) -> str:
    return ".".join(map(str, oid))


def list_groups(phases: Iterable[int]) -> list[int]:
    return sorted({(phase + 7) // 8 for phase in phases})


def encode_masks(column: Oid, phases: Collection[int], groups: Iterable[int]) -> dict[Oid, int]:
    """Bit 0 of a group's mask is its lowest phase."""
    return {(*column, g): sum(1 << bit for bit in range(8) if 8 * g - 7 + bit in phases) for g in groups}


def decode_masks(column: Oid, values: Mapping[Oid, Value], groups: Iterable[int]) -> frozenset[int]:
    return frozenset(8 * g - 7 + bit for g in groups for bit in range(8) if int(values[*column, g]) >> bit & 1)
