"""`control --stdio` under the closed-loop judge, with noisy tracks and loops. Arguments: scenarios' names or paths."""

import json
import subprocess
import sys
from pathlib import Path

from benchmarks.common import get_config_path, run_cached, run_judge
from benchmarks.unseen import CONTROL_NETWORKS, generate_network
from tests.support import CLI_PATH, SHARED_DATA

SEEDS = {"cologne8": 3, "ingolstadt7": 3, "ingolstadt21": 1, "grid5": 1, "tide5": 1, "acosta": 1}


def measure_control(name, sensing):
    config = generate_network(name) if name in CONTROL_NETWORKS else get_config_path(name)
    options = ["--noise", "--sensing", sensing, "--seeds", *map(str, range(1, SEEDS.get(name, 1) + 1))]
    command = [sys.executable, SHARED_DATA.parent / "tools" / "control_judge.py", config, *options]
    return json.loads(subprocess.run([*command, "--", CLI_PATH, "control", "--stdio"], stdout=subprocess.PIPE).stdout)


if __name__ == "__main__":
    for name in sys.argv[1:] or [*SEEDS, *CONTROL_NETWORKS]:
        for sensing in ("tracks", "loops"):
            run_cached(f"control-{Path(name).stem}-{sensing}", lambda _, n=name, s=sensing: measure_control(n, s))
        if name in CONTROL_NETWORKS:
            run_cached(f"control-{name}-peers", lambda _, n=name: run_judge("peers", generate_network(n), "--seeds", 1))
