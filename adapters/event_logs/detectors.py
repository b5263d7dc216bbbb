"""The detector table: which phase each detector channel of a controller serves, and how."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from graphtsc.adapters.event_logs.layout import DetectorFunction
from graphtsc.adapters.event_logs.table import (
    SIGNAL_NAMES,
    build_row_error,
    normalize_name,
    parse_integer,
    parse_signal_id,
    read_rows,
)
from graphtsc.networks.errors import InputError

MAX_PHASE, MAX_CHANNEL, MAX_TRAVEL_TIME_S, MAX_ROWS = 255, 32767, 120, 200_000
REQUIRED_COLUMNS = (
    SIGNAL_NAMES,
    ("Phase", "PhaseNumber"),
    ("Parameter", "Channel", "DetectorChannel", "DetChannel", "Detector"),
    ("Function", "DetectionType", "Type"),
)
OPTIONAL_COLUMNS = (("TravelTime", "travel_time_s"),)
FUNCTIONS = {
    **dict.fromkeys(("advance", "advanced", "advancecount", "advancedcount"), DetectorFunction.ADVANCE),
    **dict.fromkeys(("presence", "stopbarpresence"), DetectorFunction.PRESENCE),
    **dict.fromkeys(("stopbarcount", "lanebylanecount"), DetectorFunction.COUNT),
}


@dataclass(frozen=True)
class PhaseDetector:
    phase: int
    channel: int
    function: DetectorFunction
    travel_time_s: float = 0
    """From an advance detector to the stop bar."""


@dataclass(frozen=True)
class DetectorTable:
    signals: dict[str, list[PhaseDetector]]
    unused_functions: Counter[str]
    """The number of rows with each function that no measure uses."""


def read_detector_table(path: Path) -> DetectorTable:
    signals: dict[str, dict[tuple[int, int, DetectorFunction], PhaseDetector]] = {}
    unused_functions = Counter[str]()
    for count, (number, cells) in enumerate(read_rows(path, REQUIRED_COLUMNS, OPTIONAL_COLUMNS), 1):
        signal, phase, channel, label, travel_time = cells
        try:
            if count > MAX_ROWS:
                raise ValueError(f"the table has more than {MAX_ROWS:,} rows")
            if not (function := FUNCTIONS.get(normalize_name(label))):
                unused_functions[label.strip()[:60]] += 1
                continue
            key = _parse_index(phase, "Phase", MAX_PHASE), _parse_index(channel, "Parameter", MAX_CHANNEL), function
            detector = PhaseDetector(*key, _parse_travel_time(travel_time) * (function is DetectorFunction.ADVANCE))
            if signals.setdefault(parse_signal_id(signal), {}).setdefault(key, detector) != detector:
                raise ValueError(f"channel {detector.channel} has another TravelTime in an earlier row")
        except ValueError as error:
            raise build_row_error(path, number, error) from None
    if not signals:
        raise InputError(f"{path}: has no detector whose Function is {', '.join(DetectorFunction)}")
    return DetectorTable(
        {name: [rows[key] for key in sorted(rows)] for name, rows in signals.items()}, unused_functions
    )


def _parse_index(text: str, column: str, maximum: int) -> int:
    if not 1 <= (value := parse_integer(text, column)) <= maximum:
        raise ValueError(f"{column} {value} is not between 1 and {maximum}")
    return value


def _parse_travel_time(text: str) -> float:
    try:
        if 0 <= (time_s := float(text.strip().replace(",", ".") or 0)) <= MAX_TRAVEL_TIME_S:
            return time_s
    except ValueError:
        pass
    raise ValueError(f"TravelTime {text[:60]!r} is not a number of seconds between 0 and {MAX_TRAVEL_TIME_S}")
