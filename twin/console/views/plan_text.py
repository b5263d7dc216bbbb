"""Formats plans and signal states as terminal text."""

from collections.abc import Sequence

from graphtsc.adapters.exporters.tables import (
    format_sequence,
    format_table,
    format_value,
    format_worst_approaches,
    sanitize_text,
)
from graphtsc.adapters.sql.history import Record


def _format_reasons(plan: Record) -> list[str]:
    trigger = plan["trigger"]
    if alarm := plan["alarm"]:
        trigger += f" {alarm['id']}, {alarm['place']}: {alarm['detail']}"
    lines = [f"trigger: {trigger}", f"reason: {plan['reason']}", f"decided by: {plan['decided_by'] or 'the daemon'}"]
    if confirmations := plan["confirmations"]:
        lines.append(f"confirmed by {plan['controllers_confirmed']} of {len(confirmations)} controllers")
        if missing := [name for name, is_confirmed in confirmations.items() if not is_confirmed]:
            lines[-1] += f"; not by {', '.join(missing)}"
    for command in plan["commands"]:
        action = f"{command['action']} ({command['why'] or 'no reason given'})"
        failure = "" if command["accepted"] else f", not carried out: {command['result']}"
        lines.append(f"{format_value(command['time'])} {command['who']}: {action}{failure}")
    gains = [format_value(plan[f"{kind}_gain"], "gain") for kind in ("predicted", "simulated", "observed")]
    if plan["gain_low"] is not None:
        gains[1] += f" ({format_value(plan['gain_low'], 'gain')} to {format_value(plan['gain_high'], 'gain')})"
    lines.append(f"delay saved: {gains[0]} predicted and {gains[1]} simulated, against the previous plan; ")
    lines[-1] += f"{gains[2]} simulated in the twin while it ran, against the installed plans"
    return [f"  {sanitize_text(line)}" for line in lines]


def _format_change(before: str, after: str) -> str:
    return after if before == after else f"{before} -> {after}"


def _format_settings(timing: Record) -> dict[str, str]:
    """A ring-barrier controller's splits have their phase numbers. If it runs free, it has no cycle or offset."""
    cells = {column: format_value(timing[column]) for column in ("cycle_s", "offset_s", "splits_s")}
    if rings := timing["rings"]:
        cells["splits_s"] = " ".join(f"{number}:{split_s:g}" for number, split_s in rings["splits_s"])
        cells["sequence"] = format_sequence(rings["sequence"])
        cells |= {} if rings["is_coordinated"] else {"cycle_s": "free", "offset_s": "-"}
    return cells


def _describe_policy(timing: Record) -> str:
    if timing["steering"]:
        return f"adaptive: {timing['steering']}"
    return "actuated" if timing["actuation"] or timing["rings"] else ""


def format_timings(signals: Sequence[Record]) -> str:
    rows = []
    for signal in signals:
        before, after = _format_settings(signal["before"]), _format_settings(signal)
        row = {"signal": signal["signal"], "note": signal["locked"] or _describe_policy(signal)}
        rows.append(row | {column: _format_change(before[column], after[column]) for column in after})
    sequence = ["sequence"] if any("sequence" in row for row in rows) else []
    return format_table(rows, ["signal", "cycle_s", "offset_s", "splits_s", *sequence, "note"])


def format_plan(record: Record) -> str:
    lines = [f"Plan {record['id']} of run {record['run_id']}, {format_value(record['time'])}: {record['status']}"]
    lines += _format_reasons(record)
    if record["demand_vph"] is not None:
        lines.append(f"  demand: {record['demand_vph']:,.0f} veh/h; surrogate version {record['model_version']}")
    lines += ["", format_timings(record["signals"])]
    if record["approaches"]:
        lines += ["", format_worst_approaches(record["approaches"])]
    if record["greens"]:
        table = format_table(record["greens"], ["signal", "place", "stage", "count", "total_s", "mean_s"])
        lines += ["", "Greens that ran, by controllers' reports (street) or simulated (twin):", table]
    return "\n".join(lines)


def format_signal_state(record: Record) -> str:
    state, proposed = record["twin"], record["proposed"]
    name = f"plan {state['plan_id']}" if state["plan_id"] else "the installed plan"
    since = f" since {format_value(state['since'])}" if state["since"] else ""
    cells = _format_settings(state)
    timing = "free" if cells["cycle_s"] == "free" else f"cycle {cells['cycle_s']} s, offset {cells['offset_s']} s"
    proposal = proposed and f"plan {proposed['id']} at {format_value(proposed['time'])}, {proposed['status']}"
    run = f"run {record['run']}, {record['mode']}"
    lines = [
        f"Signal {sanitize_text(record['signal'])} at {format_value(record['time'])} ({run})",
        f"Last proposed: {proposal or 'none'}",
        f"In the twin:   {name}{since}: {timing}, splits {cells['splits_s']}",
    ]
    if policy := _describe_policy(state):
        lines.append(f"  {policy}")
    if state["in_transition"]:
        lines.append(f"  in transition until {format_value(state['in_step_at'])}")
        lines[-1] += f"; phases now {format_value(state['this_cycle_s'])}" if "this_cycle_s" in state else ""
    if "phase" in state:
        lines.append(f"  showing phase {state['phase']}: {state['lights']}")
    street = f"{name}, by its controller's reports" if record["street"] else "its own plan; no command was sent"
    lines.append(f"On the street: {street}")
    if state["plan"]:
        lines += [f"Why {name}:", *_format_reasons(state["plan"])]
    return "\n".join(lines)
