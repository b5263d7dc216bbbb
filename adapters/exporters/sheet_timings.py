"""Converts a signal's timing into the named columns of a timing sheet."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from graphtsc.adapters.exporters.sheet_model import SheetPhase, SheetTiming
from graphtsc.adapters.exporters.sheet_stages import StageIntervals, divide_stages, find_yellow_links
from graphtsc.adapters.exporters.tables import describe_steering
from graphtsc.networks.naming import name_crossings, name_movements
from graphtsc.networks.phasing import describe_phasing
from graphtsc.networks.policy import get_planned_policy
from graphtsc.networks.rings import RingProgram, compute_starts_s
from graphtsc.networks.roads import Network
from graphtsc.networks.signal import GREEN, NO_MAXIMUM_S, Signal, Timing


@dataclass(frozen=True)
class LinkNames:
    """The link indices of each of a signal's movements and crossings, by name."""

    movements: Mapping[str, Collection[int]]
    crossings: Mapping[str, Collection[int]]

    @classmethod
    def from_network(cls, network: Network, signal: Signal) -> LinkNames:
        """If `network` has no roads for the signal, its links are named by their indices."""
        crossings = name_crossings(network, signal.id)
        movements = {each.name: each.link_indices for each in name_movements(network, signal.id)}
        links = (link for link in range(len(signal.program.phases[0].state)) if link not in crossings)
        movements = movements or {f"link {link}": (link,) for link in links}
        return cls(movements, {name: (link,) for link, name in crossings.items()})

    def describe_green(self, state: str, overlap_links: Collection[int], walk_links: Collection[int]) -> dict[str, Any]:
        """The fields of a `SheetPhase` that name its movements. One is protected only if none of its lanes yields."""
        permissive = _select_names(self.movements, _find_links(state, "g"))
        protected = _select_names(self.movements, _find_links(state, "G"))
        return {
            "protected": tuple(name for name in protected if name not in permissive),
            "permissive": permissive,
            "overlap": _select_names(self.movements, overlap_links),
            "crossings": _select_names(self.crossings, walk_links),
        }


def _select_names(links_by_name: Mapping[str, Collection[int]], links: Collection[int]) -> tuple[str, ...]:
    return tuple(sorted(name for name, own in links_by_name.items() if any(link in links for link in own)))


def _find_links(state: str, letters: str) -> set[int]:
    return {link for link, letter in enumerate(state) if letter in letters}


def _sum_durations(durations_s: Sequence[float], indices: Iterable[int]) -> float:
    return round(math.fsum(durations_s[index] for index in indices), 3)


def build_sheet_timing(signal: Signal, timing: Timing, names: LinkNames) -> SheetTiming | None:
    """None if the program has no green."""
    common: dict[str, Any] = {"policy": get_planned_policy(signal, timing)}
    if timing.adaptation:
        steering = describe_steering(timing.adaptation)
        common["steering"] = f"the base plan of adaptive control, which needs the field agent; {steering}"
    if signal.program.rings:
        return _build_ring_timing(signal, describe_phasing(signal, timing), names, common)
    if not (stages := divide_stages(signal)):
        return None
    offset_s = round((timing.offset_s + sum(timing.durations_s[: stages[0].green[0]])) % timing.cycle_s, 3)
    is_free = timing.actuation and not timing.actuation.coordinated  # An adaptive signal's base plan keeps its offset.
    return SheetTiming(
        unit="Stage",
        phases=tuple(_build_stage(signal, timing, stage, names) for stage in stages),
        sequence=((tuple(stage.label for stage in stages),),),
        cycle_s=timing.cycle_s,
        offset_s=None if is_free else offset_s,
        offset_reference="start of green, stage 1",
        program_offset_s=timing.offset_s,
        durations_s=timing.durations_s,
        indications=_list_indications(signal, names) if _has_staggered_changes(signal, stages) else (),
        **common,
    )


def _build_ring_timing(signal: Signal, rings: RingProgram, names: LinkNames, common: dict[str, Any]) -> SheetTiming:
    pattern = rings.timing
    starts_s, splits_s = compute_starts_s(pattern), pattern.split_by_phase
    running = [phase for phase in rings.phases if phase.number in starts_s]
    indices = {interval.state: interval.index for interval in signal.program.phases}
    phases: list[SheetPhase] = []
    for phase in running:
        elsewhere = {link for other in running if other is not phase for link in _find_links(other.state, "G")}
        overlap_links = _find_links(phase.state, "G") & elsewhere
        green_s = round(splits_s[phase.number] - phase.clearance_s, 3)
        phases.append(
            SheetPhase(
                label=str(phase.number),
                **names.describe_green(phase.state, overlap_links, _find_links(phase.state, GREEN)),
                note="coordinated" if pattern.is_coordinated and phase.number in rings.coordinated_phases else "",
                recall=phase.recall,
                min_green_s=phase.min_green_s,
                passage_s=phase.passage_s,
                max_green_s=green_s,
                walk_s=phase.walk_s or None,
                pedestrian_clearance_s=phase.pedestrian_clearance_s or None,
                green_s=green_s,
                yellow_s=phase.yellow_s,
                red_s=phase.red_s,
                sumo_index=indices.get(phase.state, len(phases)),
                state=phase.state,
                clearances_s=(phase.yellow_s, phase.red_s),
                ends_at_s=round(starts_s[phase.number] + green_s, 3),
            )
        )
    numbers = list(map(str, rings.coordinated_phases))
    reference = f"phase {numbers[0]}" if len(numbers) == 1 else f"the first of phases {' and '.join(numbers)}"
    return SheetTiming(
        unit="Phase",
        phases=tuple(phases),
        sequence=tuple(tuple(tuple(map(str, ring)) for ring in group) for group in pattern.sequence),
        cycle_s=pattern.cycle_s,
        offset_s=pattern.offset_s if pattern.is_coordinated else None,
        offset_reference=f"{rings.offset_reference}, {reference}",
        program_offset_s=pattern.offset_s,
        force_offs="fixed" if rings.has_fixed_force_offs else "floating",
        **common,
    )


def _build_stage(signal: Signal, timing: Timing, stage: StageIntervals, names: LinkNames) -> SheetPhase:
    intervals, durations_s, actuation = signal.program.phases, timing.durations_s, timing.actuation
    first = next((index for index in stage.green if index in signal.adjustable), stage.indices[0])
    state, last = intervals[first].state, stage.indices[-1]
    following = [*stage.indices, (last + 1) % len(intervals)]
    overlap_links = frozenset.intersection(*(intervals[index].greens for index in following))
    crossing_links = {crossing.link_index for crossing in signal.program.crossings}
    walk_links = crossing_links & {link for index in stage.green for link in intervals[index].greens}
    walks = [[index for index in stage.green if link in intervals[index].greens] for link in walk_links]
    remainders = [stage.green[stage.green.index(walk[-1]) + 1 :] for walk in walks]
    notes = ["fixed green"] if stage.green and signal.adjustable and first not in signal.adjustable else []
    if walk_links and intervals[first].greens <= crossing_links:
        notes.append("pedestrians clear during the red")
    if not stage.green:
        ending = find_yellow_links(state) & intervals[first - 1].greens
        state = "".join(letter if link in ending else "r" for link, letter in enumerate(intervals[first - 1].state))
        notes, overlap_links = ["later yellow"], frozenset()
    min_s = actuation.min_s if actuation else signal.shortest_s if signal.adjustable else None
    max_s = _sum_durations(actuation.max_s, stage.green) if actuation and stage.green else None
    is_variable = actuation and max_s and max_s > _sum_durations(actuation.min_s, stage.green)
    return SheetPhase(
        label=stage.label,
        **names.describe_green(state, overlap_links, walk_links),
        note="; ".join(notes),
        recall=("minimum" if is_variable else "maximum") if stage.green else None,
        min_green_s=_sum_durations(min_s, stage.green) if min_s and stage.green else None,
        passage_s=actuation.gap_s if actuation and is_variable else None,
        max_green_s="none" if max_s and max_s >= NO_MAXIMUM_S else max_s,
        walk_s=min((_sum_durations(durations_s, walk) for walk in walks), default=None),
        pedestrian_clearance_s=max((_sum_durations(durations_s, each) for each in remainders if each), default=None),
        green_s=_sum_durations(durations_s, stage.green),
        yellow_s=_sum_durations(durations_s, stage.yellow),
        red_s=_sum_durations(durations_s, stage.red),
        sumo_index=intervals[first].index,
        state=intervals[first].state,
        clearances_s=tuple(durations_s[index] for index in (*stage.yellow, *stage.red)),
        ends_at_s=_sum_durations(durations_s, range(stage.green[-1] + 1 if stage.green else first)),
    )


def _has_staggered_changes(signal: Signal, stages: Sequence[StageIntervals]) -> bool:
    """Whether a stage's movements have different yellows, or a green starts during a clearance."""
    intervals = signal.program.phases
    return any(
        not stage.green
        or len({find_yellow_links(intervals[index].state) for index in stage.yellow}) > 1
        or any(intervals[index].greens - intervals[index - 1].greens for index in stage.yellow)
        for stage in stages
    )


def _list_indications(signal: Signal, names: LinkNames) -> tuple[tuple[str, str], ...]:
    groups: dict[str, dict[str, None]] = {}
    for name, links in sorted({**names.movements, **names.crossings}.items()):
        for link in links:
            groups.setdefault("".join(interval.state[link] for interval in signal.program.phases), {})[name] = None
    return tuple((", ".join(group), letters) for letters, group in groups.items())
