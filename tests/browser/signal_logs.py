"""Generated logs of a daemon's run, with plans, transitions and greens at known times."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from graphtsc.adapters.sql import schema
from graphtsc.networks.clock import SimulationClock
from graphtsc.networks.plan import get_installed_plan
from graphtsc.networks.policy import get_planned_policy
from graphtsc.networks.timeline import change_plan, create_steady_timelines
from graphtsc.twin.runtime.journal import Journal

MIDNIGHT = datetime(2027, 1, 4, tzinfo=ZoneInfo("Asia/Kathmandu"))
PLAN_INTERVAL_S = 3600


def write_run(database, site, plans):
    """Plan N starts at N:00, and the run ends an hour after the last. Returns the run's id.

    In each check, the first approach of a signal has 900 veh/h and goes from 60 s to 30 s of delay, and each other has
    100 veh/h at 10 s. From 01:00, stage N of a signal that is not fixed-time has a green of 10 + N s each minute.
    """
    network, journal = site.network, Journal(database, site, "replay", "generated")
    journal.start_clock(clock := SimulationClock(MIDNIGHT.tzinfo, int(MIDNIGHT.timestamp())), 0)
    approaches = [
        {"signal": name, "edge": edge, "flow_vph": 100, "before_s": 10, "after_s": 10, "error_s": 1}
        | ({} if index else {"flow_vph": 900, "before_s": 60, "after_s": 30})
        for name, connections in network.approaches.items()
        for index, edge in enumerate(dict(connections))
    ]
    running = get_installed_plan(network)
    timelines = create_steady_timelines(running)
    for number, plan in enumerate(plans, 1):
        time = clock.to_datetime(start_s := number * PLAN_INTERVAL_S)
        columns = {"trigger": "alarm", "status": "applied", "reason": "generated", "pairs": 2, "applied_at": time}
        row = journal.add_plan(time, plan, running, approaches=approaches, **columns)
        changed = change_plan(network, timelines, plan, start_s)
        columns = {"place": "twin", "cause": "plan", "method": "shortway"}
        journal.add_transitions(start_s, timelines, changed, dict.fromkeys(plan, row), **columns)
        running, timelines = plan, changed
        greens = [
            {"run_id": journal.run, "time": time + timedelta(minutes=minute), "signal": name, "place": "twin"}
            | {"policy": policy, "stage": stage, "count": 1, "total_s": 10 + stage}
            for name, signal in network.signals.items()
            if (policy := get_planned_policy(signal, plan[name])) != "fixed"
            for stage in signal.split_range_by_phase or range(1, len(signal.adjustable) + 1)
            for minute in range(1, 61)
        ]
        journal.log.add_rows(schema.greens, greens)
    journal.log.update_row(journal.run, last_time=clock.to_datetime((len(plans) + 1) * PLAN_INTERVAL_S))
    journal.end_run({})
    return journal.run.id
