from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st

from graphtsc.networks.timeline import change_plan, create_steady_timelines, resync_at_midnight
from tests.plans import create_random_plan
from tests.unit.junctions import FOUR_STAGES, build_junction

NETWORK = build_junction(FOUR_STAGES)
SEEDS = st.integers(0, 10**6)


@given(
    first=SEEDS, second=SEEDS, now_s=st.integers(0, 10**6), method=st.sampled_from(["shortway", "add-only", "dwell"])
)
def test_a_transition_keeps_every_limit_and_ends_in_step(first, second, now_s, method):
    before, plan = create_steady_timelines(create_random_plan(NETWORK, first)), create_random_plan(NETWORK, second)
    for name, timeline in change_plan(NETWORK, before, plan, now_s, method).items():
        signal, timing = NETWORK.signals[name], plan[name]
        assert all(
            timeline.get_phase_at(now_s - ago_s) == before[name].get_phase_at(now_s - ago_s) for ago_s in (0, 59, 200)
        )
        assert not timeline.cycles or (timeline.in_step_s - timing.offset_s) % timing.cycle_s == 0
        for cycle in timeline.cycles[1:]:
            assert all(a <= s <= b for a, s, b in zip(signal.shortest_s, cycle, signal.longest_s, strict=True))
            if method != "dwell":
                assert abs(sum(cycle) - timing.cycle_s) <= 0.2 * timing.cycle_s
            if method != "shortway":
                assert sum(cycle) >= timing.cycle_s
        if method == "shortway":
            assert len(timeline.cycles) - 1 <= 5
        if method == "dwell":
            assert all(
                sum(a != b for a, b in zip(c, timing.durations_s, strict=True)) == 1 for c in timeline.cycles[1:]
            )


def test_shortway_shortens_the_cycle_when_that_correction_is_smaller():
    plan = {name: signal.installed for name, signal in NETWORK.signals.items()}
    early = {**plan, "A": replace(plan["A"], offset_s=plan["A"].offset_s - 5)}
    timeline = change_plan(NETWORK, create_steady_timelines(plan), early, 20)["A"]
    assert [sum(cycle) for cycle in timeline.cycles] == [146, 141]


@given(seed=SEEDS, day_s=st.sampled_from([23 * 3600, 24 * 3600, 25 * 3600]))
def test_offsets_count_from_each_midnight(seed, day_s):
    before = create_steady_timelines(create_random_plan(NETWORK, seed))
    for name, timeline in resync_at_midnight(NETWORK, before, day_s).items():
        assert timeline.get_phase_at(day_s) == before[name].get_phase_at(day_s)
        assert timeline.get_cycle_at(day_s + 3000)[0] - day_s == before[name].get_cycle_at(3000)[0]
