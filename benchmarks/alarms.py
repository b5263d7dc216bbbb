"""False alarms in steady hours, and minutes to an alarm in S3 and S4, on simulated grids. Arguments: scenarios."""

import statistics
import sys

from benchmarks.common import RESULTS, run_cached
from benchmarks.mirror import run_mirror
from graphtsc.twin.estimation.change_detection import ChangeDetector
from graphtsc.twin.settings import Settings
from tests import support

STEADY_HOURS, STEADY_SEEDS, STEADY_GRID_SIZE = 10, range(400, 404), 2
THIRD_MINUTES, CHANGE_SEEDS, CHANGE_GRID_SIZE = 30, range(200, 205), 5


def collect_alarms(grid_size, scenario, hours, seed):
    """The alarms of CUSUM and of the detectors' health, each with its minute."""
    if not (config := RESULTS / f"grid{grid_size}" / f"grid{grid_size}.sumocfg").exists():
        support.run_cli("network", "grid", grid_size, "--out", config.parent)

    def measure_run(directory):
        arguments = "--scenario", scenario, "--hours", hours, "--seed", seed, "--record", directory / "loops.csv"
        if not (directory / "loops.csv").exists():
            support.run_cli("street", "--network", config, *arguments)
        alarms, detector, faults = [], None, {}
        ticks = run_mirror(config.with_suffix(".net.xml"), directory / "loops.csv")
        for minute, (estimator, (_, frame, demand, mirror)) in enumerate(ticks, 1):
            detector = detector or ChangeDetector(estimator, Settings().false_alarm_hours)
            if alarm := detector.detect_change(frame, demand.flows_vph[0], mirror.delay_s, mirror.running_vehicles):
                alarms.append((minute, alarm.kind, alarm.place, alarm.detail))
            alarms += [(minute, "detector", *fault) for fault in sorted(estimator.faults.items() - faults.items())]
            faults = estimator.faults
        return alarms

    return run_cached(f"alarms-{grid_size}-{scenario}-{seed}", measure_run)


def compute_detection_minutes(runs, start):
    return [
        next((minute - start for minute, *_ in alarms if start < minute <= start + THIRD_MINUTES), 99)
        for alarms in runs
    ]


if __name__ == "__main__":
    for scenario in sys.argv[1:] or ("steady", "S3", "S4"):
        if scenario == "steady":
            runs = [collect_alarms(STEADY_GRID_SIZE, scenario, STEADY_HOURS, seed) for seed in STEADY_SEEDS]
            print("false alarms:", sum(map(len, runs)), "in", STEADY_HOURS * len(runs), "hours")
            continue
        runs = [collect_alarms(CHANGE_GRID_SIZE, scenario, THIRD_MINUTES / 20, seed) for seed in CHANGE_SEEDS]
        for what, start in (("onset", THIRD_MINUTES), ("end", 2 * THIRD_MINUTES)):
            minutes = compute_detection_minutes(runs, start)
            print(scenario, what, "median minutes:", statistics.median(minutes), minutes)
