"""A condition that is reported to operators."""

from dataclasses import dataclass


@dataclass(frozen=True, eq=False)
class Alarm:
    """The fields are the columns of the log's `alarms` table. Two alarms with equal fields are distinct."""

    kind: str
    place: str
    detail: str
    signal: str | None = None
    statistic: float | None = None
    threshold: float | None = None
