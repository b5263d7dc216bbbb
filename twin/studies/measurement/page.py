"""A measurement as one HTML file, with inline SVG and no script."""

from collections.abc import Iterable, Sequence
from html import escape
from itertools import batched

from graphtsc.twin.studies.measurement import text
from graphtsc.twin.studies.measurement.results import ComparisonRow, CoordinationDiagram, Measurement

CSS = (
    "body{font:14px/1.4 system-ui,sans-serif;margin:2em auto;max-width:72em;padding:0 1em;overflow-wrap:break-word}"
    "table{border-collapse:collapse}td,th{border:1px solid #999;padding:.15em .5em;text-align:left}th{background:#eee}"
    "figure{margin:1em 0;break-inside:avoid}svg{width:34em;max-width:100%;font-size:12px}path{fill:none}"
    ".warning{background:#fff3b0;padding:.3em}"
)
LEFT, TOP, WIDTH, HEIGHT, TICK_COUNT = 50, 22, 450, 220, 4
LINE_COLORS = {"green_start_s": "#009e73", "yellow_start_s": "#e69f00", "cycle_length_s": "#d55e00"}
LEGEND = (
    "Each dot is an arrival, by its time of day and its time in the cycle, which starts with the red. Arrivals between "
    "the green line and the yellow line are on green. The red line is the end of the cycle."
)


def render_page(result: Measurement) -> str:
    parts = [
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>Before and after</title><style>{CSS}</style>'
    ]
    parts += ["<h1>Before and after</h1>", f"<p><strong>{escape(text.describe_verdict(result))}</strong>"]
    parts += [f"<p>{escape(' '.join(text.describe_design(result)))}"]
    parts += [f'<p class="warning">{escape(warning)}' for warning in result.warnings]
    parts += ["<h2>Overall</h2>", _render_table(result.overall)]
    if result.exclusions:
        items = "".join(f"<li>{escape(text.describe_exclusion(row))}" for row in result.exclusions)
        parts += [f"<h2>Left out</h2><ul>{items}</ul>"]
    if result.diagrams:
        parts += [f"<h2>Purdue coordination diagrams</h2><p>{LEGEND}"]
        parts += map(_render_figure, batched(result.diagrams, 2, strict=True))
    parts += ["<h2>By signal</h2>", _render_table(result.signals), "<h2>By phase</h2>", _render_table(result.phases)]
    return "\n".join(parts)


def _render_table(rows: Iterable[ComparisonRow]) -> str:
    cells = text.format_rows(rows)
    header = "".join(f"<th>{name.capitalize()}" for name in cells[0])
    body = "".join("<tr>" + "".join(f"<td>{escape(cell)}" for cell in row.values()) for row in cells)
    return f"<table><tr>{header}{body}</table>"


def _render_figure(pair: Sequence[CoordinationDiagram]) -> str:
    """Before and after share the vertical scale."""
    max_cycle_s = 20 * (max((length_s for d in pair for length_s in d.cycle_length_s), default=0) // 20 + 1)
    caption = f"Signal {escape(pair[0].signal)}, phase {pair[0].phase}"
    return f"<figure><figcaption>{caption}</figcaption>{''.join(_render_svg(d, max_cycle_s) for d in pair)}</figure>"


def _render_svg(diagram: CoordinationDiagram, max_cycle_s: float) -> str:
    times_s = (*diagram.cycle_time_s, *diagram.arrival_time_s) or (0,)
    first_s = min(times_s) // 300 * 300
    span_s = ((max(times_s) - first_s) // 240 + 1) * 240  # The ticks are then at whole minutes.

    def format_point(time_s: float, cycle_s: float) -> str:
        return f"{LEFT + WIDTH * (time_s - first_s) / span_s:.1f} {TOP + HEIGHT * (1 - cycle_s / max_cycle_s):.1f}"

    title = f"{diagram.period.capitalize()}, {diagram.date}: {len(diagram.arrival_time_s):,}"
    title += f" of {diagram.arrival_count:,} arrivals"
    parts = [f'<text x="{LEFT}" y="14">{title}</text><path d="M{LEFT} {TOP}v{HEIGHT}h{WIDTH}" stroke="#555"/>']
    parts += [f'<text transform="translate(12 {TOP + HEIGHT / 2}) rotate(-90)" text-anchor="middle">Cycle (s)</text>']
    for share in (index / TICK_COUNT for index in range(TICK_COUNT + 1)):
        clock = "{:02}:{:02}".format(*divmod(round((first_s + share * span_s) / 60), 60))
        parts += [f'<text x="{LEFT + share * WIDTH}" y="{TOP + HEIGHT + 16}" text-anchor="middle">{clock}</text>']
        y = TOP + (1 - share) * HEIGHT + 4
        parts += [f'<text x="{LEFT - 5}" y="{y}" text-anchor="end">{share * max_cycle_s:g}</text>']
    points = zip(diagram.arrival_time_s, diagram.arrival_cycle_s, strict=True)
    dots = "".join(f"M{format_point(*point)}h0" for point in points)
    parts += [f'<path d="{dots}" stroke="#222" stroke-width="2.5" stroke-linecap="round"/>']
    for name, color in LINE_COLORS.items():
        line = " ".join(map(format_point, diagram.cycle_time_s, getattr(diagram, name), strict=True))
        parts += [f'<polyline points="{line}" fill="none" stroke="{color}" stroke-width="2"/>']
    size = f"{LEFT + WIDTH + 20} {TOP + HEIGHT + 24}"
    return f'<svg viewBox="0 0 {size}" role="img" aria-label="{title}">{"".join(parts)}</svg>'
