import gzip
import json
import subprocess
import sys
import time
import xml.etree.ElementTree as ET
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

import psutil

from graphtsc.adapters.sumo.scenario import load_scenario
from graphtsc.networks.rules import TimingRules
from graphtsc.optimizer.policy_factory import create_adaptive_policy

CLI_PATH = Path(sys.executable).with_name("graphtsc-twin")
SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def load_test_scenario(path, directory, additional=(), **rules):
    return load_scenario(
        Path(path), [Path(file) for file in additional], TimingRules(**rules), Path(directory), create_adaptive_policy
    )


def run_cli(*arguments, status=0, **options):
    process = subprocess.run([CLI_PATH, *map(str, arguments)], capture_output=True, text=True, timeout=600, **options)
    assert process.returncode == status, process.stderr
    assert "Traceback" not in process.stderr
    return process


def run_cli_json(*arguments, **options):
    return json.loads(run_cli(*arguments, "--json", **options).stdout)


@contextmanager
def run_in_background(*arguments, log="background.log"):
    with Path(log).open("a") as errors:
        process = subprocess.Popen([CLI_PATH, *map(str, arguments)], stdout=subprocess.PIPE, stderr=errors, text=True)
    try:
        yield process
    finally:
        process.kill()
        process.communicate()
    assert "Traceback" not in Path(log).read_text(), Path(log).read_text()


def wait_until(condition, timeout_s=120):
    deadline_s = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline_s, "".join(log.read_text() for log in Path().glob("*.log"))
        time.sleep(0.05)
    return result


def have_exited(processes):
    return not any(process.is_running() and process.status() != psutil.STATUS_ZOMBIE for process in processes)


def _read_xml_root(path):
    with (gzip.open if str(path).endswith(".gz") else open)(path, "rb") as file:
        return ET.parse(file).getroot()


def find_signal_violations(net_file, states_file):
    """Timing violations in the states that SUMO displayed, from the net file alone, without the product's code."""
    programs = {logic.get("id"): logic.findall("phase") for logic in _read_xml_root(net_file).iter("tlLogic")}
    displayed = {}
    for change in ET.parse(states_file).iter("tlsState"):
        changes = displayed.setdefault(change.get("id"), [])
        if not changes or changes[-1][1] != int(change.get("phase")):
            changes.append((float(change.get("time")), int(change.get("phase")), change.get("state")))
    assert displayed.keys() == programs.keys()
    violations = []
    for signal, changes in displayed.items():
        for (begin, index, state), (end, following, _) in pairwise(changes[1:]):
            phase = programs[signal][index]
            installed = float(phase.get("duration"))
            clearance = "y" in state or "g" not in state.lower()
            lower, upper = (installed, installed) if clearance else (min(installed, float(phase.get("minDur", 7))), 150)
            if state != phase.get("state") or following != (index + 1) % len(programs[signal]):
                violations.append(f"{signal} at {begin}: phase {following} follows {index}")
            if not lower <= end - begin <= upper:
                violations.append(f"{signal} at {begin}: phase {index} lasts {end - begin} s")
    return violations
