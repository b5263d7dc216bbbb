"""`control --stdio` in closed loop with SUMO."""

import json
import subprocess

import pytest

from graphtsc.adapters.sumo.simulation import Simulation
from graphtsc.networks.readings import create_stop_line_detectors
from tests.support import CLI_PATH, run_cli

DURATION_S = 600


def read_tracks(sumo):
    vehicles = sumo.vehicle
    return [
        {"id": name, "lane": vehicles.getLaneID(name)}
        | {"position_m": vehicles.getLanePosition(name), "speed_m_s": vehicles.getSpeed(name)}
        for name in vehicles.getIDList()
    ]


def read_loops(sumo):
    loops = sumo.inductionloop
    return [
        {"detector": name, "occupancy": loops.getLastStepOccupancy(name)}
        | {"count": sum(entry_s > sumo.simulation.getTime() - 1 for _, _, entry_s, *_ in loops.getVehicleData(name))}
        for name in loops.getIDList()
        if loops.getLastStepVehicleNumber(name)
    ]


def simulate_delay_s(scenario, additional=(), exchange=lambda sumo, frame: {}):
    simulation = Simulation(scenario, 1, 0, use_route_files=True, additional=additional)
    lights, collision_count = simulation.sumo.trafficlight, 0
    for second in range(DURATION_S):
        frame = {"time_s": second, "states": {name: lights.getRedYellowGreenState(name) for name in lights.getIDList()}}
        for name, state in exchange(simulation.sumo, frame).items():
            lights.setRedYellowGreenState(name, state)
        simulation.run_until(second + 1)
        collision_count += simulation.sumo.simulation.getCollidingVehiclesNumber()
    delay_s = simulation.get_total_delay_s()
    simulation.close()
    assert collision_count == 0
    return delay_s


@pytest.mark.parametrize(("key", "read_detections"), [("tracks", read_tracks), ("readings", read_loops)])
def test_adaptive_control_reduces_delay(grid_config, scenario, tmp_path, key, read_detections):
    (loops := tmp_path / "loops.add.xml").write_text(
        "<additional>{}</additional>".format(
            "".join(
                f'<inductionLoop id="{lane}@{position_m}" lane="{lane}" pos="{position_m}" period="999" file="NUL"/>'
                for lane in create_stop_line_detectors(scenario.network)
                for position_m in (-3, -80)
            )
        )
    )
    command = [CLI_PATH, "control", "--stdio", "--network", grid_config, "--additional", loops, "--lock", "C2"]
    commanded = set()

    def exchange_frame(sumo, frame):
        print(json.dumps(frame | {key: read_detections(sumo)}), file=agent.stdin, flush=True)
        commanded.update(states := json.loads(agent.stdout.readline())["states"])
        return states

    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as agent:
        delay_s = simulate_delay_s(scenario, [loops], exchange_frame)
        assert agent.communicate() == ("", "")
    assert (agent.returncode, commanded) == (0, {"B1", "B2", "C1"})
    assert delay_s < 0.7 * simulate_delay_s(scenario)


def test_keep_order_adds_up_from_the_file_and_the_flag_and_must_name_signals(grid_config, tmp_path):
    (tmp_path / "graphtsc.toml").write_text('keep_order = ["Z9"]')
    process = run_cli("control", "--stdio", "--network", grid_config, "--keep-order", "B1", status=2)
    assert "keep_order: 'Z9' is not a signal" in process.stderr
