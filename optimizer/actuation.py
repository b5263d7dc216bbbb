"""Adds actuation limits to a plan, so that its greens end on a gap in traffic."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from graphtsc.networks.plan import Plan
from graphtsc.networks.roads import Network
from graphtsc.networks.signal import NO_MAXIMUM_S, Actuation, Signal, Timing
from graphtsc.optimizer.ring_patterns import COORDINATED_RINGS, RingStyle, apply_ring_style


@dataclass(frozen=True)
class ActuationStyle:
    adds_actuation: bool = False
    """Whether a fixed-time signal becomes actuated. An installed actuated signal always stays actuated."""
    gap_s: float | None = None
    lead_s: float | None = None
    min_green_factor: float = 0
    max_green_factor: float = 1.6
    """For a signal that runs free: a green's minimum and maximum, as multiples of its planned duration."""
    window_s: tuple[int, int] | None = None
    """For a signal that stays coordinated: by how much a green may end before and after its planned time."""
    as_installed: bool = False
    """Keeps the installed timing, whose greens may be below a plan's minimum."""
    rings: RingStyle = COORDINATED_RINGS
    """For a ring-barrier controller, this replaces the settings above."""


MIN_EXTENSION_BASE_S = 16
"""The least planned duration from which a free green's maximum is computed, because light traffic is bursty."""
COORDINATED, FREE = ActuationStyle(True, 2, 2, window_s=(6, 6)), ActuationStyle(True, 3, 2, 0, 2.5)
ACTUATION_STYLES = (
    COORDINATED,
    FREE,
    ActuationStyle(True, 2.5, 2, 0.5, 2),
    ActuationStyle(True, 2, 3, 0, 3),
    ActuationStyle(True, 3, 3, 0, 3.5),
    ActuationStyle(True, 2, 3, window_s=(10, 10)),
    ActuationStyle(True, 2.5, 2, window_s=(2, 4)),
)
"""The candidates of `optimize --actuate`, in order of expected benefit."""
ONLINE_COORDINATED, ONLINE_FREE = ActuationStyle(True, 3, 4, window_s=(10, 10)), ActuationStyle(True, 3, 4, 0, 2.5)
"""The daemon's candidates."""


def apply_actuation(network: Network, plan: Plan, styles: ActuationStyle | Sequence[ActuationStyle]) -> Plan:
    """One style for all signals, or one for each."""
    signals, result = network.signals.values(), dict(plan)
    styles = [styles] * len(signals) if isinstance(styles, ActuationStyle) else styles
    for signal, style in zip(signals, styles, strict=True):
        if style.as_installed:
            result[signal.id] = signal.installed
        elif signal.program.rings:
            result[signal.id] = apply_ring_style(signal, plan[signal.id], style.rings)
        elif (signal.program.is_actuated or style.adds_actuation) and not signal.locked:
            result[signal.id] = replace(plan[signal.id], actuation=_build_actuation(signal, plan[signal.id], style))
    return result


def _build_actuation(signal: Signal, timing: Timing, style: ActuationStyle) -> Actuation:
    """Intervals that are not adjustable keep their installed limits, and a green with no maximum is not given one."""
    durations_s = timing.durations_s
    base = signal.installed.actuation or Actuation(durations_s, durations_s)
    min_s, max_s = list(base.min_s), list(base.max_s)
    if NO_MAXIMUM_S in max_s:
        style = replace(style, window_s=None)
    for interval in signal.adjustable:
        planned_s = durations_s[interval]
        longest_s = max(round(style.max_green_factor * max(planned_s, MIN_EXTENSION_BASE_S)), planned_s)
        longest_s = planned_s + sum(style.window_s) if style.window_s else longest_s
        min_s[interval] = max(signal.shortest_s[interval], int(style.min_green_factor * planned_s))
        if max_s[interval] != NO_MAXIMUM_S:
            max_s[interval] = min(signal.longest_s[interval], longest_s)
    windows_s = style.window_s and _compute_windows_s(signal, durations_s, min_s, *style.window_s)
    return Actuation(tuple(min_s), tuple(max_s), style.gap_s, style.lead_s, windows_s)


def _compute_windows_s(
    signal: Signal, durations_s: Sequence[float], min_s: Sequence[float], early_s: int, late_s: int
) -> tuple[tuple[float, float], ...]:
    """A green may run late only as far as the next one can still have its minimum and end within its own window."""
    ends_s, count = np.cumsum(durations_s).tolist(), len(durations_s)
    late = [
        max(0, min(late_s, ends_s[-1] - 1 - end_s)) if p in signal.adjustable else np.inf
        for p, end_s in enumerate(ends_s)
    ]
    for interval in [*reversed(range(count))] * 2:
        after = (interval + 1) % count
        late[interval] = min(late[interval], late[after] + durations_s[after] - min_s[after])
    # SUMO misinterprets a window that is a single instant, or that spans the cycle's end.
    return tuple(
        (max(1, end_s - max(1, early_s)), min(end_s + extension_s, ends_s[-1]))
        for end_s, extension_s in zip(ends_s, late, strict=True)
    )
