"""The usual count on each road by time of day, learned from earlier days."""

import io
from collections import deque
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta

import numpy as np

from graphtsc.networks.arrays import Floats
from graphtsc.networks.readings import TICK_S
from graphtsc.twin.estimation.parameters import ForecastParameters

BIN_TICKS, DAY_TICKS = 15, 86400 // TICK_S
DAY_KINDS = 0, 0, 0, 0, 0, 1, 2
"""By weekday: Monday to Friday share a profile, and Saturday and Sunday have one each."""
SHAPE = 2, max(DAY_KINDS) + 1, DAY_TICKS // BIN_TICKS
"""For one road: the sum of its counts and the number of ticks, by kind of day and by bin of local time."""


class DailyProfile:
    def __init__(self, parameters: ForecastParameters, content: bytes | None = None) -> None:
        """`content` is the result of an earlier `serialize_counts`."""
        self._parameters, self._roads = parameters, dict[str, Floats]()
        self._pending = deque[tuple[datetime, Mapping[str, float]]]()
        if content:
            with np.load(io.BytesIO(content)) as arrays:
                self._roads = dict(zip(arrays["roads"].tolist(), arrays["totals"].astype(float), strict=True))

    def add_counts(self, time: datetime, counts: Mapping[str, float]) -> None:
        """They enter the profile only once forecasts no longer use them directly, so that none counts twice."""
        self._pending.append((time, counts))
        delay = timedelta(seconds=TICK_S * (self._parameters.history_ticks + 2 * BIN_TICKS))
        while abs(time - self._pending[0][0]) > delay:
            self._accumulate_counts(self._roads, *self._pending.popleft())

    def serialize_counts(self) -> bytes:
        roads, buffer = {name: totals.copy() for name, totals in self._roads.items()}, io.BytesIO()
        for time, counts in self._pending:
            self._accumulate_counts(roads, time, counts)
        np.savez_compressed(buffer, roads=np.array([*roads], str), totals=np.array([*roads.values()], np.float32))
        return buffer.getvalue()

    def compute_factors(self, roads: Sequence[str], now: datetime, tick_count: int) -> Floats:
        """Each road's usual count relative to its mean: a row for each tick before `now`, and one for the horizon.

        A road's changes are shrunk towards the network's by the share of them that could be Poisson noise.
        """
        offsets = np.arange(-tick_count, self._parameters.horizon_ticks)
        # Each tick is interpolated between the centres of two bins.
        positions = (now.weekday() * DAY_TICKS + _get_tick_of_day(now) + offsets + 0.5) / BIN_TICKS - 0.5
        bins = np.arange(np.floor(positions[0]), np.floor(positions[-1]) + 2).astype(int)
        kinds, empty = np.array(DAY_KINDS)[bins // SHAPE[2] % len(DAY_KINDS)], np.zeros(SHAPE)
        sums, ticks = np.stack([self._roads.get(road, empty)[:, kinds, bins % SHAPE[2]] for road in roads], axis=-1)
        factors, is_known = np.ones(sums.shape), (ticks >= BIN_TICKS / 2).all(axis=0)
        if is_known.any():
            rates, weights = sums[:, is_known] / ticks[:, is_known], ticks[:, is_known].mean(axis=0)
            common = _shrink_changes(rates.sum(axis=1, keepdims=True), np.ones((len(bins), 1)), weights.mean())
            factors[:] = common
            factors[:, is_known] = _shrink_changes(rates, common, weights)
        by_tick = np.maximum(0, 1 - np.abs(positions[:, None] - bins)) @ factors
        return np.vstack([by_tick[:tick_count], by_tick[tick_count:].mean(axis=0)])

    def _accumulate_counts(self, roads: dict[str, Floats], time: datetime, counts: Mapping[str, float]) -> None:
        max_ticks = self._parameters.profile_days * BIN_TICKS
        kind, index = DAY_KINDS[time.weekday()], _get_tick_of_day(time) // BIN_TICKS
        for road, count in counts.items():
            if road not in roads:
                roads[road] = np.zeros(SHAPE)
            totals = roads[road][:, kind, index]
            totals += count, 1
            totals *= min(1, max_ticks / totals[1])


def _get_tick_of_day(time: datetime) -> int:
    return (3600 * time.hour + 60 * time.minute + time.second) // TICK_S


def _shrink_changes(rates: Floats, target: Floats, tick_counts: Floats | float) -> Floats:
    """James-Stein shrinkage of `rates` (bins by roads), relative to their means, towards `target`."""
    means = rates.mean(axis=0) + 1e-9
    changes = rates / means - target
    weights = np.maximum(0, 1 - 2 / np.maximum(tick_counts * means * changes.var(axis=0, ddof=1), 1e-9))
    return np.asarray(np.maximum(target + weights * changes, 0.05))
