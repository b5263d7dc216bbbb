"""The `PolicyFactory` of the adaptive policy. It is quick to import, since every simulation's worker unpickles it."""

from collections.abc import Mapping

from graphtsc.networks.modes import OCCUPANCIES
from graphtsc.networks.readings import Detector
from graphtsc.networks.roads import Network
from graphtsc.networks.stage_changes import StageChanges
from graphtsc.networks.stage_policy import StagePolicy


def create_adaptive_policy(
    network: Network,
    changes: Mapping[str, StageChanges],
    detectors: Mapping[str, Detector | None],
    bus_occupancy: float = OCCUPANCIES.bus,
) -> StagePolicy:
    from graphtsc.optimizer.adaptive.parameters import EstimationParameters
    from graphtsc.optimizer.adaptive.policy import AdaptivePolicy

    return AdaptivePolicy(network, changes, detectors, EstimationParameters(bus_weight=float(bus_occupancy)))
