import random
from collections import Counter
from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from graphtsc.adapters.utdf.document import format_document, parse_document
from graphtsc.adapters.utdf.force_offs import allow_late_starts
from graphtsc.adapters.utdf.routes import draw_routes
from graphtsc.networks.rings import RingPhase, RingProgram, RingTiming

NODES = st.integers(0, 4)


@given(st.dictionaries(st.tuples(NODES, NODES, NODES), st.integers(1, 9)))
def test_routes_make_each_turn_exactly_as_often_as_it_was_counted(volumes):
    turns = {(first, second): Counter() for first in range(5) for second in range(5)}
    for (upstream, node, destination), volume in volumes.items():
        turns[upstream, node][node, destination] = volume
    routes = list(draw_routes(turns, random.Random(0)))
    assert Counter((*link, target[1]) for route in routes for link, target in pairwise(route)) == volumes
    assert all(len({link[0] for link in route[1:]}) == len(route) - 1 for route in routes)


@given(st.lists(st.sampled_from([0, 0.5, 1, 9]), min_size=4, max_size=4), st.sampled_from([3, 3.3, 4.1]))
def test_moving_spare_green_keeps_the_cycle_the_barriers_and_each_minimum(spares_s, yellow_s):
    phases = tuple(RingPhase(number, "", 6, yellow_s, 1) for number in range(1, 9))
    splits_s = [round(7 + yellow_s + spare_s, 3) for spare_s in (*spares_s, *spares_s[1::-1], *spares_s[:1:-1])]
    sequence, cycle_s = (((1, 2), (5, 6)), ((3, 4), (7, 8))), round(sum(splits_s[:4]), 3)
    installed = RingTiming(sequence, tuple(enumerate(splits_s, 1)), cycle_s, 0, True)
    pattern = allow_late_starts(RingProgram(phases, (2, 6), installed), notes := [])
    assert bool(notes) == (pattern != installed)
    totals_s = [{round(sum(map(pattern.split_by_phase.get, ring)), 3) for ring in group} for group in sequence]
    assert [len(each) for each in totals_s] == [1, 1]
    assert round(sum(map(sum, totals_s)), 3) == pattern.cycle_s == cycle_s
    assert min(pattern.split_by_phase.values()) >= round(7 + yellow_s, 3)


def test_a_street_name_is_not_written_as_a_formula():
    text = format_document(parse_document("[Links]\nRECORDNAME,INTID,NB,SB\nName,1,=1+1,-5\n", "test"))
    assert "Name,1,'=1+1,-5" in text
    assert parse_document(text, "test").sections["Links"].nodes[1].get_text("Name", "NB") == "=1+1"
