"""Finds the views' modules in `routes`. Each may define either of these functions:

- `create_router(database) -> APIRouter`: its routes, which are served under /api.
- `build_report_responses(database, overview) -> dict[str, object]`: the responses to embed in a report, by path and
  query without "api/". `overview` is the result of `build_overview`.
"""

import pkgutil
from collections.abc import Callable
from importlib import import_module
from typing import Any, Literal

from graphtsc.twin.console import routes


def find_hooks(name: Literal["create_router", "build_report_responses"]) -> list[Callable[..., Any]]:
    modules = [import_module(f"{routes.__name__}.{module.name}") for module in pkgutil.iter_modules(routes.__path__)]
    return [getattr(module, name) for module in modules if hasattr(module, name)]
