"""The conflict monitor: an independent check of each state before it is displayed, as in a signal cabinet.

It sees only states and times. It knows nothing of plans, policies or the sequencer.
"""

import copy
import math
from collections.abc import Sequence
from itertools import pairwise, product

from graphtsc.networks.errors import TwinError
from graphtsc.networks.roads import Connection
from graphtsc.networks.signal import GREEN, YELLOW
from graphtsc.networks.signal_model import SignalGroup, SignalModel


class UnsafeStateError(TwinError):
    """The conflict monitor rejected a state."""


class ConflictMonitor:
    """Times that began before the first checked state are unknown, and count as long enough."""

    def __init__(
        self, model: SignalModel, *, may_skip: bool = False, approaches: Sequence[tuple[str, Connection]] = ()
    ) -> None:
        """With `may_skip`, the limits are those for skipped stages, and `approaches` are checked for yellow traps."""
        self.model, self.may_skip = model, may_skip
        self._approaches = approaches
        self._traps: dict[tuple[str, str], set[tuple[int, int]]] = {}
        self._state = ""
        self._compatible_states = set(model.states)
        self._changes: dict[tuple[str, str], list[tuple[int, SignalGroup, str, str]]] = {}
        self._green_start_s = [-math.inf] * len(model.groups)
        self._green_end_s = [-math.inf] * len(model.groups)

    def check_state(self, state: str, time_s: int) -> None:
        """Raise `UnsafeStateError` unless `state` may follow the previously checked states at `time_s`."""
        violation = "" if state in self._compatible_states else self._find_conflict(state)
        if not violation and self._state:
            violation = self._check_change(self._state, state, time_s) or self._check_traps(self._state, state)
        if violation:
            raise UnsafeStateError(f"conflict monitor: signal {self.model.signal.id!r} at {time_s} s: {violation}")
        self._state = state
        self._compatible_states.add(state)

    def check_future_states(self, states: Sequence[str], first_s: int) -> None:
        """As `check_state`, for a state in each second from `first_s`, but without recording them."""
        monitor = copy.copy(self)
        monitor._green_start_s, monitor._green_end_s = list(self._green_start_s), list(self._green_end_s)
        for time_s, state in enumerate(states, first_s):
            monitor.check_state(state, time_s)

    def get_green_ends_s(self) -> dict[int, int]:
        """For each group whose green has been seen to end, the last second at which it did."""
        return {group: int(end_s) for group, end_s in enumerate(self._green_end_s) if end_s > -math.inf}

    def _check_traps(self, previous: str, state: str) -> str:
        """The yellow traps that the installed program has are permitted."""
        if self.may_skip and (traps := self._find_traps(previous, state)):
            steps = pairwise((*self.model.states, self.model.states[0]))
            if added := traps.difference(*(self._find_traps(*step) for step in steps)):
                return "yellow trap: link {} turns yellow while the opposing link {} stays green".format(*min(added))
        return ""

    def _find_traps(self, previous: str, state: str) -> set[tuple[int, int]]:
        """Each permissive turn across traffic that turns yellow, with each other approach's continuing through link."""
        if (key := (previous, state)) not in self._traps:
            links = [(edge, c.link_index, c.direction) for edge, c in self._approaches]
            turns = [(e, i) for e, i, turn in links if turn in ("l", "L") and previous[i] == "g" and state[i] in YELLOW]
            through = [(e, i) for e, i, turn in links if turn == "s" and previous[i] == state[i] == "G"]
            self._traps[key] = {(i, j) for edge, i in turns for other_edge, j in through if edge != other_edge}
        return self._traps[key]

    def _find_conflict(self, state: str) -> str:
        groups = self.model.groups
        if split := [group.links for group in groups if len({state[link] for link in group.links}) > 1]:
            return f"signal group: links {split[0]} must display the same indication"
        greens = [group for group in groups if state[group.links[0]] in GREEN]
        for group, other in product(greens, repeat=2):
            link, concurrent = group.links[0], group.green_intervals & other.green_intervals
            if not concurrent:
                return f"conflicting greens: links {link} and {other.links[0]}"
            if state[link] == "G" and all(group.indications[interval] == "g" for interval in concurrent):
                return f"conflicting greens: link {link} must be permissive while link {other.links[0]} is green"
        return ""

    def _check_change(self, previous: str, state: str, time_s: int) -> str:
        """Record the greens that start and end. Returns the first violation, or an empty string."""
        started = []
        for index, group, before, after in self._get_changes(previous, state):
            link = group.links[0]
            if after in GREEN:
                if before not in GREEN:
                    self._green_start_s[index] = time_s
                    started.append(index)
                continue
            if before in GREEN:
                self._green_end_s[index] = time_s
                min_s = self.model.min_skip_greens_s[index] if self.may_skip else group.min_green_s
                if (green_s := time_s - self._green_start_s[index]) < min_s:
                    return f"minimum green: link {link} had {green_s} s and needs {min_s} s"
            if after not in YELLOW and (yellow_s := time_s - self._green_end_s[index]) < group.min_yellow_s:
                return f"yellow time: link {link} had {yellow_s} s and needs {group.min_yellow_s} s"
        return self._check_intergreens(started, time_s) if started else ""

    def _get_changes(self, previous: str, state: str) -> list[tuple[int, SignalGroup, str, str]]:
        """Each group whose indication changes, with its index and both indications. Cached, since changes recur."""
        if (key := (previous, state)) not in self._changes:
            rows = ((index, g, previous[g.links[0]], state[g.links[0]]) for index, g in enumerate(self.model.groups))
            self._changes[key] = [row for row in rows if row[2] != row[3]]
        return self._changes[key]

    def _check_intergreens(self, started: list[int], time_s: int) -> str:
        groups = self.model.groups
        intergreens_s = self.model.skip_intergreens_s if self.may_skip else self.model.intergreens_s
        for starting in started:
            for ending in intergreens_s[starting]:
                elapsed_s, required_s = time_s - self._green_end_s[ending], intergreens_s[ending][starting]
                if elapsed_s < required_s:
                    links = f"link {groups[ending].links[0]} to link {groups[starting].links[0]}"
                    return f"intergreen time: {links} had {elapsed_s} s and needs {required_s} s"
        return ""
