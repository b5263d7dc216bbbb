"""Opens the database and migrates its schema."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from sqlalchemy import URL, Column, Connection, MetaData, String, Table, create_engine, event, inspect, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError

from graphtsc.adapters.sql import schema
from graphtsc.adapters.sql.views import VIEWS
from graphtsc.networks.errors import InputError, TwinError

REVISION = "0003"
"""The latest migration. Comparing with it avoids importing Alembic, which would double a query command's run time."""
VERSION_TABLE = Table("graphtsc_version", MetaData(), Column("version_num", String(32), primary_key=True))
"""Alembic's version table."""
LOCK_TIMEOUT_S, CONNECT_TIMEOUT_S = 15, 5


class DatabaseError(TwinError):
    """The database is unavailable. The operation may be retried."""


class Database:
    def __init__(self, url: str, *, create: bool = False) -> None:
        """`url` is a SQLAlchemy URL or the path of a SQLite file. A missing log is created only if `create` is set."""
        try:
            self._url = make_url(url) if "://" in url else URL.create("sqlite", database=url)
            sqlite = self._url.get_backend_name() == "sqlite"
            timeouts = {"timeout": LOCK_TIMEOUT_S} if sqlite else {"connect_timeout": CONNECT_TIMEOUT_S}
            options = {name: value for name, value in timeouts.items() if name not in self._url.query}
            self._engine = create_engine(
                self._url, connect_args=options, pool_pre_ping=not sqlite, hide_parameters=True
            )
        except ArgumentError, ValueError:
            raise InputError("db: must look like sqlite:///FILE or postgresql://user:password@host/name") from None
        except ImportError as error:
            raise InputError(f"db: needs the {error.name} package: install graphtsc-twin's `postgres` extra") from None
        if not sqlite and "@" in f"{self._url.host}{self._url.database}":
            raise InputError("db: write each @ in the password as %40")
        self.file = Path(self._url.database or "") if sqlite else None
        self.name = str(self.file or self._url.set(query={}).render_as_string())
        if self.file:
            if self._url.database in (None, "", ":memory:"):
                raise InputError("db: an in-memory database would lose the log: give a file path")
            if not create and not self.file.exists():
                raise InputError(f"{self.file}: no such database. Create it with `graphtsc-twin start`, or set --db")
        event.listen(self._engine, "connect", _configure_sqlite if sqlite else _configure_postgresql)
        self._migrate_schema(create)

    @contextmanager
    def begin(self) -> Iterator[Connection]:
        with self.translate_errors(), self._engine.begin() as connection:
            yield connection

    def connect(self) -> Connection:
        with self.translate_errors():
            return self._engine.connect().execution_options(isolation_level="AUTOCOMMIT")

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        try:
            yield
        except DBAPIError as error:
            cause = re.sub(r"\s+", " ", str(error.orig)).strip()
            raise DatabaseError(f"cannot use the database {self.name}: {cause}") from None

    def _migrate_schema(self, create: bool) -> None:
        with self.begin() as connection:
            revision = _read_revision(connection)
        if revision == REVISION:
            return
        if revision and revision > REVISION:
            raise InputError(f"{self.name}: was written by a newer graphtsc-twin (schema {revision})")
        if not revision and not create:
            raise InputError(f"{self.name}: holds no log of graphtsc-twin")
        with self.begin() as connection:
            # The lock makes the migration atomic, and blocks other processes until it ends.
            lock = "BEGIN IMMEDIATE" if self.file else "SELECT pg_advisory_xact_lock(hashtext('graphtsc_version'))"
            connection.exec_driver_sql(lock)
            if not (revision := _read_revision(connection)):
                _create_schema(connection)
            elif revision != REVISION:
                _upgrade_schema(connection)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._engine.dispose()


def _read_revision(connection: Connection) -> str | None:
    is_versioned = inspect(connection).has_table(VERSION_TABLE.name)
    return connection.scalar(VERSION_TABLE.select()) if is_versioned else None


def _create_schema(connection: Connection) -> None:
    """Create the tables and views of `REVISION` directly, so that a new log does not import Alembic."""
    schema.metadata.create_all(connection, checkfirst=False)
    for name, query in VIEWS.items():
        connection.exec_driver_sql(f"CREATE VIEW {name} AS {query}")
    VERSION_TABLE.create(connection, checkfirst=True)
    connection.execute(VERSION_TABLE.insert().values(version_num=REVISION))


def _upgrade_schema(connection: Connection) -> None:
    from alembic import command, config

    alembic_config = config.Config(attributes={"connection": connection})
    alembic_config.set_main_option("script_location", "graphtsc.migrations:.")
    command.upgrade(alembic_config, "head")


def _configure_sqlite(connection: Any, _record: object) -> None:
    # Without WAL, a reader makes the writer fail.
    connection.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA foreign_keys=ON")


def _configure_postgresql(connection: Any, _record: object) -> None:
    """Without `lock_timeout`, a locked table would block the daemon and its shutdown indefinitely."""
    with connection.cursor() as cursor:
        cursor.execute(f"SET lock_timeout = '{LOCK_TIMEOUT_S}s'")
    connection.commit()
