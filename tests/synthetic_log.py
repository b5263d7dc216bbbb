"""An hour of a daemon's log with random figures, written without a simulation."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np

from graphtsc.adapters.sql import schema
from graphtsc.adapters.sql.database import Database
from graphtsc.adapters.sql.link_measures import encode_columns
from graphtsc.networks.clock import SimulationClock
from graphtsc.networks.plan import get_installed_plan
from graphtsc.networks.timeline import change_plan, create_steady_timelines
from graphtsc.twin.runtime.journal import Journal
from graphtsc.twin.settings import Settings
from graphtsc.twin.site import Site

START = datetime(2027, 1, 4, 7, tzinfo=ZoneInfo("Asia/Ho_Chi_Minh"))
FAULT_MINUTE = 30
"""From this minute, the first signal has an alarm, a silent controller and a faulty detector."""


def write_synthetic_hour(path, scenario, green_signal_count=1):
    """Returns the link values, as minutes (from 1) by twins by measures by edges."""
    network, rng = scenario.network, np.random.default_rng(0)
    names, link = list(network.signals), network.links[0]
    means = rng.exponential(1, len(network.edges)) * np.array([[[6], [20]], [[4], [14]]])
    values = rng.poisson(means, (60, *means.shape)).clip(0, 255)
    policies = {"installed": {}, "steered": dict.fromkeys(names[:green_signal_count], "adaptive")}
    with Database(str(path), create=True) as database:
        journal = Journal(database, Site("synthetic", scenario, Settings()), "auto", "synthetic")
        clock = SimulationClock.from_timestamp(int(START.timestamp()), START.tzinfo)
        journal.start_clock(clock, start_s := int(START.timestamp()) - clock.origin_s)
        _add_plan(journal, network, start_s + 600)
        for minute, minute_values in enumerate(values, 1):
            time, faulty = START + timedelta(minutes=minute), [link.signal] * (minute >= FAULT_MINUTE)
            equipment = {
                "policies": policies,
                "controllers": dict.fromkeys(names, "installed") | dict.fromkeys(faulty, "silent"),
                "faulty_controllers": faulty,
                "faulty_detectors": [[f"{link.edge}_0", link.edge, "stuck on"] for _ in faulty],
            }
            journal.add_row(schema.link_measures, time=time, **encode_columns(minute_values, equipment))
            installed_s, steered_s = 10.0 * minute_values[:, 1].sum(axis=1)
            measures = {"installed_delay_s": installed_s, "steered_delay_s": steered_s, "mirror_delay_s": steered_s}
            measures |= {"demand_vph": 9000, "cusum": rng.random(), "lag_s": 0, "geh_under_5": 0.9, "driving": 900}
            journal.add_row(
                schema.measures, time=time, backlog=0, teleports=0, faulty_detectors=len(faulty), **measures
            )
            green = {"run_id": journal.run, "time": time, "place": "street", "policy": "adaptive", "count": 1}
            keys = [{"signal": name, "stage": stage} for name in policies["steered"] for stage in (1, 2, 3, 4)]
            journal.log.add_rows(schema.greens, [green | key | {"total_s": 11} for key in keys])
        alarm = {"kind": "controller", "place": f"signal {link.signal}", "signal": link.signal, "detail": "no report"}
        journal.add_row(schema.alarms, time=START + timedelta(minutes=FAULT_MINUTE), **alarm)
        journal.log.update_row(journal.run, last_time=time, ended_at=datetime.now(UTC))
        journal.log.flush()
    return values


def _add_plan(journal, network, at_s):
    """An applied plan that shifts the offset of every fourth signal."""
    installed, time = get_installed_plan(network), journal.clock.to_datetime(at_s)
    names = [name for name, signal in network.signals.items() if not signal.locked][::4]
    offsets_s = {name: (installed[name].offset_s + 9) % installed[name].cycle_s for name in names}
    plan = installed | {name: replace(installed[name], offset_s=offset_s) for name, offset_s in offsets_s.items()}
    columns = {"trigger": "start", "status": "applied", "reason": "synthetic", "applied_at": time}
    journal.log.update_row(row := journal.add_plan(time, plan, installed, **columns), simulated_gain=0.1)
    journal.log.flush()
    before = create_steady_timelines(installed)
    after = change_plan(network, before, plan, at_s, "shortway")
    journal.add_transitions(
        at_s, before, after, dict.fromkeys(plan, row.id), place="street", cause="plan", method="shortway"
    )
