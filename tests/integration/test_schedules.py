"""`schedule`, and the period that `optimize` selects, on generated counts."""

import xml.etree.ElementTree as ET
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from graphtsc.adapters.sql.history import get_schedules
from graphtsc.adapters.sumo.trials import TrialRunner
from graphtsc.networks.errors import InputError
from graphtsc.networks.signal import Timing
from graphtsc.twin.api import load_network, open_history
from graphtsc.twin.api.schedules import build_schedule
from graphtsc.twin.estimation.period_selection import select_workload
from graphtsc.twin.estimation.segmentation import Period
from graphtsc.twin.estimation.typical_days import fold_days
from graphtsc.twin.planning.optimize import OptimizationResult
from graphtsc.twin.planning.scheduling import BreakpointJudge, PlannedPeriod, Segment
from graphtsc.twin.planning.trial_executor import TrialExecutor
from graphtsc.twin.settings import Settings
from graphtsc.twin.studies.schedule_report import export_schedule
from tests.integration.test_signal_programs import net_file  # noqa: F401
from tests.support import run_cli

MONDAY = datetime(2027, 1, 4, tzinfo=UTC)


def get_flows_vph(day, hour):
    """From the north and from the west. Weekdays are counted from 07:00 to 09:00, and the weekend at 12:00."""
    if day % 7 >= 5:
        return (100, 500) if hour == 12 else None
    return {7: (900, 100), 8: (100, 800)}.get(hour)


def write_counts(day_count, get_flows=get_flows_vph):
    rows = [
        f"{(MONDAY + timedelta(days=day, hours=hour)).isoformat()},{edge},{flow_vph},3600\n"
        for day in range(day_count)
        for hour in range(24)
        for edge, flow_vph in zip(("top0A0", "left0A0"), get_flows(day, hour) or (), strict=False)
    ]
    Path("counts.csv").write_text("time,detector,count,duration\n" + "".join(rows))
    return Path("counts.csv")


@pytest.fixture
def site(net_file):  # noqa: F811
    with load_network(settings=Settings(network=str(net_file), workers=1, surrogate="flow")) as loaded:
        yield loaded


def get_north_flow_vph(workload):
    return workload.demand.mean_vph @ ["top0A0" in route for route in workload.demand.routes]


def test_days_are_folded_by_type_without_a_dead_detectors_day(site):
    counts = write_counts(7, lambda day, _: (0 if day == 2 else 100 * (day + 1), 50))
    weekday, weekend = fold_days(site, site.open_recording(counts))
    assert (weekday.days, weekend.days, weekend.day_count) == ("weekdays", "weekend", 2)
    assert weekday.flows_vph[100].tolist() == [50, 300] and weekend.flows_vph[0].tolist() == [50, 650]


def test_a_long_recording_gives_its_busiest_period_unless_one_is_selected(site):
    counts = write_counts(7)
    busiest = select_workload(site, counts)
    assert busiest.notes["period"] == {"days": "weekdays", "start": "07:00", "end": "08:00"}
    assert all(text in busiest.notes["reading_warnings"][0] for text in ("08:00 to 09:00", "--since", "schedule"))
    assert get_north_flow_vph(busiest) > 600
    for since, until in (("8:00", "08:15"), ("2027-01-05T08:00", "08:15")):
        selected = select_workload(site, counts, since, until)
        assert selected.begin_s == 8 * 3600 and get_north_flow_vph(selected) == pytest.approx(100, rel=0.2)


@pytest.mark.parametrize(
    ("since", "until", "message"),
    [
        ("25:00", None, "Write --since and --until as 07:00"),
        ("15:00", "16:00", "no traffic from 15:00 to 16:00"),
        ("2027-01-05T08:00", "07:00", "is not after --since"),
        ("2028-01-01T00:00", None, "they are from 2027-01-04 07:00"),
    ],
)
def test_a_period_without_readings_is_refused(site, since, until, message):
    with pytest.raises(InputError, match=message):
        select_workload(site, write_counts(7), since, until)


def test_a_period_of_the_scenarios_own_demand_is_selected(grid_config):
    with load_network(grid_config) as grid:
        workload = select_workload(grid, None, "00:05", "00:15")
        assert (workload.begin_s, workload.end_s, workload.use_route_files) == (300, 900, True)
        with pytest.raises(InputError, match="has no demand from 20:00 to 24:00"):
            select_workload(grid, None, "20:00")


def test_a_week_gives_a_logged_weekday_and_weekend_schedule(site):
    result = build_schedule(site, write_counts(14), runs=2, output_path=Path("week.add.xml"))
    periods = result.summary["periods"]
    expected = [("weekdays", "07:00", "08:00"), ("weekdays", "08:00", "09:00"), ("weekend", "12:00", "13:00")]
    assert [(period["days"], period["start"], period["end"]) for period in periods] == expected
    assert all(period["checked"] for period in periods)
    assert periods[1]["gain_veh_h"] > periods[1]["transition_cost_veh_h"]
    times_s = [int(switch.get("time")) + 1 for switch in ET.parse("week.add.xml").iter("wautSwitch")]
    assert times_s[:6] == [day * 86400 + hour * 3600 for day in (0, 1) for hour in (7, 8, 9)]
    with open_history(site.settings) as history:
        weekdays, weekend = get_schedules(history.database, 1)
        assert [plan["id"] for plan in history.list_rows("plans")] == [period["plan_id"] for period in periods]
    assert [period["plan_id"] for period in weekdays["periods"]] == [None, 1, 2, None]
    assert (weekdays["day_count"], weekdays["flows_vph"][83:85], weekend["flows_vph"][144]) == (10, [None, 1000], 600)
    export_schedule(site, result, Path("week.html"))
    assert "08:00" in Path("week.html").read_text()


def test_a_breakpoint_is_dropped_if_its_gain_does_not_pay_for_the_transition(site):
    workload = select_workload(site, write_counts(1), "07:00", "07:30")
    good, worse, poor = (Timing((green_s, 3, 64 - green_s, 3), green_s) for green_s in (50, 40, 12))

    def count_periods(*timings):
        segments = Segment(Period(0, 1800), workload), Segment(Period(1800, 3600), workload)
        results = (OptimizationResult({"A0": timing}, None, {}) for timing in timings)
        with ThreadPoolExecutor(1) as thread:
            executor = TrialExecutor(lambda trial: thread.submit(TrialRunner(site.scenario).run_trial, trial))
            periods = (PlannedPeriod((segment,), result) for segment, result in zip(segments, results, strict=True))
            return len(BreakpointJudge(site, executor).join_periods(*periods))

    assert (count_periods(good, worse), count_periods(poor, good)) == (1, 2)


def test_the_command_prints_its_periods(net_file):  # noqa: F811
    counts = write_counts(1, lambda _, hour: get_flows_vph(0, hour) if hour == 7 else None)
    output = run_cli("schedule", "--network", net_file, "--readings", counts, "--out", "day.csv", "--runs", 0).stdout
    assert "every day  07:00  08:00  1" in output and "No counts for every day 08:00 to 24:00" in output
