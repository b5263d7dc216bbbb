"""Hand-built junctions with two approaches. Link 0 is north through, 1 north left, 2 east through, 3 a crossing."""

from graphtsc.networks.roads import Connection, Edge, Network
from graphtsc.networks.rules import TimingRules, apply_timing_rules
from graphtsc.networks.signal import Crossing, Interval, Program

NORTH_LANE, LEFT_LANE, EAST_LANE = "north_0", "north_1", "east_0"
THREE_STAGES = (
    *(("Ggrr", 30), ("ygrr", 3)),
    *(("rGrr", 10), ("ryrr", 3), ("rrrr", 2)),
    *(("rrGG", 20), ("rryr", 4), ("rrrr", 1)),
)
FRACTIONAL = (("Ggrr", 30.4), ("yyrr", 3.6), ("rrrr", 0.5), ("rrur", 1), ("rrGr", 24.5), ("rryr", 3.5), ("rrrr", 1.5))
NO_CLEARANCE = (("GGrr", 6), ("rrGr", 55))
CROSSING = Crossing(3, 6, frozenset({0, 1}))
FOUR_STAGES = (
    *(("Grrr", 45), ("yrrr", 3), ("rrrr", 1)),
    *(("rGrr", 20), ("ryrr", 3), ("rrrr", 1)),
    *(("rrGr", 45), ("rryr", 3), ("rrrr", 1)),
    *(("rrrG", 20), ("rrry", 3), ("rrrr", 1)),
)


def build_program(rows, **fields):
    return Program("A", "static", tuple(Interval(index, *row) for index, row in enumerate(rows)), 11, **fields)


def build_junction(rows=THREE_STAGES, rules=None, **fields):
    """A network whose one signal, "A", runs `rows` of state and duration. `fields` are those of `Program`."""
    edges = {name: Edge(name, 200, 10, (0, 1), 2) for name in ("north", "east", "south", "west")}
    movements = {
        ("north", "south"): (Connection(0, "s", 2, 10, signal="A", link_index=0),),
        ("north", "west"): (Connection(1, "l", 2, 10, signal="A", link_index=1),),
        ("east", "west"): (Connection(0, "s", 2, 10, signal="A", link_index=2),),
    }
    return Network(edges, movements, {"A": apply_timing_rules(build_program(rows, **fields), rules or TimingRules())})
