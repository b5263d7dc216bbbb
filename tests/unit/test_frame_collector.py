from datetime import UTC, datetime, timedelta

from graphtsc.adapters.control_stream import CabinetFrame
from graphtsc.twin.field.frame_collector import FrameCollector


def collect_frames(collector, monotonic_s, **times_s):
    """Adds a frame for each signal, and returns the signals whose frames are due."""
    for signal, time_s in times_s.items():
        collector.add_frame(signal, CabinetFrame(datetime(2027, 1, 4, tzinfo=UTC) + timedelta(seconds=time_s), "G"))
    return "".join(sorted(collector.pop_frames(monotonic_s)))


def test_a_late_cabinet_is_waited_for_in_the_next_second_but_not_indefinitely():
    collector = FrameCollector()
    assert [collect_frames(collector, 0, A=0, B=0), collect_frames(collector, 0.1, C=0)] == ["AB", ""]
    assert [collect_frames(collector, 1, A=1, B=1), collect_frames(collector, 1.1, C=1)] == ["", "ABC"]
    assert [collect_frames(collector, 2, A=2, B=2), collect_frames(collector, 2.4)] == ["", "AB"]
    assert collect_frames(collector, 3, A=3, B=3) == "AB"


def test_one_wrong_clock_does_not_set_the_time():
    collector = FrameCollector()
    collect_frames(collector, 0, A=0, B=0, C=0)
    assert [collect_frames(collector, 0.5, C=2), collect_frames(collector, 0.9)] == ["", ""]
    assert [collect_frames(collector, 1, A=1, B=1), collect_frames(collector, 1.4)] == ["", "AB"]


def test_the_remaining_cabinets_continue_after_most_have_failed():
    collector = FrameCollector()
    collect_frames(collector, 0, A=0, B=0, C=0)
    assert [collect_frames(collector, second, A=second) for second in (1, 2, 3)] == ["", "A", "A"]
