"""A four-leg junction with an eight-phase ring-barrier controller. Link n - 1 is the movement of phase n."""

from graphtsc.networks.rings import RingPhase, RingProgram, RingTiming, compute_ring_cycle_s
from graphtsc.networks.roads import Connection, Edge, Network
from graphtsc.networks.rules import TimingRules, apply_timing_rules
from graphtsc.networks.signal import Crossing, Interval, Program

SEQUENCE = (((1, 2), (5, 6)), ((3, 4), (7, 8)))
SPLITS_S = {1: 15, 2: 35, 3: 14, 4: 26, 5: 18, 6: 32, 7: 14, 8: 26}
APPROACHES = {1: "west", 6: "west", 5: "east", 2: "east", 3: "north", 8: "north", 7: "south", 4: "south"}
PERMISSIVE_LEFTS = {2: 5, 6: 1, 4: 7, 8: 3}
"""The left turn on the approach of each through phase."""
CROSSING_LINK = 8
LANES = {number: f"{edge}_{number % 2}" for number, edge in APPROACHES.items()}


def build_pattern(splits_s=SPLITS_S, offset_s=0, is_coordinated=True, sequence=SEQUENCE):
    cycle_s = compute_ring_cycle_s(sequence, splits_s)
    return RingTiming(sequence, tuple(sorted(splits_s.items())), cycle_s, offset_s % cycle_s, is_coordinated)


def build_ring_junction(pattern=None, *, is_permissive=False, has_crossing=False, clearances_s=None, **fields):
    """`clearances_s` has each phase's yellow and red, and `fields` are those of `RingProgram`."""
    pattern, phases = pattern or build_pattern(), []
    for number in range(1, 9):
        state = ["G" if link == number - 1 else "r" for link in range(9)]
        if is_permissive and number in PERMISSIVE_LEFTS:
            state[PERMISSIVE_LEFTS[number] - 1] = "g"
        state[CROSSING_LINK] = "G" if has_crossing and number == 4 else "r"
        yellow_s, red_s = clearances_s[number - 1] if clearances_s else (3, 2)
        phases.append(RingPhase(number, "".join(state), 5 if number % 2 else 8, yellow_s, red_s, passage_s=2))
    intervals = tuple(Interval(index, phase.state, pattern.cycle_s / 8) for index, phase in enumerate(phases))
    crossings = (Crossing(CROSSING_LINK, 9, frozenset()),) if has_crossing else ()
    rings = RingProgram(tuple(phases), (2, 6), pattern, **fields)
    program = Program("A", "NEMA", intervals, pattern.offset_s, crossings=crossings, rings=rings)
    edges = {name: Edge(name, 200, 10, (0, 1), 2) for name in (*APPROACHES.values(), "through", "left")}
    movements = {
        (edge, ("through", "left")[n % 2]): (Connection(n % 2, "sl"[n % 2], 2, 10, signal="A", link_index=n - 1),)
        for n, edge in APPROACHES.items()
    }
    return Network(edges, movements, {"A": apply_timing_rules(program, TimingRules())})
