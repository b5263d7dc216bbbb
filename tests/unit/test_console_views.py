from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphtsc.twin.console.views.alerts import list_alerts
from graphtsc.twin.console.views.green_windows import compute_windows
from graphtsc.twin.console.views.outcomes import describe_threshold
from graphtsc.twin.supervisor.events import ReadingsAccepted
from graphtsc.twin.supervisor.parameters import SupervisorParameters
from graphtsc.twin.supervisor.readiness import FeedMonitor
from tests.ntcip import build_ring_signal, shorten_cycle

NOW = datetime(2027, 1, 4, 12, tzinfo=UTC)
HEALTHY = {"run": 1, "mode": "auto", "running": True, "ended_at": None, "seen_at": NOW, "broker_connected": True}
HEALTHY |= {"started_at": NOW - timedelta(hours=1), "feed_stopped": False, "last_reading_at": NOW}
HEALTHY |= {"holds": [], "unconfirmed": {}, "proposal": None}


@pytest.mark.parametrize(
    ("changes", "kinds"),
    [
        ({}, []),
        ({"broker_connected": False, "feed_stopped": True}, ["broker", "feed"]),
        ({"last_reading_at": None}, ["feed"]),
        ({"last_reading_at": None, "started_at": NOW - timedelta(seconds=30)}, []),
        ({"broker_connected": False, "seen_at": NOW - timedelta(seconds=8)}, ["daemon"]),
        ({"running": False, "ended_at": NOW, "proposal": {"id": 1}}, ["daemon"]),
        ({"running": False, "ended_at": NOW, "mode": "replay"}, []),
    ],
)
def test_alerts_follow_the_status(changes, kinds):
    assert [alert["kind"] for alert in list_alerts(HEALTHY | changes, {}, NOW)] == kinds


def test_controllers_are_named_by_their_streets():
    status = HEALTHY | {"plan": 4, "confirmed": ["1"], "unconfirmed": {"2": "refused plan 4: flash"}}
    (alert,) = list_alerts(status, {"1": "Main & 1st", "2": "Main & 2nd"}, NOW)
    assert alert["text"] == "Plan 4: 1 of 2 confirmed (Main & 1st). Not confirmed: Main & 2nd [refused plan 4: flash]."


@pytest.mark.parametrize(("interval_s", "age_s", "expected"), [(60, 90, False), (60, 110, True), (900, 930, False)])
def test_a_feed_is_stopped_when_its_next_readings_are_overdue(interval_s, age_s, expected):
    monitor = FeedMonitor(SupervisorParameters(), None)
    monitor.handle_readings(ReadingsAccepted(NOW, interval_s))
    assert monitor.get_status(NOW + timedelta(seconds=age_s))["feed_stopped"] is expected


def test_a_gain_that_is_too_small_gets_its_threshold():
    settings = {"min_gain": 0.02, "early_gain": 0.1}
    text = describe_threshold({"reason": "too small a gain: the surrogate expects 0.4%"}, settings)
    assert "2.0% (min_gain)" in text and "10.0%" in text
    assert describe_threshold({"reason": "under the 2.0% gain needed"}, settings) is None


@given(st.integers(0, 59), st.sampled_from([("start of green", 0), ("start of yellow", 1)]))
def test_the_coordinated_green_window_is_at_the_offset(offset_s, reference):
    signal = build_ring_signal(reference[0])
    cycle = compute_windows(signal, shorten_cycle(signal, 4, offset_s))
    states = [signal.program.rings.phase_by_number[number].state for number in signal.program.rings.coordinated_phases]
    windows_s = [
        span for span, each in zip(cycle["windows_s"], signal.program.phases, strict=True) if each.state in states
    ]
    assert min(span[reference[1]] for span in windows_s) % cycle["cycle_s"] == pytest.approx(offset_s)
