"""The search's time as networks grow, and queries on a year of history."""

import sys
from datetime import UTC, datetime, timedelta

import httpx

from benchmarks.common import measure_command, run_cached, select_keys, time_call
from graphtsc.adapters.sql import history, schema
from graphtsc.adapters.sql.database import Database
from graphtsc.adapters.sql.documents import dump_document
from graphtsc.networks.timeline import Timeline
from tests.servers import Postgres, find_free_port, is_listening
from tests.support import run_cli, run_in_background, wait_until

PLANS_PER_DAY, ALARMS_PER_DAY = 6, 20


def measure_search(directory, size):
    result, wall_s, memory_mb = measure_command(
        "optimize", "--network", f"grid{size}", "--out", "plan.xml", "--runs", 0, cwd=directory
    )
    return select_keys(result, "signals solve_s evaluations") | {"wall_s": wall_s, "memory_mb": memory_mb}


def insert_year_of_rows(url):
    """Synthetic rows, copied from one optimised plan for 100 signals."""
    run_cli("optimize", "--network", "grid10", "--out", "/dev/null", "--runs", 0, "--db", url)
    start = datetime(2026, 1, 1, tzinfo=UTC)
    with Database(url) as database:
        plan, timings = history.get_row(database, schema.plans, 1), history.get_timings(database, 1)
        documents = {name: (dump_document(timing), dump_document(Timeline(timing))) for name, timing in timings.items()}
        numbers = {"from_cycle_s": 60, "from_offset_s": 0, "to_cycle_s": 60, "to_offset_s": 0, "cycles": 1}
        zeros = {column.name: 0 for column in schema.measures.c if column.name not in ("id", "time")} | {"run_id": 1}
        with database.begin() as connection:
            connection.execute(
                schema.runs.update().values(
                    mode="auto", origin=start, first_time=start, last_time=start + timedelta(365)
                )
            )
            for day in (start + timedelta(number) for number in range(365)):
                connection.execute(
                    schema.measures.insert(), [zeros | {"time": day + timedelta(minutes=m)} for m in range(1440)]
                )
                alarm = {"run_id": 1, "kind": "flow", "place": "signal C3", "signal": "C3", "detail": "counts rose"}
                connection.execute(
                    schema.alarms.insert(), [alarm | {"time": day + timedelta(hours=h)} for h in range(ALARMS_PER_DAY)]
                )
                for when in (day + timedelta(hours=3 * hour) for hour in range(PLANS_PER_DAY)):
                    values = {k: v for k, v in plan.items() if k != "id"} | {
                        "time": when,
                        "applied_at": when,
                        "status": "applied",
                    }
                    number = connection.scalar(schema.plans.insert().values(values).returning(schema.plans.c.id))
                    own = {"plan_id": number, "changed": True, "cycle_s": 60, "offset_s": 0}
                    connection.execute(
                        schema.plan_timings.insert(),
                        [own | {"signal": n, "timing": d[0], "before": d[0]} for n, d in documents.items()],
                    )
                    move = numbers | {
                        "run_id": 1,
                        "plan_id": number,
                        "time": when,
                        "in_step_at": when,
                        "place": "street",
                        "cause": "plan",
                        "method": "shortway",
                    }
                    connection.execute(
                        schema.transitions.insert(),
                        [move | {"signal": n, "timeline": d[1]} for n, d in documents.items()],
                    )
            connection.exec_driver_sql("ANALYZE")


def time_queries(directory, url):
    insert_year_of_rows(url)
    commands = (
        "plans list",
        "plans list --signal C3 --status applied --until 2026-06-01",
        "transitions",
        "transitions --signal C3 --since 2026-03-01 --until 2026-04-01",
        "transitions --status applied",
        "alarms --signal C3",
        "plans show --at 2026-07-01T17:42 --signal C3",
        "status",
    )
    result = {"--help": time_call(lambda: run_cli("--help"))} | {
        c: time_call(lambda c=c: run_cli(*c.split(), "--db", url)) for c in commands
    }
    with run_in_background(
        "console", "--listen", f"127.0.0.1:{(port := find_free_port())}", "--db", url, log=directory / "console.log"
    ):
        wait_until(lambda: is_listening(port))
        client = httpx.Client(base_url=f"http://127.0.0.1:{port}/api/", trust_env=False)
        for path in ("runs", "runs/1", "plans/1000", "running?at=2026-07-01T17:42&signal=C3"):
            result[path] = time_call(lambda path=path: client.get(path).raise_for_status())
    return result


def time_postgres_queries(directory):
    with Postgres() as server:
        return time_queries(directory, server.create_database())


MEASURES = {f"search-{size}": lambda directory, size=size: measure_search(directory, size) for size in (10, 32)} | {
    "year-sqlite": lambda directory: time_queries(directory, str(directory / "year.db")),
    "year-postgresql": time_postgres_queries,
}

if __name__ == "__main__":
    for name in sys.argv[1:] or MEASURES:
        run_cached(name, MEASURES[name])
