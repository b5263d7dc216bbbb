import numpy as np

from graphtsc.networks.batch import PlanLayout
from graphtsc.networks.splits import assemble_plans


def create_random_plan(network, seed):
    rng, layout = np.random.default_rng(seed), PlanLayout(network.signals.values())
    size = len(layout.signals)
    green_weights = rng.lognormal(0, 1.2, (1, len(layout.base_durations_s)))
    return layout.unpack_plan(
        assemble_plans(
            layout,
            green_weights,
            rng.random((1, size)),
            rng.integers(40, 200, (1, size)).astype(float),
            rng.random((1, size)) < 0.3,
        )
    )
