"""Regeneration of the bundled demo: the 5×5 grid under scenario S5, and a simulated recording of its loops."""

import tempfile
from datetime import UTC, datetime
from pathlib import Path

from graphtsc.adapters.files import write_bytes
from graphtsc.adapters.sumo.scenario import load_scenario
from graphtsc.networks.rules import TimingRules
from graphtsc.twin.field.service import FieldOptions, run_field_simulation
from graphtsc.twin.scenarios.builtin_networks import DEMO_RECORDING
from graphtsc.twin.scenarios.grids import make_grid
from graphtsc.twin.settings import Settings

SIZE, HOURS, VPH, SEED = 5, 2, 7000, 0
START = datetime(2027, 1, 4, tzinfo=UTC)
"""Midnight, so that the recording's seconds are those of its true routes."""


def make_demo(output_directory: Path) -> Path:
    """Returns the `.sumocfg` of the true routes, which are not an input of the daemon."""
    config = make_grid(SIZE, output_directory, "S5", HOURS, VPH, SEED)
    with tempfile.TemporaryDirectory(prefix="graphtsc-") as temp_directory:
        scenario = load_scenario(config, [], TimingRules(), Path(temp_directory))
        options = FieldOptions(start=START, readings_path=output_directory / f"{DEMO_RECORDING}.gz")
        write_bytes(output_directory / "demo.net.xml.gz", scenario.net_file.read_bytes())
        run_field_simulation(scenario, HOURS * 3600, Settings.model_construct(seed=SEED), options)
    return config
