"""A study's cells as tables, plots and JSON."""

from dataclasses import dataclass
from html import escape
from itertools import groupby
from pathlib import Path

import numpy as np
import plotly.graph_objects as go
from scipy import stats

from graphtsc.adapters.exporters.tables import format_json
from graphtsc.adapters.files import write_bytes
from graphtsc.twin.studies.study import Cell

OUTPUT_FILES = "results.json", "plots.html", "tables.md"
COLUMNS = {
    "delay_s": ("Delay (s)", ".1f"),
    "saved": ("Saved against the reference", ".1%"),
    "transit_delay_s": ("Bus and tram delay (s)", ".1f"),
    "other_delay_s": ("Other vehicles' delay (s)", ".1f"),
    "person_delay_s": ("Delay per person (s)", ".1f"),
    "throughput_vph": ("Throughput (veh/h)", ".0f"),
    "stops": ("Stops", ".2f"),
    "travel_time_s": ("Travel time (s)", ".0f"),
    "co2_g_km": ("CO2 (g/km)", ".0f"),
    "queue_veh": ("Queue (veh)", ".1f"),
    "green_wave": ("Green waves", ".0%"),
    "teleports": ("Teleports", ".1f"),
    "optimisation_s": ("Optimisation (s)", ".2f"),
    "surrogate_error": ("Surrogate error", ".1%"),
    "speed_up": ("Speed-up", ",.0f"),
    "detection_s": ("Detection (s)", ".0f"),
    "planning_s": ("Planning (s)", ".1f"),
    "deployment_s": ("Deployment (s)", ".0f"),
}


@dataclass(frozen=True)
class StudyResult:
    rows: list[Cell]
    """One for each network, scenario and method."""
    markdown: str


def summarize_cells(cells: list[Cell]) -> list[Cell]:
    """Means, with half-widths of 95% intervals. "saved" is paired by seed, against Webster or else the first method."""
    rows = []
    for _, case_cells in groupby(cells, key=lambda cell: (cell["network"], cell["scenario"])):
        by_method = {method: list(group) for method, group in groupby(case_cells, key=lambda cell: cell["method"])}
        reference = by_method.get("webster", next(iter(by_method.values())))
        for method_cells in by_method.values():
            pairs = zip(method_cells, reference, strict=True)
            paired = [c | {"saved": 1 - c["delay_s"] / r["delay_s"]} for c, r in pairs if "failed" not in c | r]
            row = {name: value for name, value in method_cells[0].items() if name not in (*COLUMNS, "seed")}
            row |= {"seeds": len(method_cells), "reference": reference[0]["method"]}
            for name in COLUMNS:
                if values := [cell[name] for cell in paired if cell.get(name) is not None]:
                    half_width = stats.t.ppf(0.975, len(values) - 1) * stats.sem(values) if len(values) > 1 else None
                    row |= {name: float(np.mean(values)), f"{name}_ci": half_width}
            rows.append(row)
    return rows


def write_results(directory: Path, rows: list[Cell]) -> StudyResult:
    tables, figures, delay_axis = [], [], {"yaxis_title": "Delay (s a vehicle)"}
    for (network, scenario), group in groupby(rows, key=lambda row: (row["network"], row["scenario"])):
        case_rows = list(group)
        design = "{seeds} seeds of {hours:g} h, simulated; the reference is {reference}".format(**case_rows[0])
        title = f"{network}, {scenario}: {design}"
        tables.append(f"### {title}\n\n{_format_table(case_rows)}")
        methods, delays, errors = ([row.get(name) for row in case_rows] for name in ("method", "delay_s", "delay_s_ci"))
        bars = go.Bar(x=methods, y=delays, error_y={"array": errors}, marker_color="#0072b2")
        figures.append(go.Figure(bars, {"title": escape(title)} | delay_axis))
        if curves := [go.Scatter(y=r["training_curve"], name=r["method"]) for r in case_rows if "training_curve" in r]:
            layout = {"title": "Training, while exploring", "xaxis_title": "Episode"}
            figures.append(go.Figure(curves, layout | delay_axis))
    page, markdown = '<!doctype html><meta charset="utf-8"><title>Study</title>', "\n\n".join(tables)
    for index, figure in enumerate(figures):
        page += figure.to_html(full_html=False, include_plotlyjs=not index, default_height="480px")
    for name, text in zip(OUTPUT_FILES, (format_json(rows), page, markdown), strict=True):
        write_bytes(directory / name, text.encode())
    return StudyResult(rows, markdown)


def _format_table(rows: list[Cell]) -> str:
    names = [name for name in COLUMNS if any(name in row for row in rows)]
    lines = [["Method", *(COLUMNS[name][0] for name in names)], ["---"] * (1 + len(names))]
    for row in rows:
        label = f"{row['method']} ({row['failed']})" if "failed" in row else row["method"]
        lines.append([label, *(_format_value(row, name) for name in names)])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _format_value(row: Cell, name: str) -> str:
    spec, half_width = COLUMNS[name][1], row.get(f"{name}_ci") if name in ("delay_s", "saved") else None
    return "" if name not in row else format(row[name], spec) + (f" ± {half_width:{spec}}" if half_width else "")
