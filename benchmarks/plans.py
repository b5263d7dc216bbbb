"""`optimize`, scored by the judge. Arguments: scenarios, or paths of .sumocfg files.

"NAME+" adds --actuate, and "NAME:SURROGATE" compares surrogates at a fixed number of runs. Otherwise all is default.
"""

import sys
from pathlib import Path

from benchmarks.common import get_config_path, measure_command, run_cached, run_judge, select_keys

SCENARIOS = ("cologne8", "ingolstadt7", "ingolstadt21", "acosta", "grid5", "grid10")
SURROGATE_RUNS = 20


def measure_plan(directory, name):
    scenario, _, surrogate = name.removesuffix("+").partition(":")
    options = ["--actuate"] * name.endswith("+") + ["--surrogate", surrogate, "--runs", SURROGATE_RUNS] * bool(
        surrogate
    )
    result, wall_s, memory_mb = measure_command(
        "optimize", "--network", get_config_path(scenario), "--out", "plan.xml", *options, cwd=directory
    )
    score = run_judge("score", get_config_path(scenario), "--plan", directory / "plan.xml")
    return (
        select_keys(score, "delay_s teleports unsafe sumo_wall_s")
        | select_keys(result, "sumo_runs solve_s surrogate_error installed_teleports")
        | {"wall_s": wall_s, "memory_mb": memory_mb}
    )


if __name__ == "__main__":
    for name in sys.argv[1:] or [
        f"{scenario}{extra_arguments}" for scenario in SCENARIOS for extra_arguments in ("", "+")
    ]:
        run_cached(f"plan-{Path(name).name}", lambda directory, name=name: measure_plan(directory, name))
