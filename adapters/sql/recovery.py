"""The state that a live daemon recovers from earlier runs, and the lock that allows one daemon per site."""

import fcntl
import hashlib
from contextlib import ExitStack, suppress
from typing import Self

from sqlalchemy import Connection, func, select, text

from graphtsc.adapters.sql.commands import OFFLINE_MODES, match_related_runs, was_deployed
from graphtsc.adapters.sql.database import Database, DatabaseError
from graphtsc.adapters.sql.documents import load_document
from graphtsc.adapters.sql.schema import commands, models, plan_timings, plans, profiles, runs
from graphtsc.networks.errors import TwinError
from graphtsc.networks.signal import Timing


class SiteLock:
    """A file lock or a PostgreSQL advisory lock. Either is released when its process exits, even by a crash."""

    def __init__(self, database: Database, site: str) -> None:
        self._database, self._site, self._stack = database, site, ExitStack()
        self._key = int.from_bytes(hashlib.sha256(site.encode()).digest()[:7])
        self._connection: Connection | None = None
        if not database.file:
            self.renew_lock()
            return
        lock_path = database.file.resolve().with_name(f"{database.file.name}.{self._key:x}.lock")
        file = self._stack.enter_context(lock_path.open("a"))
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise self._build_conflict_error() from None

    def renew_lock(self) -> None:
        """Acquire the advisory lock again if the connection was lost."""
        if self._database.file:
            return
        with suppress(DatabaseError), self._database.translate_errors():
            if self._connection and not self._connection.closed and not self._connection.invalidated:
                self._connection.execute(text("SELECT 1"))
                return
            self._stack.close()
            self._connection = self._stack.enter_context(self._database.connect())
            self._stack.callback(self._connection.invalidate)  # A pooled connection would keep the lock.
            if not self._connection.scalar(text("SELECT pg_try_advisory_lock(:key)"), {"key": self._key}):
                raise self._build_conflict_error()

    def _build_conflict_error(self) -> TwinError:
        self._stack.close()
        return TwinError(f"another daemon is running the site {self._site!r} on {self._database.name}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()


def close_crashed_runs(database: Database, site: str) -> bool:
    """Return whether any run had crashed. The caller must hold the site's lock."""
    crashed = (runs.c.site == site) & (runs.c.mode != "replay") & runs.c.ended_at.is_(None)
    with database.begin() as connection:
        pending = plans.c.run_id.in_(select(runs.c.id).where(crashed)) & (plans.c.status == "proposed")
        connection.execute(plans.update().where(pending).values(status="expired"))
        return bool(connection.execute(runs.update().where(crashed).values(ended_at=runs.c.seen_at)).rowcount)


def is_site_held(database: Database, site: str) -> bool:
    """Considers all live modes. A hold claimed just before a crash takes effect, but such a `resume` does not."""
    holds = commands.c.action.in_(["hold", "rollback", "revert"]) & commands.c.accepted.is_not(False)
    resumes = (commands.c.action == "resume") & commands.c.accepted
    query = select(commands.c.action).join(runs).where(runs.c.site == site, runs.c.mode != "replay")
    query = query.where(holds | resumes, commands.c.result.is_not(None)).order_by(commands.c.id.desc()).limit(1)
    with database.begin() as connection:
        return connection.scalar(query) not in (None, "resume")


def find_last_plan(database: Database, site: str, *, only_rollbacks: bool = False) -> int | None:
    query = select(func.max(plans.c.id)).join(runs).where(match_related_runs(site), was_deployed())
    with database.begin() as connection:
        plan_id: int | None = connection.scalar(query.where(plans.c.trigger == "rollback") if only_rollbacks else query)
    return plan_id


def find_past_topics(database: Database, site: str) -> set[str]:
    """Return the union of the `topics` settings of the site's live runs."""
    query = select(runs.c.settings["topics"]).where(runs.c.site == site, runs.c.mode.not_in(["replay", *OFFLINE_MODES]))
    with database.begin() as connection:
        return {topic for topics in connection.scalars(query) for topic in topics or ()}


def get_last_model(database: Database, site: str, network: str) -> bytes | None:
    query = select(models.c.content).join(runs).where(runs.c.site == site, runs.c.mode != "replay")
    query = query.where(models.c.network == network)
    with database.begin() as connection:
        content: bytes | None = connection.scalar(query.order_by(models.c.id.desc()).limit(1))
    return content


def get_last_profile(database: Database, site: str) -> bytes | None:
    query = select(profiles.c.content).join(runs).where(runs.c.site == site, runs.c.mode != "replay")
    with database.begin() as connection:
        content: bytes | None = connection.scalar(query.order_by(profiles.c.id.desc()).limit(1))
    return content


def was_applied(database: Database, site: str, plan_id: int, signal: str, timing: Timing) -> bool:
    query = select(plan_timings.c.timing).select_from(plan_timings.join(plans).join(runs)).where(was_deployed())
    query = query.where(plans.c.id == plan_id, plan_timings.c.signal == signal, match_related_runs(site))
    with database.begin() as connection:
        return any(load_document(Timing, document) == timing for document in connection.scalars(query))
