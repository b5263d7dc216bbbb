"""Helpers for the benchmarks. Results are cached under benchmarks/results."""

import json
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import sumo

from tests.support import CLI_PATH, SHARED_DATA

RESULTS = Path(__file__).with_name("results")


def run_cached(name, measure):
    path = RESULTS / f"{name}.json"
    if not path.exists():
        (directory := RESULTS / name).mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(measure(directory)))
    result = json.loads(path.read_text())
    print(name, result, flush=True)
    return result


def get_config_path(name):
    """A shared scenario's name, or the path of a .sumocfg."""
    return Path(name).resolve() if name.endswith(".sumocfg") else SHARED_DATA / "scenarios" / name / f"{name}.sumocfg"


def get_net_path(name):
    return next(get_config_path(name).parent.glob("*.net.xml*"))


def run_judge(*arguments):
    command = [sys.executable, SHARED_DATA.parent / "tools" / "judge.py", *map(str, arguments)]
    return json.loads(subprocess.run(command, capture_output=True, text=True).stdout)


def run_sumo_script(name, *arguments, cwd):
    command = [sys.executable, Path(sumo.SUMO_HOME, "tools", name), *map(str, arguments)]
    subprocess.run(command, cwd=cwd, env={"SUMO_HOME": sumo.SUMO_HOME, "PATH": ""}, check=True, capture_output=True)


def measure_command(*arguments, cwd):
    """A command's JSON, its wall time, and the peak total RSS of its processes in MB."""
    started_s, peak = time.perf_counter(), 0
    with (Path(cwd) / "out.json").open("w+") as out, (Path(cwd) / "err.log").open("w+") as errors:
        process = psutil.Popen([CLI_PATH, *map(str, arguments), "--json"], stdout=out, stderr=errors, cwd=cwd)
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, sum(one.memory_info().rss for one in [process, *process.children(recursive=True)]))
                process.wait(0.2)
    assert process.wait() == 0, (Path(cwd) / "err.log").read_text()
    return (
        json.loads((Path(cwd) / "out.json").read_text()),
        round(time.perf_counter() - started_s, 2),
        round(peak / 1e6),
    )


def time_call(function):
    started_s = time.perf_counter()
    function()
    return round(time.perf_counter() - started_s, 2)


def select_keys(result, names):
    return {name: result.get(name) for name in names.split()}
