"""The structure of a signal's program: signal groups, stages, the lanes that they serve, and conflicts."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise

from graphtsc.networks.rules import DEFAULT_MIN_GREEN_S
from graphtsc.networks.signal import GREEN, YELLOW, Signal, Timing, build_extendable_signal

Lane = tuple[str, int]
"""An edge id and a lane index."""
PRIORITY = {"G": 2, "g": 1}


@dataclass(frozen=True)
class SignalGroup:
    """Links that always display the same indication. Times are the shortest that any permitted plan displays."""

    links: tuple[int, ...]
    indications: str
    """SUMO's letter in each interval."""
    green_intervals: frozenset[int]
    min_green_s: int
    min_yellow_s: int


@dataclass(frozen=True)
class Stage:
    """A green interval whose duration can vary."""

    groups: frozenset[int]
    green_shares: Mapping[Lane, float]
    """For each lane, the share of its links that are green."""
    served_lanes: tuple[Lane, ...]
    """The lanes that have a protected green or, if no interval gives them one, a permissive green."""
    calling_lanes: tuple[Lane, ...]
    """The lanes with a link that has a less restrictive indication in another interval."""


class SignalModel:
    """Derived from one installed program. `lanes` maps each controlled lane to its link indices."""

    def __init__(self, signal: Signal, lanes: Mapping[Lane, Sequence[int]]) -> None:
        self.signal = build_extendable_signal(signal.program) if signal.locked else signal
        self.lanes = lanes
        self.intervals = signal.program.phases
        self.states = tuple(interval.state for interval in self.intervals)
        self.indications = tuple(map("".join, zip(*self.states, strict=False)))
        """For each link, SUMO's letter in each interval."""

    def get_green_mask(self, links: Collection[int]) -> list[bool]:
        """For each interval, whether one of `links` is green."""
        return [any(state[link] in GREEN for link in links) for state in self.states]

    def list_planned_states(self, timing: Timing) -> list[str]:
        """The state in each second of the cycle, from the offset."""
        ends_s = map(math.floor, accumulate(timing.durations_s, initial=0))
        spans = zip(self.states, pairwise(ends_s), strict=True)
        return [state for state, span in spans for _ in range(*span)]

    @cached_property
    def min_durations_s(self) -> tuple[int, ...]:
        """Each interval's shortest display. Changes round down, and an installed green may be below a plan's limit."""
        pairs = zip(self.signal.shortest_s, self.intervals, strict=True)
        return tuple(math.floor(min(shortest_s, interval.duration_s)) for shortest_s, interval in pairs)

    @cached_property
    def groups(self) -> tuple[SignalGroup, ...]:
        return tuple(map(self._build_group, dict.fromkeys(self.indications)))

    @cached_property
    def road_groups(self) -> frozenset[int]:
        """The groups that control a known lane. The others may be for pedestrians or cyclists."""
        links = {link for lane_links in self.lanes.values() for link in lane_links}
        return frozenset(index for index, group in enumerate(self.groups) if not links.isdisjoint(group.links))

    @cached_property
    def min_skip_greens_s(self) -> tuple[int, ...]:
        """Each group's minimum green if stages are skipped: that of one of its stages, and no less than the default."""
        stages_s = ([self.min_durations_s[i] for i in g.green_intervals if i in self.stages] for g in self.groups)
        pairs = zip(self.groups, stages_s, strict=True)
        return tuple(
            min(g.min_green_s, max(DEFAULT_MIN_GREEN_S, min(each, default=g.min_green_s))) for g, each in pairs
        )

    @cached_property
    def stages(self) -> dict[int, Stage]:
        """By interval index."""
        return {interval: self._build_stage(interval) for interval in self.signal.adjustable}

    @cached_property
    def intergreens_s(self) -> tuple[dict[int, int], ...]:
        """The conflict matrix. `[a][b]` is the shortest time from the end of group a's green to the start of b's.

        Two groups conflict if no interval gives both a green. Timing stops at the first stage that conflicts
        with a, so that an entry also applies to a change that omits that stage.
        """
        rows = []
        for group in self.groups:
            conflicts = {
                index: other.green_intervals
                for index, other in enumerate(self.groups)
                if other.green_intervals.isdisjoint(group.green_intervals)
            }
            cleared = frozenset().union(*conflicts.values()).intersection(self.signal.adjustable)
            ends = self._find_ends(group.green_intervals)
            rows.append({index: self._measure_min_s(ends, greens | cleared) for index, greens in conflicts.items()})
        return tuple(rows)

    @cached_property
    def skip_intergreens_s(self) -> tuple[dict[int, int], ...]:
        """The conflict matrix if stages are skipped.

        A group has cleared once the program gives green or priority to a group that is never protected beside it.
        """
        rows, groups = [], self.groups
        for group, conflicts in zip(groups, self.intergreens_s, strict=True):
            gains = set()
            for letters in (groups[index].indications for index in self.road_groups):
                if ("G", "G") not in zip(letters, group.indications, strict=True):
                    ranks = [PRIORITY.get(letter, 0) for letter in letters]
                    gains |= {index for index, rank in enumerate(ranks) if rank > ranks[index - 1]}
            ends = self._find_ends(group.green_intervals)
            times_s = {other: self._measure_min_s(ends, groups[other].green_intervals | gains) for other in conflicts}
            # A program may start a conflicting green during the yellow, and its own order must remain permitted.
            installed_s = {other: self._measure_min_s(ends, groups[other].green_intervals) for other in conflicts}
            rows.append(
                {other: max(times_s[other], min(group.min_yellow_s, installed_s[other])) for other in conflicts}
            )
        return tuple(rows)

    def _build_group(self, indications: str) -> SignalGroup:
        links = tuple(link for link, letters in enumerate(self.indications) if letters == indications)
        greens = frozenset(index for index, letter in enumerate(indications) if letter in GREEN)
        not_green = frozenset(range(len(indications))) - greens
        not_yellow = {index for index, letter in enumerate(indications) if letter not in YELLOW}
        min_green_s = self._measure_min_s(self._find_ends(not_green), not_green)
        min_yellow_s = self._measure_min_s(self._find_ends(greens), not_yellow)
        return SignalGroup(links, indications, greens, min_green_s, min_yellow_s)

    def _build_stage(self, interval: int) -> Stage:
        state = self.states[interval]
        green_shares, served, calling = {}, [], []
        for lane, links in self.lanes.items():
            # "G", the protected green, sorts before the permissive "g".
            best = {link: min(greens) for link in links if (greens := set(GREEN) & set(self.indications[link]))}
            green_shares[lane] = sum(state[link] in GREEN for link in links) / len(links)
            if any(state[link] == min(best.values()) for link in best):
                served.append(lane)
            if any(state[link] != letter for link, letter in best.items()):
                calling.append(lane)
        groups = frozenset(index for index, group in enumerate(self.groups) if interval in group.green_intervals)
        return Stage(groups, green_shares, tuple(served), tuple(calling))

    def _find_ends(self, intervals: frozenset[int]) -> set[int]:
        """The interval that follows each consecutive run of `intervals`."""
        return {(index + 1) % len(self.states) for index in intervals} - intervals

    def _measure_min_s(self, starts: Iterable[int], stops: Collection[int]) -> int:
        """The shortest time from the start of an interval in `starts` to the start of the next one in `stops`."""
        totals_s = []
        for index in starts if stops else ():
            total_s = 0
            while index not in stops:
                total_s += self.min_durations_s[index]
                index = (index + 1) % len(self.states)
            totals_s.append(total_s)
        return min(totals_s, default=0)
