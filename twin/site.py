"""A network with its settings and prior demand. Its temporary files exist while it is open."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from graphtsc.adapters.readers.recording import Recording
from graphtsc.adapters.sumo.prior import read_prior
from graphtsc.adapters.sumo.scenario import Scenario, load_scenario
from graphtsc.networks.demand import Demand
from graphtsc.networks.errors import InputError
from graphtsc.networks.readings import locate_detector
from graphtsc.networks.roads import Network
from graphtsc.optimizer.policy_factory import create_adaptive_policy
from graphtsc.twin.outputs import OutputKind, check_output
from graphtsc.twin.scenarios.builtin_networks import resolve_builtin_network
from graphtsc.twin.settings import Settings


@dataclass(frozen=True)
class Site:
    name: str
    scenario: Scenario
    settings: Settings
    load_s: float = 0
    """The wall time that loading took."""

    @property
    def network(self) -> Network:
        return self.scenario.network

    @cached_property
    def prior_period(self) -> tuple[Demand, int, int] | None:
        """The scenario's own demand, with its begin and end."""
        return read_prior(self.scenario)

    @property
    def prior(self) -> Demand | None:
        return self.prior_period and self.prior_period[0]

    def has_detector(self, detector: str) -> bool:
        return locate_detector(self.network, self.scenario.detectors, detector) is not None

    def check_output(self, path: Path, kind: OutputKind, *inputs: Path | None) -> None:
        check_output(path, kind, self.settings, [*self.scenario.inputs, *inputs])

    def open_recording(self, path: Path) -> Recording:
        recording = open_recording(path, self.settings, self.network)
        if not any(map(self.has_detector, recording.detectors)):
            raise InputError(
                f"{path}: none of its {len(recording.detectors)} detectors, such as {recording.detectors[0]!r}, is a "
                f"detector, lane or edge of {self.name}. Give their definitions with --additional, or check --network"
            )
        return recording


def open_recording(path: Path, settings: Settings, network: Network | None = None) -> Recording:
    return Recording(path, settings.load_field_map(), settings.zone, settings.interval, network)


@contextmanager
def open_site(settings: Settings) -> Iterator[Site]:
    if not settings.network:
        raise InputError("give a network with --network: a .sumocfg, a .net.xml or a built-in name such as demo")
    started_s = time.monotonic()
    with tempfile.TemporaryDirectory(prefix="graphtsc-") as temp_directory:
        path = Path(settings.network)
        if not path.is_file():
            path = resolve_builtin_network(settings.network, Path(temp_directory)) or path
        create_policy = partial(create_adaptive_policy, bus_occupancy=settings.bus_occupancy)
        scenario = load_scenario(path, settings.additional, settings.rules, Path(temp_directory), create_policy)
        grouped = [name for group in settings.groups for name in group]
        for name in grouped:
            if name not in scenario.network.signals or grouped.count(name) > 1:
                raise InputError(f"groups: {name!r} is not a signal of {settings.network}, or is in two groups")
        if unknown := sorted({*settings.keep_order} - scenario.network.signals.keys()):
            raise InputError(f"keep_order: {unknown[0]!r} is not a signal of {settings.network}")
        yield Site(Path(settings.network).name, scenario, settings, time.monotonic() - started_s)
