"""A log of the plans that ran on the street while a recording was made."""

from datetime import datetime, tzinfo
from pathlib import Path

from graphtsc.adapters.readers.mapper import RecordMapper
from graphtsc.adapters.readers.mapping import FieldMap
from graphtsc.adapters.readers.records import read_records
from graphtsc.adapters.sumo.programs import read_plan
from graphtsc.networks.errors import InputError, TwinError
from graphtsc.networks.plan import Plan, get_installed_plan
from graphtsc.networks.readings import InvalidReadingError, Rejection
from graphtsc.networks.roads import Network

_COLUMNS = FieldMap(detector="plan", count="plan")


def read_plan_log(path: Path, network: Network, zone: tzinfo) -> list[tuple[datetime, Plan]]:
    """Each row has a `time` and a `plan`: a program file relative to the log, or "installed". Sorted by time."""
    mapper, changes, plans = RecordMapper(_COLUMNS, zone), [], {"installed": get_installed_plan(network)}
    for location, record in read_records(path, _COLUMNS):
        try:
            if isinstance(record, Rejection):
                raise InvalidReadingError(*record)
            name, time, _ = mapper.parse_detector_and_time(record)
            name = "installed" if name.lower() == "installed" else name
            plans[name] = plans.get(name) or read_plan(path.parent / name, network)
        except (InvalidReadingError, TwinError) as error:
            raise InputError(f"{path}, {location}: {error}") from None
        changes.append((time, plans[name]))
    return sorted(changes, key=lambda change: change[0].timestamp())
