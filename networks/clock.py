"""Simulation time counts seconds from the first day's midnight, and never wraps."""

from dataclasses import dataclass
from datetime import datetime, time, timedelta, timezone, tzinfo


@dataclass(frozen=True)
class SimulationClock:
    zone: tzinfo
    origin_s: int
    """The first midnight, in seconds since 1970."""

    @classmethod
    def from_timestamp(cls, epoch_s: float, zone: tzinfo) -> SimulationClock:
        return cls(zone, int(datetime.combine(datetime.fromtimestamp(epoch_s, zone).date(), time(), zone).timestamp()))

    def to_datetime(self, second: float) -> datetime:
        """Has a fixed UTC offset, because Python's arithmetic within one named zone ignores changes of offset."""
        local = datetime.fromtimestamp(self.origin_s + second, self.zone)
        return local.replace(tzinfo=timezone(local.utcoffset() or timedelta()), fold=0)

    def to_seconds(self, moment: datetime) -> int:
        return int(moment.timestamp()) - self.origin_s

    def get_midnight_s(self, second: int) -> int:
        """The last local midnight. Days have 23, 24 or 25 hours."""
        return SimulationClock.from_timestamp(self.origin_s + second, self.zone).origin_s - self.origin_s
