"""The text of a what-if comparison."""

from typing import Any

from graphtsc.adapters.exporters.tables import format_table, sanitize_text


def append_what_if(text: str, summary: dict[str, Any]) -> str:
    """`text`, followed by the change and its cases if `summary` has them."""
    if not (change := summary.get("change")):
        return text
    lines = [f"Demand is scaled by {change['demand_scale']:g}."] if change["demand_scale"] != 1 else []
    if lanes := change["closed_lanes"]:
        lines += [f"Closed: {', '.join(lanes)}."]
        lines += [
            "Of {trips:,} trips, {rerouted_trips:,} take a detour, and {trips_without_route:,} have no route "
            "and are not simulated.".format(**change)
        ]
    lines = list(map(sanitize_text, lines))
    if cases := summary["what_if"]:
        columns = ["case", "delay_s", "travel_time_s", "vehicles", "teleports", "seed_count"]
        lines += ["What if (simulated):", format_table(cases, columns)]
    return "\n".join([text.rstrip("\n"), "", *lines])
