"""A measurement's sentences and table cells, for the terminal and the HTML page."""

from collections.abc import Iterable

from graphtsc.adapters.exporters.tables import format_table, sanitize_text
from graphtsc.twin.studies.measurement.findings import LABELS
from graphtsc.twin.studies.measurement.results import NO_CHANGE, ComparisonRow, ExclusionRow, Measurement

MAX_PRINTED_ROWS, MAX_PRINTED_EXCLUSIONS = 30, 10


def format_rows(rows: Iterable[ComparisonRow]) -> list[dict[str, str]]:
    """Cells by column. A row has a signal or a phase only if it is about one."""
    return [_format_row(row) for row in rows]


def _format_row(row: ComparisonRow) -> dict[str, str]:
    is_volume = row.measure == "volume_vph"
    before, after = (f"{value:,.0f} veh/h" if is_volume else f"{value:.1%}" for value in (row.before, row.after))
    change, low, high = (
        value is not None and (f"{value:+z,.0f}" if is_volume else f"{100 * value:+z.1f}")
        for value in (row.change, row.change_low, row.change_high)
    )
    cells = {name: str(value) for name, value in (("signal", row.signal), ("phase", row.phase)) if value is not None}
    cells |= {"measure": LABELS[row.measure], "before": before, "after": after}
    cells |= {"change": f"{change} {'veh/h' if is_volume else 'points'}"}
    return cells | {"interval": f"{low} to {high}" if low else "-", "finding": row.finding if low else "not tested"}


def describe_verdict(result: Measurement) -> str:
    source = "measured in the field" if result.source == "measured" else "simulated, not measured in the field"
    return f"Verdict ({source}): {result.verdict}. {result.reason.capitalize()}."


def describe_design(result: Measurement) -> list[str]:
    lines = [
        f"{row.period.capitalize()}: {row.start} to {row.end}, with {row.compared_hours:g} h compared."
        for row in result.periods
    ]
    if any(row.p_value is not None for row in result.overall):
        blocks = f"{result.block_count} {'days' if result.block_unit == 'day' else 'blocks of time'}"
        lines += [f"Intervals are from {blocks}: 97.5% overall, and 95% for a signal or a phase."]
    return lines


def describe_exclusion(row: ExclusionRow) -> str:
    parts = row.signal and f"signal {row.signal}", row.hours and f"{row.hours:g} h", row.period
    scope = ", ".join(part for part in parts if part)
    return f"{scope}: {row.reason}" if scope else row.reason


def format_summary(result: Measurement) -> str:
    """A long table is reduced to its rows with a finding."""
    lines = [describe_verdict(result), *describe_design(result), *(f"Warning: {text}" for text in result.warnings)]
    sections = ["\n".join(map(sanitize_text, lines))]
    for name, rows in (("overall", result.overall), ("by signal", result.signals), ("by phase", result.phases)):
        if name == "by signal" and len({row.signal for row in rows}) == 1:
            continue
        shown, title = list(rows), name.capitalize()
        if len(rows) > MAX_PRINTED_ROWS:
            changed = sorted((row for row in rows if row.finding != NO_CHANGE), key=lambda row: row.finding != "worse")
            shown = changed[:MAX_PRINTED_ROWS]
            title += f": {len(changed)} of {len(rows)} comparisons show a change. --out and --json give all of them."
        cells = format_rows(shown)
        sections.append(f"{title}\n{format_table(cells, list(cells[0]))}" if cells else title)
    if result.exclusions:
        lines = [f"  {sanitize_text(describe_exclusion(row))}" for row in result.exclusions[:MAX_PRINTED_EXCLUSIONS]]
        if omitted_count := len(result.exclusions) - len(lines):
            lines.append(f"  and {omitted_count} more")
        sections.append("\n".join(["Left out", *lines]))
    return "\n\n".join(sections)
