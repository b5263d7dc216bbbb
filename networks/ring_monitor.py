"""The conflict monitor of a ring-barrier signal. It sees only states and times, and no sequencer's logic."""

import copy
import math
from collections.abc import Sequence
from itertools import combinations

from graphtsc.networks.monitor import UnsafeStateError
from graphtsc.networks.rings import RingPhase, RingProgram
from graphtsc.networks.signal import GREEN, YELLOW

type _Channel = tuple[int, str]
"""A link, and the letters that count as its green: protected only, or also permissive."""


class RingMonitor:
    """Times that began before the first checked state are unknown, and count as long enough."""

    def __init__(self, name: str, program: RingProgram, crossing_links: frozenset[int] = frozenset()) -> None:
        self._name, self._crossing_links = name, crossing_links
        self._phases: dict[_Channel, list[RingPhase]] = {
            (link, letters): [phase for phase in program.phases if phase.state[link] in letters]
            for link in range(len(program.phases[0].state))
            for letters in ("G", GREEN)
        }
        concurrent = {frozenset([phase.number]) for phase in program.phases}
        for group in program.timing.sequence:
            pairs = combinations({number for ring in group for number in ring}, 2)
            concurrent |= {frozenset(pair) for pair in pairs if not any(set(pair) <= set(ring) for ring in group)}
        self._conflicts = {
            channel: {
                other
                for other, others in self._phases.items()
                if other[0] != channel[0] and not any({a.number, b.number} in concurrent for a in own for b in others)
            }
            for channel, own in self._phases.items()
        }
        self._state = ""
        self._compatible_states: set[str] = set()
        self._starts_s: dict[_Channel, int] = {}
        self._ends_s: dict[_Channel, int] = {}

    def check_state(self, state: str, time_s: int) -> None:
        """Raise `UnsafeStateError` unless `state` may follow the previously checked states at `time_s`."""
        if state == self._state:
            return
        violation = "" if state in self._compatible_states else self._find_conflict(state)
        if violation := violation or (self._state and self._check_change(self._state, state, time_s)):
            raise UnsafeStateError(f"conflict monitor: signal {self._name!r} at {time_s} s: {violation}")
        self._state = state
        self._compatible_states.add(state)

    def check_future_states(self, states: Sequence[str], first_s: int) -> None:
        """As `check_state`, for a state in each second from `first_s`, but without recording them."""
        monitor = copy.copy(self)
        monitor._starts_s, monitor._ends_s = dict(self._starts_s), dict(self._ends_s)
        for time_s, state in enumerate(states, first_s):
            monitor.check_state(state, time_s)

    def _find_conflict(self, state: str) -> str:
        links = [link for link, letter in enumerate(state) if letter in GREEN + YELLOW]
        channels = {(link, "G" if state[link] == "G" else GREEN) for link in links}
        for channel in sorted(channels):
            if not self._phases[channel]:
                return f"conflicting greens: no phase displays {state[channel[0]]!r} on link {channel[0]}"
            if conflicts := self._conflicts[channel] & channels:
                return f"conflicting greens: links {channel[0]} and {min(conflicts)[0]}"
        return ""

    def _check_change(self, previous: str, state: str, time_s: int) -> str:
        """Record the greens that start and end. Returns the first violation, or an empty string."""
        started = []
        for link, (before, after) in enumerate(zip(previous, state, strict=True)):
            for channel in ((link, "G"), (link, GREEN)) if before != after else ():
                if after in channel[1] and before not in channel[1]:
                    self._starts_s[channel] = time_s
                    started.append(channel)
                elif before in channel[1] and after not in channel[1]:
                    self._ends_s[channel] = time_s
            if before != after and (violation := self._check_link(link, before, after, time_s)):
                return violation
        for channel in started:
            for other in sorted(self._conflicts[channel] & self._ends_s.keys()):
                elapsed_s = time_s - self._ends_s[other]
                required_s = min(self._get_times_s(phase, other[0])[2] for phase in self._phases[other])
                if elapsed_s < required_s:
                    links = f"link {other[0]} to link {channel[0]}"
                    return f"intergreen time: {links} had {elapsed_s} s and needs {required_s:g} s"
        return ""

    def _check_link(self, link: int, before: str, after: str, time_s: int) -> str:
        if before == "G":
            green_s = time_s - self._starts_s.get((link, "G"), -math.inf)
            if green_s < (min_s := min(self._get_times_s(phase, link)[0] for phase in self._phases[link, "G"])):
                return f"minimum green: link {link} had {green_s} s and needs {min_s:g} s"
        if before in GREEN + YELLOW and after not in YELLOW and (before, after) != ("g", "G"):
            yellow_s = time_s - self._ends_s.get((link, GREEN), -math.inf) if before in YELLOW else 0
            if yellow_s < (min_s := min(self._get_times_s(phase, link)[1] for phase in self._phases[link, GREEN])):
                return f"yellow time: link {link} had {yellow_s} s and needs {min_s:g} s"
        return ""

    def _get_times_s(self, phase: RingPhase, link: int) -> tuple[float, float, float]:
        """The link's minimum green, yellow and intergreen."""
        if link in self._crossing_links and phase.pedestrian_clearance_s:
            return phase.walk_s, 0, round(phase.pedestrian_clearance_s + phase.clearance_s, 3)
        return phase.min_green_s, phase.yellow_s, phase.clearance_s
