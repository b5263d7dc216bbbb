"""How often an applied plan's true gain lies within its reported range, on networks that nothing was tuned on."""

import sys
from dataclasses import dataclass, replace

from benchmarks.common import run_cached
from benchmarks.unseen import NETWORKS, generate_network
from graphtsc.adapters.sql import history, schema
from graphtsc.adapters.sql.database import Database
from graphtsc.adapters.sumo.trials import TrialRunner
from graphtsc.networks.objective import DELAY
from graphtsc.networks.plan import get_installed_plan
from graphtsc.networks.policy import Requests
from graphtsc.networks.timeline import change_plan, create_steady_timelines
from graphtsc.twin.estimation.workload import load_workload
from graphtsc.twin.planning.parameters import REPLANNING
from graphtsc.twin.settings import Settings
from graphtsc.twin.site import open_site
from graphtsc.twin.studies.closed_loop import MIDNIGHT, run_closed_loop

CONTROL_S = 1200


@dataclass
class PlanSequence:
    """A policy that switches to each of some timelines at its time."""

    timelines_by_time: dict
    period_s, needs_loops = 60, False

    def compute_requests(self, detections, _active):
        return Requests(timelines=self.timelines_by_time.get(detections.time_s))

    def get_record(self):
        return None


def measure_ranges(name, seed):
    """The true gain is the street's over the check's period, with the plan against without it, on the street's seed."""
    with open_site(Settings(network=str(generate_network(name)), seed=seed)) as site:
        trial, runner = load_workload(site, None).create_trial(None, seed), TrialRunner(site.scenario)
        run_closed_loop(site, None, replace(trial, end_s=CONTROL_S), None)
        with Database(str(site.scenario.work_directory / "daemon" / "log.db")) as database:
            rows = [
                row
                for row in history.list_rows(database, schema.plans, history.RowFilter(limit=0))
                if row["applied_at"]
            ]
            plans = {row["id"]: history.get_timings(database, row["id"]) for row in rows}
        timelines, sequence, results = create_steady_timelines(get_installed_plan(site.network)), {}, []
        trial = replace(trial, timelines=timelines)
        for row in sorted(rows, key=lambda row: row["id"]):
            applied_s = round((row["applied_at"] - MIDNIGHT).total_seconds())
            timelines = change_plan(site.network, timelines, plans[row["id"]], applied_s)
            begin_s = applied_s - REPLANNING.latency_s
            period = replace(trial, warm_up_s=begin_s, end_s=begin_s + REPLANNING.horizon_s)
            before, sequence = sequence, sequence | {applied_s: timelines}
            old_s, new_s = (
                runner.run_trial(replace(period, policy=PlanSequence(each))).totals[DELAY]
                for each in (before, sequence)
            )
            results.append([round(gain, 3) for gain in (row["gain_low"], 1 - new_s / old_s, row["gain_high"])])
    return results


if __name__ == "__main__":
    gains = [
        gain
        for seed in map(int, sys.argv[1:] or (1, 2, 3))
        for name in NETWORKS
        for gain in run_cached(f"ranges-{name}-{seed}", lambda _, name=name, seed=seed: measure_ranges(name, seed))
    ]
    print(sum(low <= gain <= high for low, gain, high in gains), "of", len(gains), "true gains are within their ranges")
