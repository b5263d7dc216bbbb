"""The rows of `link_measures`: each minute's queues, delays and equipment states, compressed."""

import json
import zlib
from collections.abc import Mapping
from datetime import datetime
from typing import TYPE_CHECKING

from sqlalchemy import select

from graphtsc.adapters.sql.database import Database
from graphtsc.adapters.sql.history import Record, fetch_records
from graphtsc.adapters.sql.schema import link_measures, runs

if TYPE_CHECKING:
    from graphtsc.networks.arrays import Floats

MAX_VALUE = 255


def encode_columns(values: Floats, equipment: Mapping[str, object]) -> dict[str, bytes]:
    """`values` is twins (installed, steered) by measures (queue, delay) by edges. Each is stored in one byte."""
    content = values.round().clip(0, MAX_VALUE).astype("uint8").tobytes()
    return {"content": zlib.compress(content), "equipment": zlib.compress(json.dumps(equipment).encode())}


def list_minutes(database: Database, run_id: int, after: datetime, until: datetime) -> list[Record]:
    """The rows with `after < time <= until`, in chronological order and still compressed."""
    columns = link_measures.c
    query = select(columns.time, columns.content, columns.equipment).join(runs).order_by(columns.time, columns.id)
    return fetch_records(database, query.where(columns.run_id == run_id, columns.time > after, columns.time <= until))


def has_minutes(database: Database, run_id: int) -> bool:
    with database.begin() as connection:
        return bool(connection.scalar(select(select(link_measures).where(link_measures.c.run_id == run_id).exists())))
