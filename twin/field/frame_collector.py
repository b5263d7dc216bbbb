"""Groups the cabinets' frames by second, so that no slow cabinet or wrong clock holds up the others."""

import math
from collections import Counter
from datetime import datetime

from graphtsc.adapters.control_stream import CabinetFrame

STRAGGLER_TIMEOUT_S, IDLE_TIMEOUT_S = 0.3, 2


class FrameCollector:
    """Only a signal's latest frame is kept, so that a backlog is skipped."""

    def __init__(self) -> None:
        self._frames: dict[str, CabinetFrame] = {}
        self._expected: set[str] = set()
        """The signals that sent a frame for the last second, in time or not."""
        self._last_time: datetime | None = None
        self._popped_s, self._quorum_s = -math.inf, math.inf

    def add_frame(self, signal: str, frame: CabinetFrame) -> None:
        if frame.time == self._last_time:
            self._expected.add(signal)
        else:
            self._frames[signal] = frame

    def pop_frames(self, monotonic_s: float) -> dict[str, CabinetFrame]:
        """The frames with the most common time, by signal, once they are due. Until then, none.

        They are due when every expected signal has sent one, `STRAGGLER_TIMEOUT_S` after half of them have, or
        `IDLE_TIMEOUT_S` after the last ones.
        """
        if not self._frames:
            return {}
        time = Counter(frame.time for frame in self._frames.values()).most_common(1)[0][0]
        frames = {signal: frame for signal, frame in self._frames.items() if frame.time == time}
        missing = self._expected - frames.keys()
        if 2 * len(missing) <= len(self._expected):
            self._quorum_s = min(self._quorum_s, monotonic_s)
        if missing and monotonic_s < min(self._quorum_s + STRAGGLER_TIMEOUT_S, self._popped_s + IDLE_TIMEOUT_S):
            return {}
        self._frames, self._expected, self._last_time = {}, set(frames), time
        self._popped_s, self._quorum_s = monotonic_s, math.inf
        return frames
