"""Builds the timing sheet of a plan, or of a time-of-day schedule of plans."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Protocol

from graphtsc.adapters.exporters.sheet_model import (
    NO_CROSSINGS,
    Pattern,
    ScheduleEntry,
    Sheet,
    SheetTiming,
    SignalSheet,
    SumoCheck,
)
from graphtsc.adapters.exporters.sheet_timings import LinkNames, build_sheet_timing
from graphtsc.networks.naming import name_movements, name_signal
from graphtsc.networks.plan import Plan, get_installed_plan
from graphtsc.networks.roads import Network
from graphtsc.networks.signal import Program, Schedule, Signal
from graphtsc.networks.timeline import DAY_S


class SchedulePeriod(Protocol):
    @property
    def days(self) -> str:
        """One of "weekdays", "weekend" and "every day"."""

    @property
    def start(self) -> str:
        """The local time, as HH:MM."""

    @property
    def plan(self) -> Plan: ...

    @property
    def sumo_check(self) -> SumoCheck: ...


def build_plan_sheet(
    network: Network, plan: Plan, title: str, sumo_check: SumoCheck, before: Plan | None = None
) -> Sheet:
    """`before` is the plan that `plan` replaces, by default the installed one."""
    before = before or get_installed_plan(network)
    signals = tuple(_build_signal_sheet(network, signal, {"": plan}, before) for signal in network.signals.values())
    return Sheet(title, signals, {"": sumo_check.describe_result(network, plan)})


def build_schedule_sheet(network: Network, periods: Sequence[SchedulePeriod], title: str) -> Sheet:
    """Patterns are numbered from 1. Periods with the same plan share one."""
    plans, results, entries = dict[str, Plan](), dict[str, dict[str, None]](), []
    for period in periods:
        name = next((name for name, plan in plans.items() if plan == period.plan), str(len(plans) + 1))
        plans[name] = period.plan
        results.setdefault(name, {})[period.sumo_check.describe_result(network, period.plan)] = None
        entries.append(ScheduleEntry(period.days, period.start, name))
    installed = get_installed_plan(network)
    signals = tuple(_build_signal_sheet(network, signal, plans, installed) for signal in network.signals.values())
    return Sheet(title, signals, {name: "; ".join(texts) for name, texts in results.items()}, tuple(entries))


def _build_signal_sheet(network: Network, signal: Signal, plans: Mapping[str, Plan], before: Plan) -> SignalSheet:
    names, program, patterns = LinkNames.from_network(network, signal), signal.program, []

    def describe_timing(plan: Plan) -> SheetTiming | None:
        """None if the signal follows its installed schedule, and so has no single timing."""
        follows_schedule = program.schedule and plan[signal.id] == signal.installed
        return None if follows_schedule else build_sheet_timing(signal, plan[signal.id], names)

    previous = describe_timing(before)
    for name, plan in () if signal.locked else plans.items():
        if timing := describe_timing(plan):
            patterns.append(Pattern(name, timing, previous, plan[signal.id] != before[signal.id]))
    installed = {each.program_id: each.program for each in program.schedule.switches} if program.schedule else {}
    for name, each in (installed or ({"": program} if signal.locked else {})).items():
        fixed = _build_fixed_signal(replace(each, crossings=program.crossings))
        # The intervals of an unsupported program may not run in their order, or for their durations.
        if not each.unsupported and (timing := build_sheet_timing(fixed, each.timing, names)):
            patterns.append(Pattern(name, timing, is_installed=True))
    return SignalSheet(
        id=signal.id,
        name=name_signal(network, signal.id),
        locked=signal.locked,
        is_changed=any(plan[signal.id] != before[signal.id] for plan in plans.values()),
        streets={each.approach: each.street for each in name_movements(network, signal.id) if each.street},
        pedestrians=_describe_crossings(signal),
        patterns=tuple(patterns),
        installed_schedule=_list_switches(program.schedule) if program.schedule else (),
    )


def _build_fixed_signal(program: Program) -> Signal:
    durations_s, cycle_s = program.timing.durations_s, round(program.timing.cycle_s)
    return Signal(program, durations_s, durations_s, (cycle_s, cycle_s))


def _describe_crossings(signal: Signal) -> str:
    program = signal.program
    if program.crossings:
        return "; ".join([f"Pedestrian crossings: {len(program.crossings)}", *signal.warnings])
    if program.rings and any(phase.walk_s for phase in program.rings.phases):
        return "Walk and clearance times are the controller's own; the network has no crossings to check them against"
    return f"This signal has {NO_CROSSINGS}"


def _list_switches(schedule: Schedule) -> tuple[ScheduleEntry, ...]:
    entries = []
    for switch in schedule.switches:
        day, second = divmod(round(switch.time_s), DAY_S)
        start = f"{second // 3600:02}:{second // 60 % 60:02}" + (f":{second % 60:02}" if second % 60 else "")
        if schedule.period_s % DAY_S:
            days = f"every {schedule.period_s:g} s, first on day {day + 1}"
        else:
            days = "every day" if schedule.period_s == DAY_S else f"day {day + 1} of {schedule.period_s / DAY_S:g}"
        entries.append(ScheduleEntry(days, start, switch.program_id))
    return tuple(entries)
