"""The wait at each signalled crossing, from the states that a simulation displays."""

from typing import Any

from graphtsc.networks.roads import Network
from graphtsc.networks.signal import GREEN


class CrossingWaitRecorder:
    """It reads the running simulation, because loading a snapshot cancels SUMO's own output of states."""

    def __init__(self, sumo: Any, network: Network) -> None:
        self._get_state, self._second_count = sumo.trafficlight.getRedYellowGreenState, 0
        self._links = {
            name: [crossing.link_index for crossing in signal.program.crossings]
            for name, signal in network.signals.items()
            if signal.program.crossings
        }
        keys = [(name, index) for name, indices in self._links.items() for index in indices]
        self._waiting_counts, self._total_waits_s = dict.fromkeys(keys, 0), dict.fromkeys(keys, 0.0)

    def record_second(self) -> None:
        """Models one arrival per second at each crossing, all of whom leave on a walk indication."""
        self._second_count += 1
        for name, indices in self._links.items():
            state = self._get_state(name)
            for index in indices:
                if state[index : index + 1] in f"{GREEN}Oo":
                    self._waiting_counts[name, index] = 0
                else:
                    self._total_waits_s[name, index] += self._waiting_counts[name, index] + 0.5
                    self._waiting_counts[name, index] += 1

    def compute_mean_waits_s(self) -> dict[tuple[str, int], float]:
        return {key: total_s / max(1, self._second_count) for key, total_s in self._total_waits_s.items()}
