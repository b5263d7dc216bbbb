"""A timing's ring diagram, as an SVG element that needs no stylesheet."""

from html import escape
from textwrap import shorten

from graphtsc.adapters.exporters.sheet_model import SheetPhase, SheetTiming

WIDTH, MARGIN, RING_HEIGHT, BAR_HEIGHT, AXIS_HEIGHT, CHARACTER_WIDTH = 700, 14, 36, 17, 16, 6.2
GREEN_FILL, YELLOW_FILL, RED_FILL = "#a6dba0", "#f7d13d", "#c9302c"


def render_ring_diagram(timing: SheetTiming, span_s: float = 0) -> str:
    """One row for each ring, with a line at each barrier. Diagrams with the same `span_s` have the same scale."""
    phases = {phase.label: phase for phase in timing.phases}
    lengths_s = [max(sum(phases[label].split_s for label in ring) for ring in group) for group in timing.sequence]
    scale = (WIDTH - 2 * MARGIN) / max(span_s, sum(lengths_s))
    bottom = RING_HEIGHT * max(map(len, timing.sequence))
    shapes, barrier_s = [_render_barrier(0, scale, bottom)], 0.0
    for group, length_s in zip(timing.sequence, lengths_s, strict=True):
        for row, ring in enumerate(group):
            start_s = barrier_s
            for label in ring:
                shapes.append(_render_phase(phases[label], MARGIN + start_s * scale, row * RING_HEIGHT, scale))
                start_s += phases[label].split_s
        barrier_s += length_s
        shapes.append(_render_barrier(barrier_s, scale, bottom))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + AXIS_HEIGHT}" role="img" '
        f'aria-label="Ring diagram: {escape(timing.format_sequence())}" font-size="10" font-family="sans-serif">'
        f"{''.join(shapes)}</svg>"
    )


def _render_barrier(time_s: float, scale: float, bottom: int) -> str:
    x = MARGIN + time_s * scale
    return (
        f'<path d="M{x:.1f} 0V{bottom + 3}" stroke="#000" stroke-width="2"/>'
        f'<text x="{x:.1f}" y="{bottom + 13}" text-anchor="middle">{round(time_s, 3):g}</text>'
    )


def _render_phase(phase: SheetPhase, left: float, top: int, scale: float) -> str:
    bar_top, x, shapes = top + RING_HEIGHT - BAR_HEIGHT - 4, left, []
    for duration_s, fill in ((phase.green_s, GREEN_FILL), (phase.yellow_s, YELLOW_FILL), (phase.red_s, RED_FILL)):
        if duration_s:
            shapes.append(
                f'<rect x="{x:.1f}" y="{bar_top}" width="{duration_s * scale:.1f}" height="{BAR_HEIGHT}" '
                f'fill="{fill}" stroke="#444" stroke-width=".5"/>'
            )
        x += duration_s * scale
    name, character_count = f"{phase.label} {' '.join(phase.movements)}", int((x - left - 3) / CHARACTER_WIDTH)
    caption = shorten(name, character_count, placeholder="…") if character_count > len(phase.label) else phase.label
    shapes.append(f'<text x="{left + 3:.1f}" y="{bar_top - 3}">{escape(caption)}</text>')
    if len(split := f"{phase.split_s:g}") * CHARACTER_WIDTH + 3 <= phase.green_s * scale:
        shapes.append(f'<text x="{left + 3:.1f}" y="{bar_top + 12}">{split}</text>')
    return f"<g><title>{escape(name)}: {split} s</title>{''.join(shapes)}</g>"
