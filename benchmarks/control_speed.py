"""The CPU time of adaptive control: in a twin beside fixed timings, and in the field agent for 400 signals."""

import io
import json
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.common import get_config_path, run_cached
from graphtsc.adapters.gc_tuning import raise_gc_threshold
from graphtsc.adapters.sumo.trials import TrialRunner
from graphtsc.networks.plan import build_adaptive_plan, get_installed_plan
from graphtsc.networks.timeline import create_steady_timelines
from graphtsc.networks.trial import Trial
from graphtsc.twin.api import load_network
from graphtsc.twin.field.agent import FieldAgent
from graphtsc.twin.field.agent_stdio import serve_stream
from graphtsc.twin.scenarios.grids import build_grid_network

TRACK_COUNT, FRAME_COUNT, TWIN_S = 10_000, 120, 900


def measure_twin(name):
    with load_network(get_config_path(name)) as site:
        runner, begin_s, times_s = TrialRunner(site.scenario), site.scenario.begin_s, {}
        plans = {"fixed_s": get_installed_plan(site.network), "adaptive_s": build_adaptive_plan(site.network)}
        runner.run_trial(Trial(1, begin_s, begin_s + 5, plans["adaptive_s"]))  # Loads the compiled policy.
        for key, plan in plans.items():
            started_s = time.process_time()
            runner.run_trial(Trial(1, begin_s, begin_s + TWIN_S, timelines=create_steady_timelines(plan)))
            times_s[key] = round(time.process_time() - started_s, 2)
    return times_s


def measure_agent():
    """Synthetic tracks, which advance 8 m each second. The time includes decoding and encoding the JSON."""
    with tempfile.TemporaryDirectory() as directory, load_network(build_grid_network(20, 20, Path(directory))) as site:
        network, rng, times_ms = site.network, np.random.default_rng(0), []
    agent = FieldAgent(network, {}, create_steady_timelines(build_adaptive_plan(network)))
    lanes = [lane for model in network.signal_models.values() for lane in model.lanes]
    vehicles = [(lanes[rng.integers(len(lanes))], rng.uniform(0, 150)) for _ in range(TRACK_COUNT)]
    states = {name: model.states[0] for name, model in network.signal_models.items()}
    for second in range(FRAME_COUNT):
        tracks = [
            {"id": index + TRACK_COUNT * int((start_m + 8 * second) // 150), "lane": f"{edge}_{lane}"}
            | {"position_m": round(network.edges[edge].length_m - 150 + (start_m + 8 * second) % 150, 1)}
            | {"speed_m_s": 8.0, "class": "passenger"}
            for index, ((edge, lane), start_m) in enumerate(vehicles)
        ]
        frame = io.BytesIO(json.dumps({"time_s": second, "states": states, "tracks": tracks}).encode())
        started_s = time.process_time()
        serve_stream(agent, frame, reply := io.BytesIO())
        times_ms.append(1000 * (time.process_time() - started_s))
        states |= json.loads(reply.getvalue())["states"]
    median_ms, max_ms = statistics.median(times_ms), max(times_ms[1:])
    return {"signals": len(states), "first_ms": times_ms[0], "median_ms": median_ms, "max_later_ms": max_ms}


if __name__ == "__main__":
    raise_gc_threshold()  # As the command line and the workers do.
    run_cached("control-speed-agent", lambda _: measure_agent())
    for name in ("grid5", "cologne8", "ingolstadt21"):
        run_cached(f"control-speed-{name}", lambda _, n=name: measure_twin(n))
