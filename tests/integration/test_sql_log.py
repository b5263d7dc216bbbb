from contextlib import nullcontext
from dataclasses import replace
from datetime import UTC, datetime, timedelta, timezone
from types import SimpleNamespace

import numpy as np
import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import create_engine, select, text

from graphtsc.adapters.mqtt.protocol import Report, StageGreens
from graphtsc.adapters.sql import archive, history, schema
from graphtsc.adapters.sql.database import REVISION, Database, DatabaseError
from graphtsc.adapters.sql.documents import dump_document, load_document
from graphtsc.adapters.sql.log import LogWriter
from graphtsc.adapters.sql.recovery import SiteLock
from graphtsc.networks.errors import InputError, TwinError
from graphtsc.networks.greens import GreenTotal
from graphtsc.networks.plan import get_installed_plan
from graphtsc.networks.readings import Reading
from graphtsc.networks.signal import Adaptation, Timing
from graphtsc.networks.timeline import Timeline
from graphtsc.twin.runtime.greens import GreenRecorder
from graphtsc.twin.runtime.journal import Journal
from graphtsc.twin.settings import Settings
from tests.servers import Postgres

NOON = datetime(2027, 1, 4, 12, tzinfo=timezone(timedelta(hours=7)))


def add_run(log, **values):
    values |= dict.fromkeys(("site", "mode", "network", "source", "version"), "x")
    values |= {"timezone": "UTC", "seed": np.int64(3), "started_at": NOON, "seen_at": NOON, "settings": {}, "map": {}}
    return log.add_row(schema.runs, **values)


def test_migrations_produce_the_declared_schema(database_url):
    (config := Config()).set_main_option("script_location", "graphtsc.migrations:.")
    assert ScriptDirectory.from_config(config).get_current_head() == REVISION
    with Database(database_url, create=True) as database, database.begin() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": "graphtsc_version"})
        assert compare_metadata(context, schema.metadata) == []


@pytest.mark.parametrize("revision", ["0001", "0002"])
def test_an_earlier_schema_is_migrated_with_its_rows(database_url, revision):
    (config := Config()).set_main_option("script_location", "graphtsc.migrations:.")
    engine = create_engine(database_url if "://" in database_url else f"sqlite:///{database_url}")
    with engine.begin() as config.attributes["connection"]:
        command.upgrade(config, revision)
        add_run(log := LogWriter(SimpleNamespace(begin=lambda: nullcontext(config.attributes["connection"]))))
        plan = {"run_id": 1, "time": NOON, "trigger": "t", "status": "applied", "reason": "r", "pairs": 1}
        row = log.add_row(schema.plans, signals_changed=1, **plan)
        timing = {"plan_id": row, "signal": "A", "changed": True, "cycle_s": 60, "offset_s": 0, "before": {}}
        log.add_row(schema.plan_timings, timing={"durations_s": [60]}, **timing)
        log.flush()
    engine.dispose()
    with Database(database_url) as database:
        assert history.get_timings(database, 1) == {"A": Timing((60,))}
        with database.begin() as connection:
            context = MigrationContext.configure(connection, opts={"version_table": "graphtsc_version"})
            assert compare_metadata(context, schema.metadata) == []
            assert connection.scalars(select(schema.plan_timings.c.policy)).all() == [None]


def test_a_stored_timing_has_the_adaptation_key_only_if_it_is_adaptive():
    assert dump_document(Timeline(Timing((60,))))["timing"] == {"durations_s": [60], "offset_s": 0, "actuation": None}
    adaptive = Timing((60,), adaptation=Adaptation(prices=(0.5, 2)))
    assert load_document(Timing, dump_document(adaptive)) == adaptive


def test_reported_greens_replace_the_twins_and_are_summed_by_minute_and_pruned(database_url, network):
    name, signal = next(iter(network.signals.items()))
    installed, interval = get_installed_plan(network), signal.adjustable[1]
    plan = installed | {name: replace(signal.installed, adaptation=Adaptation())}
    site = SimpleNamespace(network=network, settings=Settings(), name="town")
    start = (datetime.now(UTC) - timedelta(days=2)).replace(second=0, microsecond=0)
    with Database(database_url, create=True) as database:
        first_run = Journal(database, site, "auto", "before a restart").run
        recorder = GreenRecorder(network, journal := Journal(database, site, "auto", "test"))
        twin_greens = {each: {interval: GreenTotal(1, 7)} for each in network.signals}
        recorder.add_tick(start, plan, twin_greens)
        for second in (20, 20, 60, 40, 70):
            time, greens = start + timedelta(seconds=second), [StageGreens(stage=interval, count=1, total_s=9)]
            report = Report(signal=name, time=time, running=None, since=start, policy="adaptive", greens=greens)
            recorder.add_report(report, start + timedelta(seconds=70))
        recorder.add_tick(start + timedelta(minutes=1), plan, twin_greens)
        recorder.store_rows(start + timedelta(seconds=70))
        journal.log.flush()
        rows = history.list_rows(database, schema.greens, history.RowFilter())
        assert [(row["time"] - start, row["place"], row["count"], row["total_s"]) for row in rows] == [
            (timedelta(), "twin", 1, 7),
            (timedelta(minutes=1), "street", 2, 18),
        ]
        assert {(row["signal"], row["policy"], row["stage"]) for row in rows} == {(name, "adaptive", 2)}
        summary = history.summarize_greens(database, {"id": 0, "run_id": first_run.id, "applied_at": start})
        assert [(row["place"], row["mean_s"]) for row in summary] == [("street", 9)]
        for started_at, days, expected_count in ((datetime.now(UTC), 1, 2), (start, 3, 2), (start, 1, 0)):
            journal.log.update_row(journal.run, started_at=started_at)
            journal.log.flush()
            archive.prune_greens(database, "default", days)
            assert len(history.list_rows(database, schema.greens, history.RowFilter())) == expected_count


def test_times_and_numbers_round_trip_on_both_databases(database_url):
    with Database(database_url, create=True) as database:
        add_run(log := LogWriter(database), summary={"gain": np.float32("nan"), "name": "a\0b"})
        log.flush()
        with database.begin() as connection:
            row = connection.execute(select(schema.runs)).one()
    assert (row.started_at, row.seed, row.summary) == (NOON, 3, {"gain": None, "name": "ab"})


def test_newer_schema_is_rejected(database_url):
    with Database(database_url, create=True) as database, database.begin() as connection:
        connection.execute(text("UPDATE graphtsc_version SET version_num = '9999'"))
    with pytest.raises(InputError, match="newer"):
        Database(database_url, create=True)


def test_site_lock_is_exclusive(database_url):
    with Database(database_url, create=True) as database:
        with SiteLock(database, "a"), SiteLock(database, "b"), pytest.raises(TwinError, match="another daemon"):
            SiteLock(database, "a")
        SiteLock(database, "a").__exit__()


def test_stored_readings_are_queried_by_period_and_pruned(database_url):
    readings = [Reading(NOON + timedelta(minutes=minute), "a", minute, 60) for minute in range(10)]
    with Database(database_url, create=True) as database:
        archive.store_readings(database, "s", readings[:5])
        archive.store_readings(database, "s", readings[5:])
        archive.prune_readings(database, "s", 1)
        batches = archive.read_batches(database, "s", readings[3].time, readings[7].time.astimezone(UTC))
        assert list(batches) == [readings[3:5], readings[5:7]]
        archive.prune_readings(database, "s", 0)
        assert list(archive.read_batches(database, "s", None, None)) == []


def test_rows_are_queued_during_an_outage_and_the_error_omits_the_password(postgres_server):
    with Database(postgres_server.create_database(), create=True) as database:
        log = LogWriter(database)
        log.add_row(schema.alarms, run_id=(run := add_run(log)), time=NOON, kind="k", place="p", detail="d")
        postgres_server.stop()
        try:
            with pytest.raises(DatabaseError) as caught:
                log.flush()
        finally:
            postgres_server.start()
        log.flush()
        with database.begin() as connection:
            assert connection.scalars(select(schema.alarms.c.run_id)).all() == [run.id]
    assert "hush" not in str(caught.value)


def test_site_lock_is_reacquired_after_an_outage():
    with (
        Postgres() as server,
        Database(server.create_database(), create=True) as database,
        SiteLock(database, "a") as lock,
    ):
        server.stop()
        for _ in range(4):
            lock.renew_lock()
        server.start()
        lock.renew_lock()
        with pytest.raises(TwinError, match="another daemon"):
            SiteLock(database, "a")
