"""The findings of `check`: which signals are optimised, locked or unsupported, and how a recording was parsed."""

from datetime import datetime
from pathlib import Path
from typing import Any

from graphtsc.adapters.exporters.timing_sheet import NO_CROSSINGS
from graphtsc.networks.signal import Signal
from graphtsc.twin.estimation.flow_limits import check_flow_limits
from graphtsc.twin.settings import Settings
from graphtsc.twin.site import Site, open_recording

MAX_NAMES_SHOWN = 10


def inspect_network(site: Site) -> dict[str, Any]:
    prior, signals = site.prior_period, [_inspect_signal(signal) for signal in site.network.signals.values()]
    demand = prior and {"trips_vph": round(prior[0].total_vph), "begin_s": prior[1], "end_s": prior[2]}
    notes, filtered_ids = [], sorted(site.scenario.filtered_detectors)
    if names := [signal["id"] for signal in signals if not signal["crossings"]]:
        notes.append(f"{len(names)} of {len(signals)} signals have {NO_CROSSINGS}: {_join_names(names)}")
    if filtered_ids:
        filters = "vTypes, nextEdges or detectPersons"
        notes.append(f"Loops that count only part of the traffic ({filters}) are ignored: {_join_names(filtered_ids)}")
    return {
        "network": site.name,
        "signals": signals,
        "demand": demand,
        "defined_detectors": len(site.scenario.detectors) - len(filtered_ids),
        "filtered_detectors": filtered_ids,
        "notes": notes,
    }


def _join_names(names: list[str]) -> str:
    hidden_count = len(names) - MAX_NAMES_SHOWN
    return ", ".join(names[:MAX_NAMES_SHOWN]) + (f" and {hidden_count} more" if hidden_count > 0 else "")


def _inspect_signal(signal: Signal) -> dict[str, Any]:
    status = "unsupported" if signal.program.unsupported else "locked" if signal.locked else "optimised"
    fixed_count, (min_s, max_s) = len(signal.program.phases) - len(signal.adjustable), signal.cycle_range_s
    limits = f"{len(signal.adjustable)} greens may change and {fixed_count} phases are kept; cycle {min_s} to {max_s} s"
    if rings := signal.program.rings:
        mode = "coordinated" if rings.timing.is_coordinated else "free"
        limits = f"the splits of {len(rings.phases)} phases may change; installed {mode}; cycle {min_s} to {max_s} s"
    return {
        "id": signal.id,
        "status": status,
        "type": signal.program.kind,
        "cycle_s": signal.installed.cycle_s,
        "reason": signal.locked or limits,
        "crossings": len(signal.program.crossings),
        "warnings": list(signal.warnings),
    }


def inspect_readings(path: Path, settings: Settings, site: Site | None) -> dict[str, Any]:
    recording = site.open_recording(path) if site else open_recording(path, settings)
    detectors = [
        {"detector": name, "known": site and site.has_detector(name), "readings": readings, "vehicles": vehicles}
        | {"mean_occupancy": occupancy, "interval_s": interval_s}
        for name, readings, vehicles, occupancy, interval_s in recording.get_detector_totals()
    ]
    begin, end = (datetime.fromtimestamp(time_s, recording.zone) for time_s in (recording.begin_s, recording.end_s))
    return {
        "rows": recording.reading_count,
        "vehicles": sum(d["vehicles"] or 0 for d in detectors),
        "begin": begin,
        "end": end,
        "timezone": str(recording.zone),
        "detectors": detectors,
        "movements": [match._asdict() for match in recording.matches],
        "rejected": dict(recording.rejections.counts),
        "rejections": [detail for details in recording.rejections.details.values() for detail in details[:3]],
        "warnings": check_flow_limits(recording, site),
        "fields": recording.mapping.model_dump(mode="json", include={"time", "detector", "count"}),
    }
