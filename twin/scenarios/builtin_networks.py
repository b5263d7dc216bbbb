"""The built-in networks: `demo` and `gridN`."""

import re
from pathlib import Path

from graphtsc.networks import demo

DEMO_RECORDING = "s5.csv"


def get_demo_path(name: str) -> Path:
    return Path(demo.__file__).with_name(f"{name}.gz")


def resolve_builtin_network(name: str, directory: Path) -> Path | None:
    """`demo` is the bundled grid, without prior demand. `gridN` is generated in `directory`, with demand."""
    if name == "demo":
        return get_demo_path("demo.net.xml")
    if match := re.fullmatch(r"grid(\d{1,3})", name):
        from graphtsc.twin.scenarios.grids import make_grid

        return make_grid(int(match[1]), directory / name)
    return None
