"""Shifts all offsets of a new plan equally, to shorten the transition to it. Relative offsets do not change."""

import numpy as np

from graphtsc.networks.batch import PlanBatch, PlanLayout
from graphtsc.networks.loads import NetworkLoads


def align_offsets(layout: PlanLayout, plan: PlanBatch, running: PlanBatch, loads: NetworkLoads) -> PlanBatch:
    """For each period, apply the common shift that minimises the flow-weighted offset change from `running`."""
    offsets_s, periods_s, cycles_s = plan.offsets_s[0].copy(), plan.periods_s[0], layout.compute_cycles_s(plan)[0]
    weights = np.bincount(loads.link_signal, loads.link_flow_vps, len(offsets_s))
    weights = weights * (cycles_s == layout.compute_cycles_s(running)[0])
    for period_s in np.unique(periods_s):
        members = periods_s == period_s
        if layout.unlocked[members].all():
            shifted_s = offsets_s[members] + np.arange(period_s)[:, None]
            offset_error_s = (shifted_s - running.offsets_s[0, members]) % cycles_s[members]
            distances_s = np.minimum(offset_error_s, cycles_s[members] - offset_error_s)
            offsets_s[members] = shifted_s[np.argmin(distances_s @ weights[members])]
    return PlanBatch(plan.durations_s, (offsets_s % periods_s)[None], plan.periods_s)
