"""The current time of a stream of readings, decided by a vote of its detectors."""

import math
from collections import deque
from dataclasses import dataclass

MIN_VOTE_COUNT = 3
"""The fewest votes whose median ignores one wrong clock."""
MIN_WINDOW_LENGTH = 5


@dataclass(slots=True)
class _Vote:
    """A detector's last reading."""

    serial: int
    end_s: float
    expiry_s: float


class StreamClock:
    """The median of the detectors' latest times. Each detector has one vote, however many readings it sends.

    A silent detector loses its vote, but the more recent half always vote, so a burst from a few wrong clocks cannot
    displace the others. A site of up to three detectors has no such majority: there, any overdue vote expires.
    """

    def __init__(self, lateness_s: float) -> None:
        self._lateness_s = lateness_s
        self.time_s = -math.inf
        self.serial = 0
        """The number of readings so far."""
        self.votes_s: list[float] = []
        """The times that were counted in the last update."""
        self._votes: dict[str, _Vote] = {}
        """In order of arrival."""
        self._recent_ends_s: deque[float] = deque(maxlen=MIN_WINDOW_LENGTH)
        self._elapsed_s = 0.0
        """The mean duration that a detector has reported, which measures time without trusting any timestamp."""
        self._update_serial = 0

    @property
    def window_length(self) -> int:
        """The number of readings after which a detector counts as silent."""
        return max(len(self._votes), MIN_WINDOW_LENGTH)

    def add_vote(self, detector: str, start_s: float, duration_s: float) -> None:
        self.serial += 1
        self._votes.pop(detector, None)
        self._elapsed_s += duration_s / (len(self._votes) + 1)
        expiry_s = self._elapsed_s + duration_s + self._lateness_s
        self._votes[detector] = _Vote(self.serial, start_s + duration_s, expiry_s)
        self._recent_ends_s.append(start_s + duration_s)

    def update_time(self, *, flush: bool) -> bool:
        """Returns whether the votes were counted. Without `flush`, that waits for readings from an eighth of them."""
        if not self._votes or (not flush and self.serial - self._update_serial <= len(self._votes) / 8):
            return False
        self._update_serial = self.serial
        self.votes_s = [vote.end_s for vote in self._select_votes()]
        # A single detector votes with its last few readings.
        times_s = sorted(self.votes_s if len(self.votes_s) > 1 else self._recent_ends_s)
        self.time_s = times_s[int((0.75 if flush else 0.5) * (len(times_s) - 1))]
        return True

    def _select_votes(self) -> list[_Vote]:
        votes, first_serial = list(reversed(self._votes.values())), self.serial - self.window_length
        if len(votes) <= MIN_VOTE_COUNT:
            return [vote for vote in votes if vote.serial > first_serial or vote.expiry_s > self._elapsed_s]
        min_count = max(len(votes) // 2, MIN_VOTE_COUNT)
        return [vote for rank, vote in enumerate(votes) if vote.serial > first_serial or rank < min_count]
