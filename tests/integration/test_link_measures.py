import json
import zlib
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sqlalchemy import select

from graphtsc.adapters.sql import archive, history, schema
from graphtsc.adapters.sql.database import Database
from graphtsc.adapters.sql.link_measures import encode_columns, list_minutes
from graphtsc.twin.runtime.link_measures import summarize_window
from tests.synthetic_log import START, write_synthetic_hour
from tests.unit.supervisor_harness import Harness


def decode_values(content):
    return np.frombuffer(zlib.decompress(content), np.uint8).reshape(2, 2, -1)


def test_replay_logs_both_twins_every_minute(replay_result, network):
    with Database(str(replay_result[0])) as database:
        run = history.get_run(database)
        minutes = list_minutes(database, run["id"], run["first_time"], run["last_time"])
        measures = history.fetch_records(database, select(schema.measures).join(schema.runs).order_by("time"))
    assert [row["time"] for row in minutes] == [row["time"] for row in measures]
    values = np.array([decode_values(row["content"]) for row in minutes])
    assert np.array_equal(values[0, 0], values[0, 1])
    approaches = {link.edge for link in network.links}
    is_approach = np.array([edge in approaches for edge, _ in run["map"]["edge_names"]])
    assert not values[:, :, 0, ~is_approach].any()
    # The installed cycle is far too long, so steering shortens the queues and the delays.
    installed, steered = values[-20:, :, :, is_approach].mean(axis=(0, 3))
    assert (steered < 0.8 * installed).all() and 25 < installed[1] < 90
    assert json.loads(zlib.decompress(minutes[-1]["equipment"]))["policies"]["installed"] == {}


@pytest.mark.parametrize(
    ("samples", "expected"),
    [((4, 6, 300, 10), (4, 30)), ((20, 20, 1200, 0), (20, 300)), ((0, 0, 0, 0), (0, 0))],
    ids=["flowing", "blocked", "empty"],
)
def test_delay_is_per_vehicle_over_the_window(samples, expected):
    window = np.broadcast_to(np.array(samples, float)[:, None], (5, 2, 4, 1))
    assert summarize_window(window).tolist() == [[[value] for value in expected]] * 2


@given(arrays(float, (2, 2, 7), elements=st.floats(0, 1000)))
def test_stored_values_are_rounded_and_saturate(values):
    assert np.abs(decode_values(encode_columns(values, {})["content"]) - np.minimum(values, 255)).max() <= 0.5


def test_minutes_round_trip_and_expire(database_url, scenario):
    values = write_synthetic_hour(database_url, scenario)
    cutoff_days = (datetime.now(UTC) - START - timedelta(minutes=20.5)) / timedelta(days=1)
    with Database(database_url) as database:
        for site, started_at, expected_count in (
            ("default", START + timedelta(hours=1), 60),
            ("other", START, 60),
            ("default", START, 40),
        ):
            with database.begin() as connection:
                connection.execute(schema.runs.update().values(started_at=started_at))
            archive.prune_link_measures(database, site, cutoff_days)
            rows = list_minutes(database, 1, START, START + timedelta(hours=1))
            assert np.array_equal([decode_values(row["content"]) for row in rows], values[-expected_count:])


def test_only_silent_and_refusing_controllers_are_faulty():
    harness = Harness()
    harness.advance_minutes(1)
    assert not any(each.is_faulty for each in harness.supervisor.get_controller_health().values())
    harness.controllers["A"].is_online, harness.controllers["B"].is_refusing = False, True
    harness.apply_new_plan()
    harness.advance_minutes(5)
    health = harness.supervisor.get_controller_health()
    assert {name: each.is_faulty for name, each in health.items()} == {"A": True, "B": True, "C": False}
