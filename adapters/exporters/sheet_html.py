"""A timing sheet as one HTML file, which prints an index and then a page for each intersection."""

from collections.abc import Iterable, Sequence
from html import escape

from graphtsc.adapters.exporters.ring_diagram import render_ring_diagram
from graphtsc.adapters.exporters.sheet_model import (
    Pattern,
    ScheduleEntry,
    Sheet,
    SheetTiming,
    SignalSheet,
    Value,
    describe_indication,
)

CSS = (
    "@page{margin:12mm}*{print-color-adjust:exact}"
    "body{font:13px/1.3 system-ui,sans-serif;margin:2em auto;max-width:62em;padding:0 1em;overflow-wrap:break-word}"
    "section{break-before:page;margin-top:3em}h2{margin:0}h3{margin:1em 0 .3em}p{margin:.3em 0}"
    "h2,h3{break-after:avoid}article,tr,figure{break-inside:avoid}figure{margin:.3em 0}svg{display:block}"
    "table{border-collapse:collapse;margin:.6em 0}td,th{border:1px solid #999;padding:.15em .5em;text-align:left}"
    "th{background:#eee}.phases{width:100%;table-layout:fixed}.index td{overflow-wrap:anywhere}"
    ".phases td,.phases thead th{text-align:center}"
    ".phases td,.phases th{padding:.15em .25em}.phases tr>th:first-child{width:13em}s{color:#555}"
    "mark{background:#fff3b0;font-weight:700}.G{background:#a6dba0}.g{background:#dff2dc}.y{background:#f7d13d}"
    "@media print{body{font-size:11px;margin:0;padding:0;max-width:none}section{margin:0}a{color:inherit}}"
)


def render_sheet(sheet: Sheet) -> str:
    checks = [f"Pattern {name}: {text}" if name else text for name, text in sheet.checks.items()]
    index = [
        f'<tr><td><a href="#signal-{number}">{escape(signal.name)}</a><td>{escape(signal.id)}'
        f"<td>{escape(signal.status)}"
        for number, signal in enumerate(sheet.signals)
    ]
    sections = [
        f'<section id="signal-{number}">{_render_signal(sheet, signal)}</section>'
        for number, signal in enumerate(sheet.signals)
    ]
    return (
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{escape(sheet.title)}</title><style>{CSS}</style>'
        f"<h1>Timing sheet: {escape(sheet.title)}</h1>{''.join(f'<p><b>{escape(text)}.</b></p>' for text in checks)}"
        f"{_render_paragraphs(sheet.list_notes())}<p>A changed setting reads {_render_change('before', 'after')}.</p>"
        f"{_render_schedule('Schedule', sheet.schedule)}"
        f"<table class='index'><thead><tr><th>Intersection<th>Signal<th>Status<tbody>{''.join(index)}</table>"
        f"{''.join(sections)}</html>"
    )


def _render_paragraphs(texts: Iterable[str]) -> str:
    return "".join(f"<p>{escape(text)}</p>" for text in texts if text)


def _render_value(value: Value) -> str:
    return "-" if value is None else escape(value) if isinstance(value, str) else f"{value:g}"


def _render_change(before: Value, after: Value) -> str:
    if before == after:
        return _render_value(after)
    return f"<s>{_render_value(before)}</s> → <mark>{_render_value(after)}</mark>"


def _render_row(label: str, before: Sequence[Value] | None, after: Sequence[Value]) -> str:
    cells = (f"<td>{_render_change(*pair)}" for pair in zip(before or after, after, strict=True))
    return f"<tr><th>{escape(label)}{''.join(cells)}"


def _render_schedule(heading: str, entries: Sequence[ScheduleEntry]) -> str:
    rows = "".join("<tr>" + "".join(f"<td>{escape(cell)}" for cell in entry) for entry in entries)
    return rows and f"<h3>{heading}</h3><table><thead><tr><th>Days<th>Start<th>Pattern<tbody>{rows}</table>"


def _render_signal(sheet: Sheet, signal: SignalSheet) -> str:
    streets = "; ".join(f"{approach}: {street}" for approach, street in sorted(signal.streets.items()))
    return (
        f"<h2>{'Signal ' if signal.name == signal.id else ''}{escape(signal.name)}</h2>"
        f"<p><b>{escape(signal.status)}.</b> Signal {escape(signal.id)}. {escape(sheet.title)}.</p>"
        f"{_render_paragraphs([streets, f'{signal.pedestrians}.'])}"
        f"{_render_schedule('Schedule', () if signal.locked else sheet.schedule)}"
        f"{_render_schedule('Installed schedule', signal.installed_schedule)}"
        f"{''.join(_render_pattern(sheet, pattern) for pattern in signal.patterns)}"
    )


def _render_pattern(sheet: Sheet, pattern: Pattern) -> str:
    timing = pattern.after
    summary = "Free" if timing.offset_s is None else f"Cycle {timing.cycle_s:g} s, offset {timing.offset_s:g} s"
    notes = [] if pattern.is_installed else [f"{sheet.checks[pattern.name]}."]
    if timing.steering:
        notes.append(f"This is {timing.steering}.")
    if timing.offset_s not in (None, timing.program_offset_s):
        notes.append(f"In SUMO and the log, the offset is {timing.program_offset_s:g} s, at the first interval.")
    settings = "".join(_render_row(*row) for row in pattern.list_signal_rows())
    header = "".join(f"<th>{escape(phase.label)}" for phase in timing.phases)
    rows = "".join(_render_row(*row) for row in (*pattern.list_movement_rows(), *pattern.list_phase_rows()))
    return (
        f"<article><h3>{escape(f'{pattern.title}: {summary}' if pattern.title else summary)}</h3>"
        f"{_render_paragraphs(notes)}<table>{settings}</table>"
        f'<table class="phases"><thead><tr><th>{timing.unit}{header}<tbody>{rows}</table>'
        f"{_render_diagrams(pattern)}{_render_intervals(timing, pattern.before)}</article>"
    )


def _render_diagrams(pattern: Pattern) -> str:
    if not (pattern.before and pattern.is_changed):
        return f"<figure>{render_ring_diagram(pattern.after)}</figure>"
    span_s = max(pattern.before.cycle_s, pattern.after.cycle_s)
    return "".join(
        f"<figure><figcaption>{caption}</figcaption>{render_ring_diagram(timing, span_s)}</figure>"
        for caption, timing in (("Before", pattern.before), ("After", pattern.after))
    )


def _render_intervals(timing: SheetTiming, before: SheetTiming | None) -> str:
    if not timing.indications:
        return ""
    header = "".join(f"<th>{number}" for number in range(1, len(timing.durations_s) + 1))
    rows = [_render_row("Duration", before.durations_s if before else None, timing.durations_s)]
    for movements, letters in timing.indications:
        cells = (f'<td class="{escape(letter)}">{describe_indication(letter)}' for letter in letters)
        rows.append(f"<tr><th>{escape(movements)}{''.join(cells)}")
    return (
        "<p><b>Movements change at different times within a stage. Take each movement's yellow from these "
        "intervals.</b> G is protected and g permissive.</p>"
        f'<table class="phases"><thead><tr><th>Interval{header}<tbody>{"".join(rows)}</table>'
    )
