"""Buffered writes to the log. Rows are queued during a database outage, and flushed in order in one transaction."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Table

from graphtsc.adapters.sql.database import Database


@dataclass(eq=False)
class RowReference:
    """Refers to a queued row in the values of later rows, before its `id` is assigned."""

    table: Table
    id: int | None = None


class LogWriter:
    def __init__(self, database: Database) -> None:
        self.database = database
        self._inserts: list[tuple[Table, RowReference | None, Sequence[Mapping[str, Any]]]] = []
        self._updates: dict[RowReference, dict[str, Any]] = {}

    def add_row(self, table: Table, **values: Any) -> RowReference:
        self._inserts.append((table, row := RowReference(table), [values]))
        return row

    def add_rows(self, table: Table, rows: Sequence[Mapping[str, Any]]) -> None:
        if rows:
            self._inserts.append((table, None, rows))

    def update_row(self, row: RowReference, **values: Any) -> None:
        self._updates.setdefault(row, {}).update(values)

    def flush(self) -> None:
        """On `DatabaseError`, all queued rows and updates are kept."""
        if not self._inserts and not self._updates:
            return
        ids: dict[RowReference, int] = {}

        def resolve_values(values: Mapping[str, Any]) -> dict[str, Any]:
            return {
                name: v.id or ids[v] if isinstance(v, RowReference) else to_storable(v) for name, v in values.items()
            }

        with self.database.begin() as connection:
            for table, row, rows in self._inserts:
                if row:
                    statement = table.insert().returning(table.c.id)
                    ids[row] = connection.execute(statement, resolve_values(rows[0])).scalar_one()
                else:
                    connection.execute(table.insert(), [resolve_values(values) for values in rows])
            for row, values in self._updates.items():
                update = row.table.update().where(row.table.c.id == (row.id or ids[row]))
                connection.execute(update, resolve_values(values))
        for row, row_id in ids.items():
            row.id = row_id
        self._inserts, self._updates = [], {}


def to_storable(value: Any) -> Any:
    """SQLite would store numpy's numbers as bytes, and PostgreSQL rejects NaN in JSON and NUL in text."""
    if isinstance(value, str):
        return value.replace("\0", "").encode(errors="replace").decode()
    if isinstance(value, dict):
        return {name: to_storable(part) for name, part in value.items()}
    if isinstance(value, list | tuple):
        return [to_storable(part) for part in value]
    if hasattr(value, "tolist"):
        return to_storable(value.tolist())
    return None if isinstance(value, float) and not math.isfinite(value) else value
