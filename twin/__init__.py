"""The daemon, the planner and the command line. The names here are the Python API, and load on first use."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from graphtsc.networks.errors import InputError as InputError
    from graphtsc.twin.api import *  # noqa: F403
    from graphtsc.twin.api.evaluation import evaluate_plan as evaluate_plan
    from graphtsc.twin.api.gateway import run_gateway as run_gateway
    from graphtsc.twin.api.maps import import_osm as import_osm
    from graphtsc.twin.api.measurement import measure_change as measure_change
    from graphtsc.twin.api.plans import export_result as export_result
    from graphtsc.twin.api.plans import list_timings as list_timings
    from graphtsc.twin.api.schedules import build_schedule as build_schedule
    from graphtsc.twin.api.utdf import import_utdf as import_utdf
    from graphtsc.twin.settings import load_settings as load_settings
else:
    _NAMES_BY_MODULE = {
        "networks.errors": "InputError",
        "twin.api": "load_network check_inputs optimize_plan train_model open_history replay_readings follow_broker "
        "DaemonOptions simulate_street control_signals control_cabinets compare_methods",
        "twin.api.evaluation": "evaluate_plan",
        "twin.api.gateway": "run_gateway",
        "twin.api.maps": "import_osm",
        "twin.api.measurement": "measure_change",
        "twin.api.plans": "export_result list_timings",
        "twin.api.schedules": "build_schedule",
        "twin.api.utdf": "import_utdf",
        "twin.settings": "load_settings",
    }
    _MODULE_BY_NAME = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names.split()}
    __all__ = sorted(_MODULE_BY_NAME)

    def __getattr__(name: str) -> object:
        if name not in _MODULE_BY_NAME:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"graphtsc.{_MODULE_BY_NAME[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
