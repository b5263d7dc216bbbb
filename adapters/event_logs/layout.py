"""The event codes and column names that the readers and the writer share."""

from enum import IntEnum, StrEnum

EVENT_COLUMNS = "TimeStamp", "DeviceId", "EventId", "Parameter"
DETECTOR_COLUMNS = "DeviceId", "Phase", "Parameter", "Function", "TravelTime", "SumoLane"
MAX_STANDARD_CODE = 218
"""Higher codes are vendor-specific."""


class EventCode(IntEnum):
    BEGIN_GREEN = 1
    BEGIN_YELLOW = 8
    BEGIN_RED = 10
    DETECTOR_OFF = 81
    DETECTOR_ON = 82
    SIMULATED = 32000
    """Our own code, which marks a signal's events as simulated."""


class DetectorFunction(StrEnum):
    ADVANCE = "Advance"
    PRESENCE = "Presence"
    COUNT = "Stop Bar Count"
