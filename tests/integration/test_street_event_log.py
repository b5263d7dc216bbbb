import csv
import xml.etree.ElementTree as ET
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from pathlib import Path

import pytest

from graphtsc.adapters.sumo.programs import write_plan
from graphtsc.networks.errors import InputError
from graphtsc.networks.phasing import build_timing
from graphtsc.networks.plan import get_installed_plan
from graphtsc.twin import api
from graphtsc.twin.api.measurement import measure_change
from graphtsc.twin.field.service import FieldOptions
from graphtsc.twin.outputs import OutputKind
from graphtsc.twin.settings import Settings
from tests.arterial import write_arterial
from tests.integration.test_ring_planning import PATTERN, net_file, write_corridor  # noqa: F401
from tests.support import run_cli_json

START = datetime(2027, 1, 4, 7, tzinfo=UTC)
OPTIONS = FieldOptions(start=START, events_path=Path("events.csv"), detectors_path=Path("detectors.csv"))


def read_rows(name):
    return list(csv.DictReader(Path(name).read_text().splitlines()))


def test_measure_finds_better_offsets_and_no_change_between_seeds():
    config, periods = write_arterial(Path.cwd(), 0.5), []
    for seed, plan in enumerate(("bad", "good", "good")):
        start = START + timedelta(days=seed)
        periods.append((start, start + timedelta(minutes=40)))
        options = replace(OPTIONS, hours=2 / 3, start=start, events_path=Path(f"{seed}.csv"))
        options = replace(options, plan_path=Path(f"{plan}.add.xml"))
        with api.load_network(config, Settings(seed=100 + seed)) as site:
            api.simulate_street(site, options)
    improved, unchanged = (
        measure_change(["0.csv", "1.csv", "2.csv"], "detectors.csv", *pair) for pair in pairwise(periods)
    )
    assert (improved.verdict, improved.source) == ("better", "simulated") and improved.overall[0].change > 0.15
    assert unchanged.verdict == "no detectable change" and unchanged.overall[0].p_value > 0.05


def test_short_steps_log_every_vehicle_that_a_loop_counts():
    """The advance detectors are upstream of the stop-line loops, so they lead by the vehicles in between."""
    options = "--events", "events.csv", "--detectors", "detectors.csv", "--record", "loops.csv", "--hours", 0.1
    run_cli_json("street", "--network", write_arterial(Path.cwd(), step_s=0.25), *options)
    lanes = {
        (row["DeviceId"], row["Parameter"]): row["SumoLane"]
        for row in read_rows("detectors.csv")
        if row["Function"] == "Advance"
    }
    events = [(row["DeviceId"], row["Parameter"]) for row in read_rows("events.csv") if row["EventId"] == "82"]
    arrivals, counts = Counter(lanes[key].split("_")[0] for key in events if key in lanes), Counter()
    for row in read_rows("loops.csv"):
        counts[row["detector"].split("_")[0]] += int(row["count"])
    assert counts.total() > 150
    assert all(0 <= arrivals[edge] - count <= 20 for edge, count in counts.items())


def test_ring_barrier_phases_are_logged_as_sumo_displays_a_plan(net_file):  # noqa: F811
    with api.load_network(write_corridor(net_file, is_permissive=True)) as site:
        plan = {**get_installed_plan(site.network), "A0": build_timing(site.network.signals["A0"], PATTERN)}
        write_plan(Path("plan.add.xml"), site.network, plan, 0)
        api.simulate_street(site, replace(OPTIONS, plan_path=Path("plan.add.xml"), states_path=Path("states.xml")))
        with pytest.raises(InputError, match="--detectors would overwrite the file of --events"):
            api.simulate_street(site, replace(OPTIONS, events_path=Path("a.csv"), detectors_path=Path("a.csv")))
        site.check_output(OPTIONS.events_path, OutputKind.EVENT_LOG)  # A later run may replace it.
    phases = {row["Phase"] for row in read_rows("detectors.csv") if row["DeviceId"] == "A0"}
    assert phases == {"1", "2", "4", "5", "6", "8"}
    logged_s = [
        (datetime.fromisoformat(f"{row['TimeStamp']}Z") - START).total_seconds()
        for row in read_rows("events.csv")
        if (row["DeviceId"], row["EventId"], row["Parameter"]) == ("A0", "8", "2")
    ]
    states = [state for state in ET.parse("states.xml").iter("tlsState") if state.get("id") == "A0"]
    through_link = 10
    displayed_s = [
        float(state.get("time"))
        for previous, state in pairwise(states)
        if previous.get("state")[through_link] + state.get("state")[through_link] == "Gy"
    ]
    assert logged_s == displayed_s and logged_s[-1] - logged_s[-2] == PATTERN.cycle_s
