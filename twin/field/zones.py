"""The detection zones of actuated timings, derived from an object list."""

from collections.abc import Sequence

from graphtsc.networks.policy import Tracks, Zone
from graphtsc.networks.roads import Network

TRACK_TIMEOUT_S = 300


class TrackedZones(dict[Zone, float | None]):
    """A `Detections.zone_speeds_mps` that is evaluated on access."""

    def __init__(self, network: Network) -> None:
        self._lanes = {
            name: {f"{edge}_{index}" for edge, index in model.lanes} for name, model in network.signal_models.items()
        }
        self._leaders: dict[str, tuple[float, float]] = {}
        """The position and speed of each lane's first vehicle."""
        self._timeouts_s: dict[str, int] = {}

    def update_tracks(self, tracks: Tracks, signals: Sequence[str], now_s: int) -> frozenset[str]:
        """Returns those of `signals` at which nothing has been tracked for `TRACK_TIMEOUT_S`."""
        if signals:
            rows = sorted(zip(tracks.positions_m, tracks.speeds_mps, tracks.lanes, strict=True))
            self._leaders = {lane: (position_m, speed_mps) for position_m, speed_mps, lane in rows}
        for name in signals:
            if not self._leaders.keys().isdisjoint(self._lanes[name]):
                self._timeouts_s[name] = now_s + TRACK_TIMEOUT_S
        return frozenset(name for name in signals if now_s >= self._timeouts_s.get(name, 0))

    def __missing__(self, zone: Zone) -> float | None:
        for lane, from_m in zone:
            if (leader := self._leaders.get(lane)) and leader[0] > from_m:
                return leader[1]
        return None
