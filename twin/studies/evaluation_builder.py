"""Builds an evaluation's tables from the details of several runs of one plan."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import groupby, pairwise
from operator import attrgetter
from statistics import fmean
from typing import Any

import numpy as np
from scipy.special import stdtrit

from graphtsc.adapters.exporters.network_map import find_corridor_legs
from graphtsc.networks.arrays import Floats
from graphtsc.networks.demand import Demand
from graphtsc.networks.evaluation import (
    ApproachRow,
    CorridorRow,
    CrossingRow,
    Evaluation,
    ModeRow,
    MovementRow,
    SignalRow,
)
from graphtsc.networks.lane_groups import compute_storage_m, get_level_of_service
from graphtsc.networks.naming import name_crossings, name_movements, name_signal
from graphtsc.networks.paths import Leg
from graphtsc.networks.roads import Movement, Network
from graphtsc.networks.run_details import LaneGroupMeasures, TrafficTotals
from graphtsc.networks.trial import TrialResult

DECIMALS = {"volume_to_capacity": 2, "stops": 2, "co2_kg_h": 2}
"""Any other measure has one."""


def build_evaluation(network: Network, demand: Demand, results: Sequence[TrialResult]) -> Evaluation:
    """`results` are runs with details, one for each seed. `demand` selects the corridors."""
    builder = _TableBuilder(network, results)
    signals, approaches, movements = builder.build_junction_rows()
    crossings = tuple(builder.build_crossing_rows())
    return Evaluation(
        **estimate_mean("delay_s", [result.delay_s for result in results]),
        seed_count=len(results),
        duration_s=results[0].duration_s,
        vehicles=round(fmean(result.vehicles for result in results), 1),
        teleports=round(fmean(result.teleports for result in results), 1),
        modes=tuple(builder.build_mode_rows()),
        movements=tuple(movements),
        approaches=tuple(approaches),
        signals=tuple(signals),
        corridors=tuple(filter(None, map(builder.build_corridor_row, find_corridor_legs(network, demand)))),
        crossings=crossings,
    )


def estimate_mean(name: str, samples: Iterable[float]) -> dict[str, Any]:
    """The fields `name` and `name_ci95`, by Student's t. A sample that is NaN is from a seed without such traffic."""
    values, decimals = [float(each) for each in samples if not math.isnan(each)], DECIMALS.get(name, 1)
    count, mean, half_width = len(values), fmean(values) if values else 0, None
    if count > 1:
        variance = sum((value - mean) ** 2 for value in values) / (count - 1)
        half_width = round(_get_t_quantile(count - 1) * math.sqrt(variance / count), decimals)
    return {name: round(mean, decimals) if values else None, f"{name}_ci95": half_width}


@cache
def _get_t_quantile(degrees_of_freedom: int) -> float:
    return float(stdtrit(degrees_of_freedom, 0.975))


def _compute_means(totals: Floats) -> Floats:
    """From seeds by `TrafficTotals`, the seeds' delay, stops and travel time for each trip."""
    counts = totals[:, :1]
    return np.asarray(np.maximum(0, totals[:, 1:4] / np.where(counts > 0, counts, np.nan)))


class _TableBuilder:
    """Each array has one row for each seed, and a column for each field of `TrafficTotals`."""

    def __init__(self, network: Network, results: Sequence[TrialResult]) -> None:
        self._network, self._hours = network, results[0].duration_s / 3600
        self._details = [result.details for result in results if result.details]
        assert len(self._details) == len(results), "each trial needs record_details"
        shape = len(results), len(TrafficTotals._fields)
        self._streams = defaultdict[tuple[Movement | None, Movement], Floats](lambda: np.zeros(shape))
        self._movements = defaultdict[Movement, Floats](lambda: np.zeros(shape))
        self._repeat_counts = defaultdict[str, Floats](lambda: np.zeros(len(results)))
        """By signal: passages that follow another of that signal's stop lines."""
        for seed, details in enumerate(self._details):
            for key, totals in details.streams.items():
                self._streams[key][seed] = totals
        for (source, movement), stream in self._streams.items():
            self._movements[movement] += stream
            if source and self._get_signal(source) == self._get_signal(movement):
                self._repeat_counts[self._get_signal(movement)] += stream[:, 0]
        self._storages_m = [max(1, compute_storage_m(network, link)) for link in network.links]
        self._names = {signal: name_movements(network, signal) for signal in network.signals}

    def build_junction_rows(self) -> tuple[list[SignalRow], list[ApproachRow], list[MovementRow]]:
        signals, approaches, movements = [], [], []
        for signal, names in self._names.items():
            if not (used := [each for each in names if (each.edge, each.target) in self._movements]):
                continue
            key: dict[str, Any] = {"signal": signal, "intersection": name_signal(self._network, signal)}
            measures = self._measure_movements([(each.edge, each.target) for each in used], self._repeat_counts[signal])
            signals.append(SignalRow(**key, **measures))
            for edge, group in groupby(used, attrgetter("edge")):
                turns = list(group)
                approach: dict[str, Any] = {"approach": turns[0].approach, "street": turns[0].street, "edge": edge}
                measures = self._measure_movements([(edge, each.target) for each in turns])
                approaches.append(ApproachRow(**key, **approach, **measures))
                for each in sorted(turns, key=lambda turn: "ULTR".index(turn.turn[0])):
                    measures = self._measure_movements([(edge, each.target)])
                    level = get_level_of_service(measures["delay_s"], measures["volume_to_capacity"])
                    measures |= {"level_of_service": level, "turn": each.turn, "movement": each.name}
                    movements.append(MovementRow(**key, **approach, to_edge=each.target, **measures))
        return signals, approaches, movements

    def build_corridor_row(self, legs: Sequence[Leg]) -> CorridorRow | None:
        """Sums the means of the through traffic between each two signals, as few vehicles may pass all of them."""
        movements = [leg.movement for leg in legs]
        if not all(pair in self._streams for pair in pairwise(movements)):
            return None
        first, sections = self._movements[movements[0]], [self._streams[pair] for pair in pairwise(movements)]
        entry = _compute_means(first)
        entry[:, 2] = entry[:, 0]  # Travel time starts at the first stop line, and includes the delay there.
        means = entry + np.sum(list(map(_compute_means, sections)), axis=0)
        if np.isnan(means).all():
            return None
        counts, co2_g = np.mean(sections, axis=0)[:, 0], np.sum(sections, axis=0)[:, -1]
        measures = self._describe_traffic(counts, means, co2_g) | self._describe_lane_groups(movements)
        first_signal, last_signal = self._get_signal(movements[0]), self._get_signal(movements[-1])
        streets = Counter(filter(None, (self._network.edges[edge].name for edge, _ in movements)))
        directions = (each.approach[:2] for each in self._names[first_signal] if each.edge == movements[0][0])
        name = " ".join([*(street for street, _ in streets.most_common(1)), next(directions)])
        ends = (name_signal(self._network, signal) for signal in (first_signal, last_signal))
        return CorridorRow(
            corridor=f"{name}: {' to '.join(ends)}",
            from_signal=first_signal,
            to_signal=last_signal,
            signal_count=len(legs),
            length_m=round(sum(leg.length_m for leg in legs[1:])),
            level_of_service=get_level_of_service(measures["delay_s"] / len(legs)),
            **measures,
        )

    def build_mode_rows(self) -> Iterator[ModeRow]:
        counts = Counter[str]()
        for details in self._details:
            counts.update({mode: int(totals.trip_count) for mode, totals in details.modes.items()})
        for mode, _ in counts.most_common():
            totals = np.array([details.modes.get(mode, TrafficTotals()) for details in self._details], float)
            measures = self._describe_traffic(totals[:, 0], _compute_means(totals), totals[:, -1])
            yield ModeRow(mode=mode, basis="trips", **measures)
        if "pedestrian" not in counts and self._details[0].crossing_waits_s:
            waits_s = (fmean(details.crossing_waits_s.values()) for details in self._details)
            yield ModeRow(mode="pedestrian", basis="crossings", **estimate_mean("delay_s", waits_s))

    def build_crossing_rows(self) -> Iterator[CrossingRow]:
        for signal in self._network.signals:
            for index, name in name_crossings(self._network, signal).items():
                if (signal, index) in self._details[0].crossing_waits_s:
                    delay = estimate_mean("delay_s", (each.crossing_waits_s[signal, index] for each in self._details))
                    intersection = name_signal(self._network, signal)
                    yield CrossingRow(signal=signal, intersection=intersection, crossing=name, **delay)

    def _get_signal(self, movement: Movement) -> str:
        return self._network.links[self._network.link_by_movement[movement]].signal

    def _measure_movements(self, movements: Sequence[Movement], repeat_counts: Floats | int = 0) -> dict[str, Any]:
        totals = np.sum([self._movements[movement] for movement in movements], axis=0)
        totals[:, 0] = np.maximum(totals[:, 0] - repeat_counts, totals[:, 0] > 0)
        measures = self._describe_traffic(totals[:, 0], _compute_means(totals), totals[:, -1])
        level = get_level_of_service(measures["delay_s"])
        return measures | self._describe_lane_groups(movements) | {"level_of_service": level}

    def _describe_traffic(self, counts: Floats, means: Floats, co2_g: Floats) -> dict[str, Any]:
        measures = estimate_mean("flow_vph", counts / self._hours)
        for name, samples in zip(("delay_s", "stops", "travel_time_s"), means.T, strict=True):
            measures |= estimate_mean(name, samples)
        return measures | estimate_mean("co2_kg_h", co2_g / 1000 / self._hours)

    def _describe_lane_groups(self, movements: Sequence[Movement]) -> dict[str, Any]:
        """The highest volume to capacity among the movements' lane groups, and the queue that fills most storage."""
        links, empty = sorted({self._network.link_by_movement[each] for each in movements}), LaneGroupMeasures(0, 0)
        values = [[details.lane_groups.get(link, empty) for details in self._details] for link in links]
        ratios, queues_m = np.transpose(values, (2, 0, 1))
        shares = queues_m.mean(axis=1) / [self._storages_m[link] for link in links]
        fullest = int(shares.argmax())
        return {
            **estimate_mean("volume_to_capacity", ratios[ratios.mean(axis=1).argmax()]),
            **estimate_mean("queue_95_m", queues_m[fullest]),
            "storage_m": round(self._storages_m[links[fullest]], 1),
            "queue_to_storage": round(float(shares[fullest]), 2),
        }
