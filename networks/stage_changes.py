"""The changes from one stage to another: the installed ones, and those that skip stages."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise

from graphtsc.networks.roads import Connection
from graphtsc.networks.signal import GREEN, YELLOW
from graphtsc.networks.signal_model import SignalGroup, SignalModel


@dataclass(frozen=True)
class StageChange:
    """Stages are named by their interval's index, and groups by their index in the model."""

    states: tuple[str, ...]
    """One for each second between the two stages."""
    is_installed: bool
    green_ends_s: Mapping[int, int]
    """For each group whose green ends, the last second of the change at which it does."""
    green_starts_s: Mapping[int, int]
    """For each group whose green starts, the first second of the change at which it does."""


type StageChanges = Mapping[int, Mapping[int, StageChange]]
"""By source and target stage. A source's first target is its installed successor."""


def build_stage_changes(
    model: SignalModel, approaches: Sequence[tuple[str, Connection]], *, keep_order: bool = False
) -> StageChanges:
    """`approaches` has each of the signal's connections, with the edge that it leaves."""
    stages, may_skip = model.signal.adjustable, not keep_order and _has_plain_stages(model)
    changes: dict[int, dict[int, StageChange]] = {}
    for source, successor in zip(stages, stages[1:] + stages[:1], strict=True):
        between = _list_fixed_intervals(model, source + 1)
        installed = [model.states[index] for index in between for _ in range(_get_duration_s(model, index))]
        changes[source] = {successor: _describe_change(model, source, successor, installed, is_installed=True)}
        for target in stages if may_skip else ():
            if target not in (source, successor) and model.states[target] != model.states[source]:
                states = _build_skip(model, approaches, source, target)
                changes[source][target] = _describe_change(model, source, target, states, is_installed=False)
    return changes


def _get_duration_s(model: SignalModel, interval: int) -> int:
    return math.ceil(model.signal.shortest_s[interval])


def _list_fixed_intervals(model: SignalModel, first: int) -> list[int]:
    """From interval `first` up to the next stage."""
    intervals: list[int] = []
    while (index := (first + len(intervals)) % len(model.states)) not in model.stages:
        intervals.append(index)
    return intervals


def _has_plain_stages(model: SignalModel) -> bool:
    """Whether only yellows and red clearances separate the stages. Anything else may protect something unknown."""
    if model.signal.program.crossings or not any(set(YELLOW) & set(state) for state in model.states):
        return False
    if any(len(set(letters)) > 1 and set(letters) - set(f"{GREEN}{YELLOW}r") for letters in model.indications):
        return False
    for stage in model.stages:
        between = _list_fixed_intervals(model, stage + 1)
        before, after = (model.intervals[i % len(model.states)].greens for i in (stage, stage + len(between) + 1))
        for interval in (model.intervals[index] for index in between):
            is_red_clearance = interval.greens <= before & after and interval.greens not in (before, after)
            if not interval.greens <= before | after or not (interval.is_clearance or is_red_clearance):
                return False
    return all(
        set(YELLOW) & set(g.indications) or len(set(g.indications)) == 1 or "r" not in g.indications
        for g in model.groups
    )


def _build_skip(
    model: SignalModel, approaches: Sequence[tuple[str, Connection]], source: int, target: int
) -> list[str]:
    """Each green that ends, or loses its priority, gets its longest installed yellow and clearance."""
    groups = dict(enumerate(model.groups))
    greens = {index for index, group in groups.items() if source in group.green_intervals}
    ending = {
        index
        for index in greens
        if groups[index].indications[target] not in GREEN
        or (groups[index].indications[source], groups[index].indications[target]) == ("G", "g")
    }
    ending_links = {link for index in ending for link in groups[index].links}
    if is_yellow_trap(model.states[source], ending_links, approaches):
        ending = greens
    yellows_s = {index: _get_yellow_s(model, groups[index]) for index in ending}
    times_s = [max(yellows_s[index], _get_clearance_s(model, groups[index])) for index in ending]
    starting = [index for index, group in groups.items() if target in group.green_intervals]
    times_s += [model.skip_intergreens_s[index].get(other, 0) for index in ending for other in starting]
    states = []
    for second in range(max(times_s, default=0)):
        letters = list(model.states[source])
        for index in ending:
            for link in groups[index].links:
                letters[link] = "y" if second < yellows_s[index] else "r"
        states.append("".join(letters))
    return states


def is_yellow_trap(state: str, ending_links: set[int], approaches: Sequence[tuple[str, Connection]]) -> bool:
    """Whether a permissive turn across traffic ends while another approach's through green continues.

    A link of unknown direction, such as a cycle lane's, may be either.
    """
    known = {connection.link_index: (edge, connection.direction) for edge, connection in approaches}
    links = [(link, letter, *known.get(link, (str(link), ""))) for link, letter in enumerate(state)]
    turns = {edge for link, letter, edge, turn in links if letter == "g" and link in ending_links and turn in "lLt"}
    through = {edge for link, letter, edge, turn in links if letter == "G" and link not in ending_links and turn in "s"}
    return any(edge != other for edge in turns for other in through)


def _get_yellow_s(model: SignalModel, group: SignalGroup) -> int:
    """The group's longest installed yellow or, if it has none, the longest of any group."""
    if not set(YELLOW) & set(group.indications):
        return max(_get_yellow_s(model, other) for other in model.groups if set(YELLOW) & set(other.indications))
    runs = groupby([*range(len(model.states))] * 2, lambda index: group.indications[index] in YELLOW)
    return max(sum(_get_duration_s(model, index) for index in run) for is_yellow, run in runs if is_yellow)


def _get_clearance_s(model: SignalModel, group: SignalGroup) -> int:
    """The longest installed time from the end of the group's green, or of any if it has none, to the next stage."""
    ends = {(index + 1) % len(model.states) for index in group.green_intervals} - group.green_intervals
    ends = ends or {stage + 1 for stage in model.stages}
    return max(sum(_get_duration_s(model, index) for index in _list_fixed_intervals(model, end)) for end in ends)


def _describe_change(
    model: SignalModel, source: int, target: int, states: Sequence[str], *, is_installed: bool
) -> StageChange:
    ends_s: dict[int, int] = {}
    starts_s: dict[int, int] = {}
    for second, (before, after) in enumerate(pairwise([model.states[source], *states, model.states[target]])):
        for index, group in enumerate(model.groups if before != after else ()):
            was_green, is_green = before[group.links[0]] in GREEN, after[group.links[0]] in GREEN
            if was_green and not is_green:
                ends_s[index] = second
            elif is_green and not was_green:
                starts_s.setdefault(index, second)
    return StageChange(tuple(states), is_installed, ends_s, starts_s)
