"""A daemon and a simulated street, as two processes that share only a broker."""

import json

from sqlalchemy import text

from graphtsc.adapters.sql.database import Database
from graphtsc.networks.errors import TwinError

NO_RETRAINING_TOML = "retrain_minutes = 10080\n"
"""For tests that assert nothing about retraining, which takes SUMO runs and an import of torch."""


def build_daemon_arguments(grid_config, broker, mode, *extra_arguments):
    return (
        "start",
        "--network",
        grid_config.with_name("town.net.xml"),
        "--broker",
        broker.url,
        "--mode",
        mode,
        "--lock-step",
        "--json",
        *extra_arguments,
    )


def build_street_arguments(grid_config, broker, *extra_arguments):
    return (
        "street",
        "--network",
        grid_config,
        "--broker",
        broker.url,
        "--lock-step",
        "--states",
        "states.xml",
        "--json",
        *extra_arguments,
    )


def query_rows(sql, url="graphtsc.db"):
    """Returns no rows while the database is unavailable."""
    try:
        with Database(url) as database, database.begin() as connection:
            return connection.execute(text(sql)).all()
    except TwinError:
        return []


def wait_for_summary(process, *, stop=False):
    if stop:
        process.terminate()
    result = json.loads(process.stdout.read())
    assert process.wait() == 0
    return result
