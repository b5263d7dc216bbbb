"""Generated event logs whose measures are known exactly."""

from datetime import datetime, timedelta
from pathlib import Path

DETECTORS = "DeviceId,Phase,Parameter,Function\n7,2,1,Advance\n7,2,2,Presence\n"
HEADER = "TimeStamp,DeviceId,EventId,Parameter\n"
MONDAY = datetime(2027, 1, 4, 7)  # noqa: DTZ001


def generate_events(start, minutes=60, green_arrivals=5, red_arrivals=5, failure_period=None, signal="7"):
    """Cycles of 60 s, with a green of 30 s and a yellow of 3 s. Every `failure_period`-th has a split failure."""
    rows = []
    for cycle in range(minutes):
        is_failure = failure_period and cycle % failure_period == 0
        events = [(0, 1, 2), (30, 8, 2), (33, 10, 2), (0, 82, 2), (40 if is_failure else 10, 81, 2)]
        for first_s, count in ((1, green_arrivals), (34, red_arrivals)):
            events += [(first_s + 2 * i + s, code, 1) for i in range(count) for s, code in ((0, 82), (0.5, 81))]
        rows += [(start + timedelta(seconds=60 * cycle + s), signal, *fields) for s, *fields in events]
    return sorted(rows)


def write_logs(rows, detectors=DETECTORS):
    """Into the working directory. Returns the paths of the event log and the detector table."""
    (events := Path("events.csv")).write_text(HEADER + "".join(",".join(map(str, row)) + "\n" for row in rows))
    (table := Path("detectors.csv")).write_text(detectors)
    return events, table
