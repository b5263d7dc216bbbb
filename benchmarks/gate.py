"""The verification's false acceptance rate, among perturbations of Webster's plan on a 3×3 grid."""

from functools import partial

import numpy as np

from benchmarks.common import run_cached
from graphtsc.adapters.sumo.twin_simulation import TwinSimulation
from graphtsc.adapters.workers import WorkerPool
from graphtsc.networks.timeline import change_plan, create_steady_timelines
from graphtsc.networks.trial import Trial
from graphtsc.surrogate.sampling import sample_latin_hypercube
from graphtsc.twin.planning.parameters import REPLANNING
from graphtsc.twin.planning.problem import TimingProblem
from graphtsc.twin.planning.trial_executor import open_trial_executor
from graphtsc.twin.planning.verification import AcceptanceCriteria, verify_plan
from graphtsc.twin.settings import Settings
from graphtsc.twin.site import open_site

PLANS, SEEDS, DRAWS = 6, 16, 200


def measure_false_accepts(_directory):
    """A plan's true gain is its mean over all seeds. Each verification draws its pairs from those, with replacement."""
    with open_site(settings := Settings(network="grid3")) as site, open_trial_executor(site) as executor:
        network, demand, rng = site.network, site.prior, np.random.default_rng(0)
        problem = TimingProblem(network, demand, settings)
        running = create_steady_timelines(problem.layout.unpack_plan(problem.webster_timings))
        with WorkerPool(1, partial(TwinSimulation, site.scenario)) as twin:
            twin.submit(TwinSimulation.start_simulation, 1000, 0, running, [])
            for second in range(0, 600, 60):
                twin.submit(TwinSimulation.run_tick, running, demand.sample_departures(second, second + 60, rng))
            snapshot = twin.submit(TwinSimulation.take_snapshot, running).result()
        near = sample_latin_hypercube(problem.layout, problem.webster_timings, PLANS, 0.15, rng)
        changes = [change_plan(network, running, problem.layout.unpack_plan(near, row), 660) for row in range(PLANS)]
        end_s, seeds = 600 + REPLANNING.horizon_s, range(1000, 1000 + SEEDS)
        kept, *changed = (
            executor.run_trials(Trial(seed, 600, end_s, None, timelines, demand, snapshot) for seed in seeds)
            for timelines in (running, *changes)
        )
    result, criteria = [], AcceptanceCriteria(problem.weights, settings.min_gain, settings.max_harm_s)
    for results in changed:
        pairs = list(zip(kept, results, strict=True))
        truth = 1 - sum(new.totals[0] for _, new in pairs) / sum(old.totals[0] for old, _ in pairs)
        accepted = [
            verify_plan(network, lambda _, p=pairs: p[rng.integers(SEEDS)], criteria).accepted for _ in range(DRAWS)
        ]
        result.append({"true_gain": round(truth, 3), "accepted": float(np.mean(accepted))})
    return result


if __name__ == "__main__":
    run_cached("gate", measure_false_accepts)
