"""A controller's volume and occupancy samples, as readings."""

from graphtsc.adapters.ntcip import objects as o
from graphtsc.adapters.ntcip.client import SnmpClient
from graphtsc.networks.clock import SimulationClock
from graphtsc.networks.readings import Reading


def decode_sample(volume: int, occupancy: int) -> tuple[int | None, float | None]:
    """The count and the occupancy in percent. An overflow has no count, and a detector's fault code has neither."""
    if not 0 <= occupancy <= o.FULL_OCCUPANCY:
        return None, None
    return volume if 0 <= volume < o.VOLUME_OVERFLOW else None, occupancy / 2


class SampleReader:
    """A sample has a sequence number but no time, so its end is inferred from the polls before and after it."""

    def __init__(self, client: SnmpClient, clock: SimulationClock) -> None:
        self._client, self._clock = client, clock
        self._sequence: int | None = None
        self._poll_s = 0
        self._end_s: int | None = None

    async def read_readings(self, now_s: int) -> list[Reading]:
        """Those of a new sample. The sample at the first poll is skipped, since its age is unknown."""
        if not (detectors := self._client.config.detectors):
            return []
        sequence, period_s = (await self._client.read_integers([o.SAMPLE_SEQUENCE, o.SAMPLE_PERIOD])).values()
        if self._sequence in (None, sequence) or period_s <= 0:
            self._sequence, self._poll_s = sequence, now_s
            return []
        oids = [(*column, number) for number in detectors for column in (o.VOLUME, o.OCCUPANCY)]
        values = await self._client.read_integers([*oids, o.SAMPLE_SEQUENCE])
        if values[o.SAMPLE_SEQUENCE] != sequence:  # The values are from two samples.
            return []
        end_s = self._infer_end_s((sequence - (self._sequence or 0)) % 256, period_s, now_s)
        self._sequence, self._poll_s, self._end_s = sequence, now_s, end_s
        start = self._clock.to_datetime(end_s - period_s)
        samples = {name: decode_sample(values[*o.VOLUME, n], values[*o.OCCUPANCY, n]) for n, name in detectors.items()}
        return [Reading(start, name, count, period_s, occupancy) for name, (count, occupancy) in samples.items()]

    def _infer_end_s(self, sample_count: int, period_s: int, now_s: int) -> int:
        """Consecutive samples stay contiguous, until the controller's clock has drifted by a poll interval."""
        earliest_s, tolerance_s = max(self._poll_s, now_s - period_s), self._client.config.poll_s
        if self._end_s is not None:
            expected_s = self._end_s + sample_count * period_s
            if earliest_s - tolerance_s <= expected_s <= now_s + tolerance_s:
                return expected_s
        return max(earliest_s, now_s - now_s % period_s)
