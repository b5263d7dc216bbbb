"""The text output of `start`, `optimize` and `check`."""

from collections import Counter
from itertools import groupby
from operator import itemgetter
from typing import Any

from graphtsc.adapters.exporters.tables import format_table, format_value, format_worst_approaches, sanitize_text
from graphtsc.adapters.exporters.timing_sheet import ADAPTIVE_NOTE
from graphtsc.twin.api import DaemonResult

MAX_LISTED_DETECTORS, MAX_LISTED_FAULTS, MAX_LISTED_WARNINGS = 40, 10, 20
VERIFIED_TEMPLATES = (
    "Wrote {out}: {signals_changed} of {signals} signals re-timed, with {sumo_runs} SUMO runs in {wall_s:.0f} s.",
    "Simulated delay a vehicle: {installed_delay_s:.1f} s as installed, {delay_s:.1f} s with this plan; {reason}.",
    "Teleports: {installed_teleports:g} as installed, {teleports:g} with this plan.",
)


def _format_count(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def format_run(result: DaemonResult) -> str:
    summary = result.summary
    installed, steered, fit = summary["installed_delay_veh_h"], summary["steered_delay_veh_h"], summary["geh_under_5"]
    skipped = ", ".join(f"{count:,} {reason}" for reason, count in summary["rejected"].items())
    change = f": {abs(1 - steered / installed):.1%} {'less' if steered <= installed else 'more'}" if installed else ""
    faults, contradictions = list(summary["faulty_detectors"].items()), summary["contradictory_detectors"]
    lines = [
        f"Followed {summary['simulated_s'] / 60:,.0f} minutes in {summary['wall_s']:,.0f} s, "
        f"from {summary['readings']:,} readings" + (f" (skipped: {skipped})." if skipped else "."),
        *([f"The mirror matched {fit:.0%} of the counts (GEH < 5)."] if fit is not None else []),
        *(f"Detector {name}: {state}." for name, state in faults[:MAX_LISTED_FAULTS]),
        *(f"Detectors {one} and {other} contradict each other." for one, other in contradictions[:MAX_LISTED_FAULTS]),
        f"{_format_count(summary['alarms'], 'alarm')}, {summary['plans_applied']} of "
        f"{_format_count(summary['plans_proposed'], 'plan')} applied, "
        f"{_format_count(summary['transitions'], 'signal transition')}, "
        f"{_format_count(summary['retrainings'], 'retraining')}.",
        f"Simulated delay: {installed:,.1f} vehicle-hours under the installed plans, {steered:,.1f} steered{change}.",
        f"The log is {result.database_name}. Next: `graphtsc-twin plans list`, `graphtsc-twin console`, "
        "or `graphtsc-twin report --out report.html` for a page to open in a browser.",
    ]
    return "\n".join(map(sanitize_text, lines))


def list_input_notes(summary: dict[str, Any]) -> list[str]:
    """What offline planning skipped or left alone."""
    lines = [f"Skipped {count:,} readings: {cause}." for cause, count in summary.get("rejected", {}).items()]
    lines += [f"  The first: {summary['first_rejection']}"] if summary.get("first_rejection") else []
    lines += [f"Warning: {warning}." for warning in summary.get("reading_warnings", ())]
    lines += [f"Detector {name} is {state}." for name, state in summary.get("faulty_detectors", {}).items()]
    return lines + [f"Signal {name} is left alone: {cause}." for name, cause in summary["locked"].items()]


def format_optimization(summary: dict[str, Any]) -> str:
    out, reason, table, lines = summary["out"], summary["reason"], list[str](), list_input_notes(summary)
    is_adaptive = "adaptive" in summary["policies"]
    if len(summary["locked"]) == summary["signals"]:
        lines += [f"Every signal is locked, so {out} holds no timings."]
    elif summary["kept_installed"]:
        lines += [f"The installed plan is kept, and is what {out} holds: {reason}."]
    elif not summary["checked"] and is_adaptive:
        lines += [f"Wrote {out}. It is {reason}."]
    elif not summary["checked"]:
        lines += [f"Wrote {out}. It is {reason}: the surrogate expects {summary['predicted_gain']:.0%} less delay."]
    else:
        lines += [line.format(**summary) for line in VERIFIED_TEMPLATES]
        table = [format_worst_approaches(summary["worst_approaches"])]
    if is_adaptive:
        counts = ", ".join(f"{count} {policy}" for policy, count in summary["policies"].items())
        lines += [f"Signals by policy: {counts}.", ADAPTIVE_NOTE]
    return "\n".join([*map(sanitize_text, lines), *table])


def format_findings(findings: dict[str, Any]) -> str:
    parts = [_format_network(findings)] if findings.get("signals") else []
    parts += [_format_readings(findings["readings"])] if "readings" in findings else []
    return "\n\n".join(parts)


def _format_network(findings: dict[str, Any]) -> str:
    signals, demand = findings["signals"], findings["demand"]
    counts = ", ".join(f"{count} {status}" for status, count in Counter(s["status"] for s in signals).items())
    lines = [f"Warning: signal {signal['id']}: {warning}" for signal in signals for warning in signal["warnings"]]
    lines += [*(f"{note}." for note in findings["notes"]), f"{len(signals)} signals: {counts}."]
    if demand:
        lines += ["Demand: {trips_vph:,} trips an hour, from {begin_s} to {end_s} s.".format(**demand)]
    else:
        lines += ["It has no demand of its own, so it needs readings."]
    return "\n".join([format_table(signals, ["id", "status", "type", "cycle_s", "reason"]), *map(sanitize_text, lines)])


def _format_readings(readings: dict[str, Any]) -> str:
    detectors, lines = sorted(readings["detectors"], key=lambda detector: bool(detector["known"])), []
    is_matched = any(movement["signal"] for movement in readings["movements"])
    table = (
        _format_movements(readings)
        if is_matched
        else format_table(detectors[:MAX_LISTED_DETECTORS], list(detectors[0]))
    )
    if len(detectors) > MAX_LISTED_DETECTORS and not is_matched:
        lines += [f"… and {len(detectors) - MAX_LISTED_DETECTORS} more, which --json lists."]
    totals = f"{readings['rows']:,} readings of {len(detectors)} detectors, {readings['vehicles']:,.0f} vehicles"
    period = f"from {format_value(readings['begin'])} to {format_value(readings['end'])} ({readings['timezone']})"
    lines += [f"{totals}, {period}."]
    if unknown_count := sum(detector["known"] is False for detector in detectors):
        lines += [f"{unknown_count} detectors are not in the network, and will be ignored."]
    lines += [f"Skipped: {count:,} {reason}." for reason, count in readings["rejected"].items()]
    lines += [f"  {detail}" for detail in readings["rejections"]]
    lines += [f"Warning: {warning}." for warning in readings["warnings"][:MAX_LISTED_WARNINGS]]
    if len(readings["warnings"]) > MAX_LISTED_WARNINGS:
        lines += [f"… and {len(readings['warnings']) - MAX_LISTED_WARNINGS} more warnings, which --json lists."]
    return "\n".join([table, *map(sanitize_text, lines)])


def _format_movements(readings: dict[str, Any]) -> str:
    """A table for each intersection of a file of turning counts."""
    totals, parts = {detector["detector"]: detector for detector in readings["detectors"]}, []
    for title, group in groupby(readings["movements"], itemgetter("intersection", "signal", "signal_name")):
        rows = [movement | totals.get(movement["detector"], {}) for movement in group]
        table = format_table(rows, ["movement", "from_street", "to_street", "readings", "vehicles", "interval_s"])
        parts += [sanitize_text("{!r} is signal {}, {}:".format(*title)), table, ""]
    return "\n".join(parts)
