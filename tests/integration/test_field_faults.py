import xml.etree.ElementTree as ET
from contextlib import closing
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path

import pytest

from graphtsc.networks.plan import get_installed_plan
from graphtsc.networks.timeline import create_steady_timelines
from graphtsc.optimizer.actuation import ONLINE_FREE, apply_actuation
from graphtsc.twin.field.faults import LATEST_ONSET_TICKS, FaultInjector
from graphtsc.twin.field.service import stream_readings
from graphtsc.twin.field.simulator import FieldSimulator


@pytest.mark.parametrize("faulty_share", [0, 1])
def test_an_actuated_green_runs_to_its_maximum_only_once_its_loops_have_failed(scenario, network, faulty_share):
    simulator = FieldSimulator(scenario, 0, datetime(2027, 1, 4, tzinfo=UTC), states := Path("states.xml"))
    plan, failed_s = apply_actuation(network, get_installed_plan(network), ONLINE_FREE), 60 * LATEST_ONSET_TICKS
    simulator.controllers["B1"].timeline = create_steady_timelines(plan)["B1"]
    faults = FaultInjector(list(simulator.detectors), faulty_share, 0, 0)
    with closing(simulator.simulation):
        list(stream_readings(simulator, None, lambda: simulator.now_s >= failed_s + 600, faults))
    changes = [change for change in ET.parse(states).iter("tlsState") if change.get("id") == "B1"]
    durations_s = {
        float(following.get("time")) - float(change.get("time"))
        for change, following in pairwise(changes)
        if change.get("phase") == "0" and float(change.get("time")) >= failed_s
    }
    assert (durations_s == {plan["B1"].actuation.max_s[0]}) == bool(faulty_share) and durations_s
