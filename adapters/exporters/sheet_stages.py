"""Divides a program's intervals into the stages of a timing sheet, each a green, a yellow and a red in that order."""

from collections.abc import Collection
from dataclasses import dataclass, field
from string import ascii_lowercase

from graphtsc.networks.rules import MIN_STAGE_S
from graphtsc.networks.signal import YELLOW, Signal

MAX_RED_CLEARANCE_S = 6
"""A longer interval in which some movement is green is a stage, even if no green starts with it."""


@dataclass
class StageIntervals:
    """Indices in running order. A stage with no green is a yellow that starts after the previous stage's."""

    label: str = ""
    green: list[int] = field(default_factory=list)
    yellow: list[int] = field(default_factory=list)
    red: list[int] = field(default_factory=list)

    @property
    def indices(self) -> list[int]:
        return [*self.green, *self.yellow, *self.red]


def find_yellow_links(state: str) -> frozenset[int]:
    return frozenset(link for link, letter in enumerate(state) if letter in YELLOW)


def divide_stages(signal: Signal) -> list[StageIntervals]:
    """The division depends on the installed program alone, so every plan for `signal` has the same stages.

    Adjustable greens are numbered as in the protocol and the log. Any other stage has the number of the adjustable
    green before it, and a suffix, as in "1b". If no green is adjustable, all stages are numbered.
    """
    intervals, adjustable = signal.program.phases, signal.adjustable
    count, crossing_links = len(intervals), {crossing.link_index for crossing in signal.program.crossings}
    states = [_omit_links(interval.state, crossing_links) for interval in intervals]
    is_green = [not each.is_clearance and not _is_red_clearance(signal, index) for index, each in enumerate(intervals)]
    if not any(is_green):
        return []

    def continues_green(index: int) -> bool:
        return is_green[index] and is_green[index - 1] and states[index] == states[index - 1]

    first = adjustable[0] if adjustable else is_green.index(True)
    start = next((index for index in range(first, first - count, -1) if not continues_green(index % count)), first)
    stages: list[StageIntervals] = []
    for index in ((start + step) % count for step in range(count)):
        if is_green[index]:
            is_second_adjustable = stages and index in adjustable and set(adjustable) & set(stages[-1].green)
            if not stages or is_second_adjustable or not continues_green(index):
                stages.append(StageIntervals())
            stages[-1].green.append(index)
        elif yellow_links := find_yellow_links(states[index]):
            if stages[-1].red or (stages[-1].yellow and yellow_links - find_yellow_links(states[index - 1])):
                stages.append(StageIntervals())
            stages[-1].yellow.append(index)
        else:
            stages[-1].red.append(index)
    number = part = 0
    for stage in stages:
        is_numbered = not adjustable or not set(adjustable).isdisjoint(stage.green)
        number, part = (number + 1, 0) if is_numbered else (number, part + 1)
        stage.label = str(number) if is_numbered else f"{number}{_format_suffix(part)}"
    return stages


def _format_suffix(index: int) -> str:
    repeats, letter = divmod(index, len(ascii_lowercase))
    return ascii_lowercase[letter] * (repeats + 1)


def _omit_links(state: str, links: Collection[int]) -> str:
    return "".join("-" if link in links else letter for link, letter in enumerate(state))


def _is_red_clearance(signal: Signal, index: int) -> bool:
    """Whether an interval is a short red after a yellow, through which other movements' greens continue."""
    intervals = signal.program.phases
    interval, previous, following = intervals[index], intervals[index - 1], intervals[(index + 1) % len(intervals)]
    if index in signal.adjustable or following.state == interval.state:
        return False
    if not find_yellow_links(previous.state) or not interval.greens <= previous.greens:
        return False
    continues = following.greens >= interval.greens
    return interval.duration_s < MIN_STAGE_S or (continues and interval.duration_s <= MAX_RED_CLEARANCE_S)
