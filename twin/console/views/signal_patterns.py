"""One signal's movements, timing sheet and level of service, as the signal page displays them."""

from collections.abc import Sequence
from dataclasses import replace

from graphtsc.adapters.exporters.ring_diagram import MARGIN, WIDTH, render_ring_diagram
from graphtsc.adapters.exporters.sheet_builder import build_plan_sheet
from graphtsc.adapters.exporters.sheet_model import Pattern, SheetTiming, SumoCheck
from graphtsc.adapters.sql.history import Record
from graphtsc.networks.naming import COMPASS_POINTS, compute_bearing, name_crossings, name_movements
from graphtsc.networks.roads import Network
from graphtsc.networks.signal import Timing

DIAGRAM_WIDTH = 420
"""In SVG units. A timing sheet's full width would make the text illegible on a phone."""
PHASE_FIELDS = "label", "protected", "permissive", "crossings", "note", "green_s", "min_green_s", "max_green_s"


def describe_layout(network: Network, signal: str) -> Record:
    """The bearings at which each movement enters and leaves, and the bearing of each crossing's leg, if it is known."""
    movements = []
    for each in name_movements(network, signal):
        target = network.edges[each.target]
        bearings = compute_bearing(network.edges[each.edge]), compute_bearing(replace(target, shape=target.shape[:2]))
        fields = {name: getattr(each, name) for name in ("name", "approach", "turn", "street")}
        movements.append(fields | {"entry": round(bearings[0]), "exit": round(bearings[1])})
    legs = {name: name.split()[0] for name in name_crossings(network, signal).values()}
    crossings = {name: 45 * COMPASS_POINTS.index(leg) for name, leg in legs.items() if leg in COMPASS_POINTS}
    return {"movements": movements, "crossings": crossings, "is_left_hand": network.is_left_hand}


def describe_sheet(network: Network, signal: str, before: Timing, after: Timing) -> Record:
    """The timing sheet of `network`, which has only `signal`."""
    sheet = build_plan_sheet(network, {signal: after}, "", SumoCheck(), {signal: before}).signals[0]
    return {
        "is_changed": sheet.is_changed,
        "pedestrians": sheet.pedestrians,
        "installed_schedule": [entry._asdict() for entry in sheet.installed_schedule],
        "patterns": list(map(_describe_pattern, sheet.patterns)),
    }


def _describe_pattern(pattern: Pattern) -> Record:
    timing = pattern.after
    compared = {"Before": pattern.before, "After": timing} if pattern.before and pattern.is_changed else {"": timing}
    span_s = max(each.cycle_s for each in compared.values())
    return {
        "title": pattern.title,
        "unit": timing.unit,
        "policy": timing.policy,
        "steering": timing.steering,
        "program_offset_s": None if timing.offset_s in (None, timing.program_offset_s) else timing.program_offset_s,
        "has_staggered_changes": bool(timing.indications),
        "phases": [{name: getattr(phase, name) for name in PHASE_FIELDS} for phase in timing.phases],
        "signal_rows": [row._asdict() for row in pattern.list_signal_rows()],
        "phase_rows": [row._asdict() for row in pattern.list_phase_rows()],
        "diagrams": [
            {
                "caption": caption,
                "cycle_s": each.cycle_s,
                "offset_s": each.offset_s,
                "svg": _render_diagram(each, span_s),
            }
            for caption, each in compared.items()
        ],
    }


def _render_diagram(timing: SheetTiming, span_s: float) -> str:
    """A longer span leaves the right of the diagram empty, and that part is cropped."""
    svg = render_ring_diagram(timing, span_s * (WIDTH - 2 * MARGIN) / (DIAGRAM_WIDTH - 2 * MARGIN))
    return svg.replace(f'viewBox="0 0 {WIDTH} ', f'viewBox="0 0 {DIAGRAM_WIDTH} ', 1)


def grade_approaches(network: Network, signal: str, approaches: Sequence[Record]) -> Record | None:
    """The plan check's delays at `signal`, as `before` and `after` with the tables of an evaluation."""
    from graphtsc.networks.lane_groups import get_level_of_service  # It imports numpy, which other queries do not need.

    if not (flow_vph := sum(row["flow_vph"] for row in approaches)):
        return None
    names = {each.edge: {"approach": each.approach, "street": each.street} for each in name_movements(network, signal)}

    def grade_delay(delay_s: float) -> Record:
        return {"delay_s": round(delay_s, 1), "level_of_service": get_level_of_service(round(delay_s, 1))}

    def build_tables(column: str) -> Record:
        mean_s = sum(row["flow_vph"] * row[column] for row in approaches) / flow_vph
        rows = [
            {"signal": signal, "edge": row["edge"], "flow_vph": row["flow_vph"], **grade_delay(row[column])}
            | names.get(row["edge"], {"approach": row["edge"], "street": ""})
            for row in approaches
        ]
        total = {"signal": signal, "flow_vph": flow_vph, **grade_delay(mean_s)}
        return {"signals": [total], "approaches": rows, "movements": [], "crossings": []}

    return {"before": build_tables("before_s"), "after": build_tables("after_s")}
