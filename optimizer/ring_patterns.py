"""The patterns of ring-barrier controllers: phase orders to compare, and allowances for actuation."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import permutations, product

from graphtsc.networks.demand import Demand
from graphtsc.networks.loads import NetworkLoads
from graphtsc.networks.phasing import build_timing
from graphtsc.networks.plan import Plan
from graphtsc.networks.ring_rules import find_pattern_violations, find_sequence_violations
from graphtsc.networks.ring_stages import build_staged_network
from graphtsc.networks.rings import PhaseSequence, RingProgram, RingTiming, compute_reference_s, compute_ring_cycle_s
from graphtsc.networks.roads import Network
from graphtsc.networks.signal import Signal, Timing

MIN_FREE_BASE_S = 10
"""The least planned green from which a free phase's maximum is computed, because light traffic is bursty."""
TEMPLATE_SATURATION = 0.9


@dataclass(frozen=True)
class RingStyle:
    """A phase ends on a gap, so its best maximum is longer than the fixed green that the surrogate plans."""

    is_coordinated: bool = True
    green_factor: float = 1
    """The multiple of its planned green that a phase may last. The coordinated phases keep the remaining time."""
    keeps_splits: bool = False
    """Whether a controller that runs free takes its greens from the installed pattern, and not from the plan."""


COORDINATED_RINGS, FREE_RINGS = RingStyle(), RingStyle(False, 1.25)
RING_STYLES = (
    COORDINATED_RINGS,
    FREE_RINGS,
    RingStyle(False, keeps_splits=True),
    RingStyle(False, 1.75),
    RingStyle(True, 1.25),
    RingStyle(False, 0.9),
    RingStyle(False, 2.5),
)
"""In order of expected benefit."""


def apply_ring_style(signal: Signal, timing: Timing, style: RingStyle) -> Timing:
    """`timing` is coordinated. A factor that the limits do not allow is reduced."""
    rings, pattern = signal.program.rings, timing.rings
    if not rings or style == COORDINATED_RINGS or signal.locked:
        return timing
    pattern = pattern if pattern and not style.keeps_splits else rings.timing
    if not style.is_coordinated:
        splits_s = _scale_greens(signal, rings, pattern, style.green_factor, MIN_FREE_BASE_S)
        cycle_s = compute_ring_cycle_s(pattern.sequence, splits_s)
        return build_timing(signal, RingTiming(pattern.sequence, tuple(splits_s.items()), cycle_s, 0, False))
    for share in (1, 0.5, 0.25):
        extended = _extend_minor_phases(signal, rings, pattern, 1 + share * (style.green_factor - 1))
        if not any(find_pattern_violations(signal, extended)):
            return build_timing(signal, extended)
    return timing


def _scale_greens(
    signal: Signal, rings: RingProgram, pattern: RingTiming, factor: float, min_base_s: float = 0
) -> dict[int, float]:
    """A phase on maximum recall always runs its whole split, so that stays as planned."""
    splits_s = dict[int, float]()
    for phase in rings.phases:
        min_s, max_s = signal.split_range_by_phase[phase.number]
        green_s = pattern.split_by_phase[phase.number] - phase.clearance_s
        green_s = green_s if phase.recall == "maximum" else factor * max(green_s, min_base_s)
        splits_s[phase.number] = min(max(round(green_s + phase.clearance_s), min_s), max_s)
    return splits_s


def _extend_minor_phases(signal: Signal, rings: RingProgram, pattern: RingTiming, factor: float) -> RingTiming:
    """The first barrier keeps its time, because time that a phase leaves unused returns to the start of the next."""
    splits_s, (main, *others) = _scale_greens(signal, rings, pattern, factor), pattern.sequence
    totals_s = [compute_ring_cycle_s((group,), splits_s) for group in others]
    main_s = pattern.cycle_s - sum(totals_s)
    for group, total_s in zip(pattern.sequence, [main_s, *totals_s], strict=True):
        for ring in filter(None, group):
            number = next((number for number in ring if number in rings.coordinated_phases), ring[-1])
            splits_s[number] += total_s - sum(splits_s[each] for each in ring)
    extended = replace(pattern, splits_s=tuple(splits_s.items()))
    shift_s = compute_ring_cycle_s((main,), pattern.split_by_phase) - compute_reference_s(rings, pattern)
    shift_s -= main_s - compute_reference_s(rings, extended)
    return replace(extended, offset_s=round(pattern.offset_s + shift_s) % pattern.cycle_s)


def list_sequences(rings: RingProgram, current: PhaseSequence) -> Iterator[PhaseSequence]:
    """The permitted orders that differ from `current` in one barrier group, those of the coordinated group first."""
    for index, group in enumerate(current):
        for orders in product(*map(permutations, group)):
            sequence = (*current[:index], orders, *current[index + 1 :])
            if sequence != current and not any(find_sequence_violations(rings, sequence)):
                yield sequence


def build_staged_loads(network: Network, demand: Demand, sequences: Mapping[str, PhaseSequence]) -> NetworkLoads:
    """The loads on `network` with its controllers as stages. One that is not in `sequences` has its installed order."""
    loads = NetworkLoads(network, demand)
    return loads.replace_signals(build_staged_network(network, _build_templates(loads, sequences)))


def get_sequences(plan: Plan) -> dict[str, PhaseSequence]:
    return {name: timing.rings.sequence for name, timing in plan.items() if timing.rings}


def is_ring_free(signal: Signal, timing: Timing) -> bool:
    return bool(signal.program.rings and not (timing.rings or signal.program.rings.timing).is_coordinated)


def has_free_rings(network: Network, plan: Plan) -> bool:
    """Whether a controller that is not locked runs free, which the surrogate does not model."""
    return any(is_ring_free(signal, plan[name]) for name, signal in network.signals.items() if not signal.locked)


def _build_templates(loads: NetworkLoads, sequences: Mapping[str, PhaseSequence]) -> dict[str, RingTiming]:
    """For each controller that is not locked, splits that follow its demand, in its order from `sequences`."""
    network, ratios = loads.network, dict[tuple[str, int], float]()
    for lane in loads.lanes:
        name = network.links[lane.link].signal
        rings = network.signals[name].program.rings
        for phase in rings.phases if rings else ():
            ratio = sum(
                loads.flow_vps[movement] * share * loads.compute_headway_s(movement)
                for movement, share in lane.shares.items()
                if phase.state[loads.get_link_index(movement, lane.index)] == "G"
            )
            ratios[name, phase.number] = max(ratios.get((name, phase.number), 0), ratio)
    templates = {}
    for name, signal in network.signals.items():
        if (rings := signal.program.rings) and not signal.locked:
            cycle_s = min(max(rings.timing.cycle_s, signal.cycle_range_s[0]), signal.cycle_range_s[1])
            splits_s = []
            for phase in rings.phases:
                green_s = ratios.get((name, phase.number), 0) * cycle_s / TEMPLATE_SATURATION
                min_s = signal.split_range_by_phase[phase.number][0]
                splits_s.append((phase.number, max(min_s, green_s + phase.clearance_s)))
            sequence = sequences.get(name, rings.timing.sequence)
            templates[name] = replace(rings.timing, sequence=sequence, splits_s=tuple(splits_s))
    return templates
