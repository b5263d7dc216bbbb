"""The demand that the simulated street and the study run."""

from dataclasses import replace

from graphtsc.adapters.sumo import xmlfile
from graphtsc.adapters.sumo.prior import get_types_path
from graphtsc.adapters.sumo.scenario import Scenario
from graphtsc.networks.errors import InputError
from graphtsc.twin.scenarios.demand_patterns import build_traffic, write_routes
from graphtsc.twin.site import Site


def apply_demand_pattern(site: Site, pattern: str | None, hours: float | None) -> tuple[Scenario, int]:
    """The site's scenario and its end time. `pattern` (steady, or S1 to S5) reshapes the mean of its own demand."""
    if not site.prior_period:
        raise InputError(f"{site.name}: has no demand: give a .sumocfg with route files")
    (demand, _, end_s), source, seed = site.prior_period, site.scenario, site.settings.seed
    end_s = source.begin_s + round(3600 * hours) if hours else end_s
    if not pattern:
        return source, end_s
    shaped = build_traffic(site.network, demand, pattern, source.begin_s, end_s, seed)
    routes = source.work_directory / f"{pattern}.rou.xml"
    write_routes(routes, site.network, shaped, list(xmlfile.read_elements(get_types_path(source))), seed)
    return replace(source, route_files=(routes,), scale=1), end_s
