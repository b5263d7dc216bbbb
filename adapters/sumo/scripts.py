"""A baseline plan from SUMO's own timing scripts."""

import sys
from pathlib import Path

import sumo

from graphtsc.adapters.sumo.programs import read_programs
from graphtsc.adapters.sumo.scenario import Scenario
from graphtsc.adapters.sumo.tools import run_process
from graphtsc.networks.batch import PlanLayout
from graphtsc.networks.errors import TwinError
from graphtsc.networks.plan import Plan, check_plan
from graphtsc.networks.rules import DEFAULT_MIN_GREEN_S, TimingRules
from graphtsc.networks.signal import Timing
from graphtsc.networks.splits import clamp_to_limits


def run_timing_scripts(scenario: Scenario, rules: TimingRules) -> Plan:
    """Run tlsCycleAdaptation.py, then tlsCoordinator.py, on the routes that `read_prior` wrote."""
    splits, offsets = scenario.work_directory / "splits.xml", scenario.work_directory / "offsets.xml"
    limits = ["--min-cycle", rules.min_cycle_s, "--max-cycle", rules.max_cycle_s, "-g", DEFAULT_MIN_GREEN_S, "-y", 3]
    inputs = ["-n", scenario.net_file, "-r", scenario.work_directory / "prior.rou.xml"]
    for script, options in (
        ("tlsCycleAdaptation.py", ["-u", *limits, "-b", scenario.begin_s, "-o", splits]),
        ("tlsCoordinator.py", ["-a", splits, "-o", offsets]),
    ):
        process = run_process([sys.executable, Path(sumo.SUMO_HOME, "tools", script), *inputs, *options])
        if process.returncode:
            raise TwinError(f"{script} failed: {process.stderr.strip().splitlines()[-1]}")
    programs, plan = read_programs([splits, offsets], scenario.begin_s), {}
    for name, signal in scenario.network.signals.items():
        plan[name] = signal.installed
        if name in programs and not signal.locked and len(programs[name].phases) == len(signal.shortest_s):
            limits_s = zip(programs[name].timing.durations_s, signal.shortest_s, signal.longest_s, strict=True)
            durations_s = tuple(min(max(duration_s, min_s), max_s) for duration_s, min_s, max_s in limits_s)
            plan[name] = Timing(durations_s, round(programs[name].offset_s) % round(sum(durations_s)))
    # The scripts' rounding can put a cycle 1 or 2 s outside the allowed range.
    layout = PlanLayout(scenario.network.signals.values())
    clamped = dict(layout.unpack_plan(clamp_to_limits(layout, layout.pack_plans([plan]))))
    clamped |= {signal.id: signal.installed for signal in layout.signals if signal.program.is_actuated}
    check_plan(scenario.network, clamped)
    return clamped
