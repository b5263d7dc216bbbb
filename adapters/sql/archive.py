"""Live readings, kept in compressed batches so that a past period can be replayed, and the retention limit."""

import json
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from statistics import median_low

from sqlalchemy import Table, select

from graphtsc.adapters.readers.messages import encode_readings
from graphtsc.adapters.readers.times import parse_time
from graphtsc.adapters.sql.database import Database
from graphtsc.adapters.sql.schema import greens, link_measures, readings, runs
from graphtsc.networks.readings import Reading

PAGE_SIZE = 200
MAX_SAMPLE_BATCHES, MAX_SAMPLE_READINGS = 2000, 20_000
_parse_stored_time = lru_cache(256)(parse_time)


def store_readings(database: Database, site: str, batch: Sequence[Reading]) -> None:
    times = [reading.time.astimezone(UTC) for reading in batch]
    values = {"site": site, "received_at": datetime.now(UTC), "first_time": min(times), "last_time": max(times)}
    values |= {"count": len(batch), "content": zlib.compress(encode_readings(batch), 1)}
    with database.begin() as connection:
        connection.execute(readings.insert(), values)


def prune_readings(database: Database, site: str, days: float) -> None:
    is_expired = readings.c.received_at < datetime.now(UTC) - timedelta(days=days)
    with database.begin() as connection:
        connection.execute(readings.delete().where(readings.c.site == site, is_expired))


def prune_greens(database: Database, site: str, days: float) -> None:
    _prune_run_rows(database, greens, site, days)


def prune_link_measures(database: Database, site: str, days: float) -> None:
    _prune_run_rows(database, link_measures, site, days)


def _prune_run_rows(database: Database, table: Table, site: str, days: float) -> None:
    """A recent run keeps all its rows, since a replay's times may be far in the past."""
    cutoff = datetime.now(UTC) - timedelta(days=days)
    old_runs = select(runs.c.id).where(runs.c.site == site, runs.c.started_at < cutoff)
    with database.begin() as connection:
        connection.execute(table.delete().where(table.c.time < cutoff, table.c.run_id.in_(old_runs)))


def read_batches(
    database: Database, site: str, since: datetime | None, until: datetime | None
) -> Iterator[list[Reading]]:
    """Batch by batch, in the order of arrival."""
    query = select(readings.c.id, readings.c.content).where(readings.c.site == site).order_by(readings.c.id)
    since, until = since or datetime(1, 1, 2, tzinfo=UTC), until or datetime(9999, 1, 1, tzinfo=UTC)
    query, last_id = query.where(readings.c.last_time >= since, readings.c.first_time < until), 0
    while True:
        with database.begin() as connection:
            page = connection.execute(query.where(readings.c.id > last_id).limit(PAGE_SIZE)).all()
        if not page:
            return
        for _, content in page:
            yield [reading for reading in _decode_batch(content) if since <= reading.time < until]
        last_id = page[-1].id


def get_latest_time(database: Database, site: str) -> datetime | None:
    """The stream's time at the last batch: the median over detectors, so that a few wrong clocks cannot move it."""
    query = select(readings.c.content).where(readings.c.site == site).order_by(readings.c.id.desc())
    times_by_detector: dict[str, list[datetime]] = {}
    reading_count = 0
    with database.begin() as connection, connection.scalars(query.limit(MAX_SAMPLE_BATCHES)) as contents:
        for batch in map(_decode_batch, contents):
            for reading in reversed(batch):
                times_by_detector.setdefault(reading.detector, []).append(reading.time)
            reading_count += len(batch)
            if reading_count > MAX_SAMPLE_READINGS:
                break
    # One or two detectors cannot outvote a wrong timestamp, so each gives the median of its last three.
    sample_size = 1 if len(times_by_detector) > 2 else 3
    votes = [median_low(times[:sample_size]) for times in times_by_detector.values()]
    return median_low(votes).astimezone(UTC) if votes else None


def _decode_batch(content: bytes) -> list[Reading]:
    """Skips a damaged batch, and the readings with impossible times that an earlier version stored."""
    batch = []
    with suppress(ValueError, zlib.error):
        for row in json.loads(zlib.decompress(content)):
            time_text, *values = row.values()
            with suppress(ValueError):
                batch.append(Reading(_parse_stored_time(time_text, None), *values))
    return batch
