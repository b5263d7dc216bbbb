"""A timing sheet as CSV, with a row for each phase or stage, and as the tables of a workbook."""

from collections.abc import Iterator, Sequence
from typing import Any

from graphtsc.adapters.exporters.sheet_model import (
    MOVEMENT_LABELS,
    SETTING_LABELS,
    Pattern,
    SettingRow,
    Sheet,
    SignalSheet,
    describe_indication,
)
from graphtsc.adapters.exporters.tables import format_csv
from graphtsc.adapters.spreadsheets import Cell, HeaderRow, Table

SIGNAL_COLUMNS = ("cycle_s", "offset_s", "policy", "mode", "reference_offset_s", "sequence")
CSV_COLUMNS = (
    *("signal", "cycle_s", "offset_s", "stage", "phase", "lights", "split_s", "green_s", "clearance_s", "min_green_s"),
    *("max_green_s", "ends_at_s", "sumo_check", "pedestrians", "policy", "steering"),
    *("intersection", "changed", "locked", "pattern", "schedule", "installed_schedule", *MOVEMENT_LABELS, "note"),
    *("recall", "passage_s", "walk_s", "pedestrian_clearance_s", "yellow_s", "red_s"),
    *("mode", "reference_offset_s", "offset_reference", "sequence", "force_offs"),
    *(f"before_{name}" for name in (*SIGNAL_COLUMNS, *SETTING_LABELS)),
)


def format_sheet_csv(sheet: Sheet) -> str:
    return format_csv(list_sheet_rows(sheet), CSV_COLUMNS)


def list_sheet_rows(sheet: Sheet) -> list[dict[str, Any]]:
    """A signal that is locked or keeps its installed schedule has one row, with no timings."""
    empty = dict.fromkeys(CSV_COLUMNS)
    return [empty | row for signal in sheet.signals for row in _build_rows(sheet, signal)]


def _build_rows(sheet: Sheet, signal: SignalSheet) -> Iterator[dict[str, Any]]:
    common = {"signal": signal.id, "intersection": signal.name, "locked": signal.locked}
    common["pedestrians"] = signal.pedestrians
    common["installed_schedule"] = "; ".join(map(" ".join, signal.installed_schedule))
    patterns = [pattern for pattern in signal.patterns if not pattern.is_installed]
    if not patterns:
        yield common | {"changed": "yes" if signal.is_changed else "no"}
    for pattern in patterns:
        timing = pattern.after
        starts = [f"{entry.days} {entry.start}" for entry in sheet.schedule if entry.pattern == pattern.name]
        shared = common | {
            "changed": "yes" if pattern.is_changed else "no",
            "pattern": pattern.name,
            "schedule": "; ".join(starts),
            "sumo_check": sheet.checks[pattern.name],
            "steering": timing.steering,
            "offset_reference": timing.offset_reference,
            "force_offs": timing.force_offs,
        }
        for index, phase in enumerate(timing.phases):
            row: dict[str, Any] = shared | {name: ", ".join(getattr(phase, name)) for name in MOVEMENT_LABELS}
            row |= {"stage": phase.label, "phase": phase.sumo_index, "lights": phase.state, "note": phase.note}
            row |= {"clearance_s": " ".join(f"{each:g}" for each in phase.clearances_s), "ends_at_s": phase.ends_at_s}
            for prefix, each in ({"": timing} | ({"before_": pattern.before} if pattern.before else {})).items():
                values = each.cycle_s, each.program_offset_s, each.policy, each.mode, each.offset_s
                names = (prefix + name for name in SIGNAL_COLUMNS)
                row |= dict(zip(names, (*values, each.format_sequence()), strict=True))
                row |= {prefix + name: getattr(each.phases[index], name) for name in SETTING_LABELS}
            yield {key: float(each) if key.endswith("_s") and type(each) is int else each for key, each in row.items()}


def build_sheet_tables(sheet: Sheet) -> dict[str, Table]:
    summary: list[Sequence[Cell]] = [HeaderRow([f"Timing sheet: {sheet.title}"])]
    summary += [[f"Pattern {name}: {text}" if name else text] for name, text in sheet.checks.items()]
    summary += [*([note] for note in sheet.list_notes()), [], HeaderRow(["Intersection", "Signal", "Status"])]
    summary += [[signal.name, signal.id, signal.status] for signal in sheet.signals]
    tables: dict[str, Table] = {"Signals": summary}
    tables["Timings"] = [row for signal in sheet.signals for row in _build_signal_block(signal)]
    schedule = [[*entry, "new", "all that are not locked"] for entry in sheet.schedule]
    schedule += [[*entry, "installed", each.name] for each in sheet.signals for entry in each.installed_schedule]
    if schedule:
        tables["Schedule"] = [HeaderRow(["Days", "Start", "Pattern", "Schedule", "Intersection"]), *schedule]
    return tables


def _build_signal_block(signal: SignalSheet) -> Iterator[Sequence[Cell]]:
    yield HeaderRow([signal.name])
    yield from (["Signal", None, signal.id], ["Status", None, signal.status], ["Pedestrians", None, signal.pedestrians])
    yield from (["Approach", approach, street] for approach, street in sorted(signal.streets.items()))
    for pattern in signal.patterns:
        yield from _build_pattern_block(pattern)
    yield []


def _build_pattern_block(pattern: Pattern) -> Iterator[Sequence[Cell]]:
    timing = pattern.after
    if pattern.title:
        yield HeaderRow([pattern.title])
    if timing.steering:
        yield ["Steering", None, timing.steering]
    yield from _expand_rows(pattern.list_signal_rows())
    yield HeaderRow([timing.unit, None, *(phase.label for phase in timing.phases)])
    yield from _expand_rows([*pattern.list_movement_rows(), *pattern.list_phase_rows()])
    if timing.indications:
        yield ["Movements change at different times within a stage. Take each movement's yellow from these intervals."]
        yield HeaderRow(["Interval", None, *range(1, len(timing.durations_s) + 1)])
        before_s = pattern.before.durations_s if pattern.before else None
        yield from _expand_rows([SettingRow("Duration", before_s, timing.durations_s)])
        yield from ([names, None, *map(describe_indication, letters)] for names, letters in timing.indications)


def _expand_rows(rows: Sequence[SettingRow]) -> Iterator[Sequence[Cell]]:
    """A setting that changes has two rows."""
    for label, before, after in rows:
        if before and before != after:
            yield [label, "before", *before]
            yield HeaderRow([label, "after", *after])
        else:
            yield [label, None, *after]
