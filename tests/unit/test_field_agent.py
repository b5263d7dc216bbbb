"""The field agent on one junction, with scripted detections."""

import io
import json
from itertools import groupby

import pytest

from graphtsc.networks.plan import build_adaptive_plan, get_installed_plan
from graphtsc.networks.policy import Detections, Tracks
from graphtsc.networks.readings import Detector
from graphtsc.networks.timeline import Timeline, create_steady_timelines
from graphtsc.optimizer.actuation import ONLINE_FREE, apply_actuation
from graphtsc.optimizer.adaptive.policy import AdaptivePolicy
from graphtsc.twin.field.agent import FieldAgent
from graphtsc.twin.field.agent_stdio import serve_stream
from tests.unit.junctions import EAST_LANE, FOUR_STAGES, LEFT_LANE, NORTH_LANE, build_junction

NETWORK = build_junction(FOUR_STAGES[:9])
INSTALLED = Timeline(NETWORK.signals["A"].installed)
ADAPTIVE = create_steady_timelines(build_adaptive_plan(NETWORK))
LOOPS = {"east": Detector("east", (0,), 195), **{f"north{lane}": Detector("north", (lane,), 195) for lane in (0, 1)}}


def get_installed_state(time_s):
    return FOUR_STAGES[INSTALLED.get_phase_at(time_s)[0]][0]


def make_track(lane, position_m=197):
    return {"id": f"{lane}{position_m}", "lane": lane, "position_m": position_m, "speed_m_s": 0}


def run_agent(get_detections, seconds, detectors=None, step_s=1, timelines=ADAPTIVE):
    """The signal starts its installed cycle. `get_detections` takes the second and the displayed state."""
    agent, states = FieldAgent(NETWORK, detectors or {}, timelines), [get_installed_state(11)]
    for second in range(seconds):
        inputs = get_detections(second, states[-1])
        rows = [(*track.values(), "passenger")[:5] for track in inputs.get("vehicle_tracks", [])]
        detections = Detections(11 + second * step_s, **inputs | {"vehicle_tracks": Tracks(*zip(*rows, strict=True))})
        states.append(agent.advance_second(detections, {"A": states[-1]}).get("A", states[-1]))
    return states[1:]


@pytest.mark.parametrize(
    "detections",
    [
        {"vehicle_tracks": [make_track(EAST_LANE)]},
        {"loop_readings": [{"detector": "east", "count": 0, "occupancy": 100}]},
    ],
    ids=["tracks", "loops"],
)
def test_a_waiting_vehicle_is_served_next(detections):
    arrival = {"loop_readings": [{"detector": "east", "count": 1, "occupancy": 50}]}
    states = run_agent(lambda second, _: detections if second else arrival, 14, LOOPS)
    assert [state for state, _ in groupby(states)] == ["Grrr", "yrrr", "rrrr", "rrGr"]


def test_the_longer_queue_is_served_first():
    tracks = [make_track(LEFT_LANE), *(make_track(EAST_LANE, 197 - 7 * index) for index in range(4))]
    assert run_agent(lambda *_: {"vehicle_tracks": tracks}, 14)[-1] == "rrGr"


def test_without_detections_the_installed_program_runs():
    assert run_agent(lambda *_: {}, 400) == [get_installed_state(11 + second) for second in range(400)]


def test_a_signal_with_a_lane_that_has_no_detector_runs_its_installed_program():
    readings = [{"detector": "east", "count": 1, "occupancy": 50}]
    states = run_agent(lambda *_: {"loop_readings": readings}, 200, {"east": LOOPS["east"]})
    assert states == [get_installed_state(11 + second) for second in range(200)]


@pytest.mark.parametrize("failure", ["feed", "policy"])
def test_after_a_failure_the_signal_returns_to_its_installed_program_and_offset(failure, monkeypatch):
    def get_detections(second, _):
        if second == 60 and failure == "policy":
            monkeypatch.setattr(AdaptivePolicy, "request_stages", lambda *_: 1 / 0)
        return {"vehicle_tracks": [make_track(EAST_LANE)] if second < 60 or failure == "policy" else []}

    states, installed = run_agent(get_detections, 900), [get_installed_state(11 + second) for second in range(900)]
    assert states[:60] != installed[:60] and states[-200:] == installed[-200:]


@pytest.mark.parametrize(("lanes", "expected_s"), [([EAST_LANE], 7), ([], 45)], ids=["tracks", "no tracks"])
def test_an_actuated_timing_runs_on_tracks_or_else_runs_its_durations(lanes, expected_s):
    timelines = create_steady_timelines(apply_actuation(NETWORK, get_installed_plan(NETWORK), ONLINE_FREE))
    states = run_agent(lambda *_: {"vehicle_tracks": list(map(make_track, lanes))}, 400, timelines=timelines)
    assert {len(list(seconds)) for state, seconds in groupby(states[:-60]) if state == "Grrr"} >= {expected_s}


def test_a_jumping_clock_shortens_no_yellow():
    states = run_agent(lambda *_: {"vehicle_tracks": [make_track(NORTH_LANE), make_track(EAST_LANE)]}, 200, step_s=37)
    runs = [(state, len(list(seconds))) for state, seconds in groupby(states)][:-1]
    assert {seconds for state, seconds in runs if "y" in state} == {3}


def test_a_signal_that_displays_another_state_is_released():
    agent = FieldAgent(NETWORK, {}, ADAPTIVE)
    replies = [agent.advance_second(Detections(t), {"A": "rrGr" if t else "Grrr"}) for t in range(602)]
    assert replies == [{"A": "Grrr"}, *[{}] * 600, {"A": "rryr"}]


def test_each_line_gets_one_reply_and_bad_lines_are_named(caplog):
    frame = {"time_s": 11.0, "states": {"A": "Grrr"}}
    bad_track = frame | {"time_s": 12, "tracks": [make_track(EAST_LANE) | {"position_m": float("nan")}]}
    lines = [b"\xff", json.dumps(frame).encode(), json.dumps(frame).encode(), json.dumps(bad_track).encode()]
    serve_stream(FieldAgent(NETWORK, {}, ADAPTIVE), io.BytesIO(b"\n".join(lines)), replies := io.BytesIO())
    assert [json.loads(line)["states"] for line in replies.getvalue().splitlines()] == [{}, {"A": "Grrr"}, {}, {}]
    assert "line 1: the frame is ignored" in caplog.text
    assert "line 4: its detections are ignored: JSON is malformed" in caplog.text
