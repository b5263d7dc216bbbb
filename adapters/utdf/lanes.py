"""The lanes of an approach, from its lane groups."""

import math
from dataclasses import dataclass

from graphtsc.adapters.utdf.streets import SHARES_LEFT, SHARES_RIGHT, Movement


@dataclass
class ApproachLane:
    movements: list[Movement]
    """The first is the movement of the lane's own group."""
    length_m: float = math.inf
    """Finite for a turn bay."""


def build_lanes(movements: list[Movement]) -> list[ApproachLane]:
    """The lanes at the stop line, from right to left as in SUMO.

    A movement with volume and no lane uses the nearest lane, even if `Shared` omits it.
    """
    groups = [_build_group(movement) for movement in movements]
    for index, (movement, group) in enumerate(zip(movements, groups, strict=True)):
        for flag, step in ((SHARES_LEFT, -1), (SHARES_RIGHT, 1)):
            other = index + step
            while group and movement.sharing & flag and 0 <= other < len(movements):
                group[0 if step < 0 else -1].movements.append(movements[other])
                if groups[other]:
                    break
                other += step
                if 0 <= other < len(movements) and groups[other]:
                    break
    lanes = [lane for group in groups for lane in group]
    for index, movement in enumerate(movements):
        if movement.volume_vph and not any(movement in lane.movements for lane in lanes):
            left_count = sum(map(len, groups[:index]))
            is_right = movement.turn.startswith("R") or left_count == len(lanes)
            lanes[max(0, left_count - is_right)].movements.append(movement)
    if lanes and all(math.isfinite(lane.length_m) for lane in lanes):
        max(lanes, key=lambda lane: lane.length_m).length_m = math.inf
    return lanes[::-1]


def _build_group(movement: Movement) -> list[ApproachLane]:
    """From left to right. The bays are the outer lanes."""
    has_bay = movement.bay_length_m and movement.turn != "T"
    lanes = [
        ApproachLane([movement], movement.bay_length_m if has_bay and index < movement.bay_lane_count else math.inf)
        for index in range(movement.lane_count)
    ]
    return lanes[::-1] if movement.turn.startswith("R") else lanes
