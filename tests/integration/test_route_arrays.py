from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphtsc.networks.paths import RouteArrays
from graphtsc.networks.routing import sample_routes


def test_a_leg_runs_from_one_stop_line_to_the_next(network):
    route = ("A1-B1", "B1-C1", "C1-D1")
    [(first, second)] = RouteArrays(network, [route]).get_legs_by_route()
    crossing_s = network.movements[route[:2]][0].time_s
    assert [(leg.movement, leg.last_edge) for leg in (first, second)] == [(route[:2], 0), (route[1:], 1)]
    assert first.length_m == network.edges["A1-B1"].length_m
    assert second.time_s == pytest.approx(crossing_s + network.edges["B1-C1"].time_s)
    assert RouteArrays(network, []).get_legs_by_route() == []


@given(data=st.data())
def test_a_routes_legs_do_not_depend_on_the_other_routes(network, data):
    whole = sorted(sample_routes(network, 100, np.random.default_rng(0)))
    cuts = st.tuples(st.sampled_from(whole), st.integers(1, 4))
    halves = [half for route, at in data.draw(st.lists(cuts, max_size=6)) for half in (route[:at], route[at:]) if half]
    group = RouteArrays(network, halves).get_legs_by_route()
    assert group == [RouteArrays(network, [route]).get_legs_by_route()[0] for route in halves]
    assert [[leg.movement for leg in legs] for legs in group] == [
        [turn for turn in pairwise(route) if turn in network.link_by_movement] for route in halves
    ]
