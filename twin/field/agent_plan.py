"""The plan that the field agent runs when no daemon commands it."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from graphtsc.adapters.sumo.programs import read_plan
from graphtsc.networks.plan import Plan, build_adaptive_plan, get_installed_plan
from graphtsc.twin.site import Site


def load_agent_plan(site: Site, plan_path: Path | None = None, readings: Path | None = None) -> Plan:
    """A plan with adaptive signals runs as written. Any other is the base plan of every signal that is not locked."""
    network = site.network
    plan = dict(read_plan(plan_path, network, site.scenario.begin_s) if plan_path else get_installed_plan(network))
    if not any(timing.adaptation for timing in plan.values()):
        plan = dict(build_adaptive_plan(network, plan))
    for name, flows_vph in _estimate_flows_vph(site, readings).items() if readings else ():
        if adaptation := plan[name].adaptation:
            plan[name] = replace(plan[name], adaptation=replace(adaptation, flows_vph=flows_vph))
    return plan


def _estimate_flows_vph(site: Site, readings: Path) -> dict[str, tuple[float, ...]]:
    """The estimator is slow to import, and needed only here."""
    from graphtsc.networks.loads import NetworkLoads
    from graphtsc.optimizer.steering import build_adaptations
    from graphtsc.twin.estimation.workload import load_workload

    loads, link_count = NetworkLoads(site.network, load_workload(site, readings).demand), len(site.network.links)
    adaptations = build_adaptations(loads, np.ones(link_count), np.zeros(link_count))
    return {name: adaptation.flows_vph for name, adaptation in adaptations.items()}
