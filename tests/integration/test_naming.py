from dataclasses import replace

from graphtsc.networks.naming import name_movements, name_signal
from graphtsc.networks.phasing import describe_phasing


def test_a_crossroads_has_a_unique_compass_name_for_each_movement(network):
    for signal in network.signals:
        movements = name_movements(network, signal)
        assert {each.name for each in movements} == {a + turn for a in ("NB", "EB", "SB", "WB") for turn in "LTR"}
        for movement in (each for each in movements if each.approach == "NB"):
            (_, start_y), *_, (_, end_y) = network.edges[movement.edge].shape
            assert end_y > start_y


def test_a_signal_is_named_by_its_streets_where_the_map_has_them(network):
    signal = next(iter(network.signals))
    streets = {m.edge: "Oak" if m.approach in ("NB", "SB") else "Elm" for m in name_movements(network, signal)}
    named = replace(network, edges={key: replace(e, name=streets.get(key, "")) for key, e in network.edges.items()})
    assert set(name_signal(named, signal).split(" & ")) == {"Elm", "Oak"}
    assert name_signal(network, signal) == signal


def test_the_stages_of_a_fixed_program_form_one_ring_that_fills_its_cycle(network):
    signal = next(iter(network.signals.values()))
    phasing = describe_phasing(signal, signal.installed)
    assert phasing.timing.sequence == (((1, 2, 3, 4),),)
    assert sum(phasing.timing.split_by_phase.values()) == signal.installed.cycle_s
    assert {(phase.yellow_s, phase.red_s) for phase in phasing.phases} == {(3, 1)}
