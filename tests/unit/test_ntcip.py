"""The write allow-list, the controllers file, and plans in a controller's phases."""

import re
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphtsc.adapters.ntcip import objects as o
from graphtsc.adapters.ntcip.client import ControllerError, is_write_allowed
from graphtsc.adapters.ntcip.config import load_controllers
from graphtsc.adapters.ntcip.limits import ControllerLimits, PhaseLimits
from graphtsc.adapters.ntcip.patterns import encode_pattern
from graphtsc.networks.errors import InputError
from graphtsc.networks.signal import Timing
from graphtsc.twin.field.gateway.phases import build_phase_plan, find_stage_map_error
from tests.ntcip import build_config

FILE = """[defaults]
version = "2c"
community = "hush"
[controllers."a/1"]
host = "127.0.0.1"
detectors.3 = "x"
"""


@pytest.mark.parametrize("is_adaptive", [False, True])
def test_no_phase_setting_or_other_pattern_can_be_written(is_adaptive):
    config = build_config(161, adaptive=is_adaptive, spare_splits=(7, 8))
    oids = [(*o.WALK[:-1], column, phase) for column in range(1, 40) for phase in range(1, 17)]
    oids += [(*column, pattern) for column in o.PATTERN_COLUMNS for pattern in range(15)]
    oids += [(*column, table, 7) for column in o.SPLIT_COLUMNS for table in (1, 15, 16)]
    oids += [o.BACKUP_TIME, o.OPERATIONAL_MODE, (*o.SEQUENCE_DATA, 1, 1), (*o.ACTION_PATTERN, 1)]
    assert not any(is_write_allowed(config, oid, 1) for oid in oids)
    expected = [0, 15, 16, *[o.FREE] * is_adaptive]
    assert [value for value in range(256) if is_write_allowed(config, o.PATTERN_CONTROL, value)] == expected
    assert (
        is_write_allowed(config, (*o.HOLD, 1), 1) == is_adaptive != is_write_allowed(config, (*o.SPLIT_TIME, 7, 1), 9)
    )


@given(st.sets(st.integers(1, 40)))
def test_masks_round_trip(phases):
    groups = o.list_groups(phases)
    assert o.decode_masks(o.HOLD, o.encode_masks(o.HOLD, phases, groups), groups) == phases


def test_a_controller_is_read_only_by_default_and_secrets_come_from_the_environment(monkeypatch):
    monkeypatch.setenv("COMMUNITY", "from the environment")
    Path("c.toml").write_text("\ufeff" + FILE.replace('"hush"', '{env = "COMMUNITY"}'), newline="\r\n")
    config = load_controllers(Path("c.toml"))["a/1"]
    assert (config.writable, config.detectors) == (False, {3: "x"})
    assert config.community.get_secret_value() == "from the environment"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"hush"', "hush", "line 3"),
        ('"hush"', '["hush"]', "community"),
        ('"hush"', '{env = "hush"}', "environment variable is not set"),
        ('"2c"', '"3"\nuser = "u"\nauth_password = "hush"', "privacy_password"),
        ('"127.0.0.1"', '"hush@127.0.0.1"', "host"),
        ("host", "writable = true\nspare_patterns = [9]\nhost", "two spare_patterns"),
        ("host", "writable = true\nspare_patterns = [8, 9]\nhost", "offset_reference"),
        ("host", "writeable = true\nhost", "writeable"),
        ("version", "writable = true\nversion", "defaults.writable"),
        ("[controllers", '[controllers.b]\nhost = "127.0.0.1"\n[controllers', "host and port of controllers.b"),
    ],
)
def test_an_invalid_file_is_refused_without_showing_a_secret(old, new, message):
    Path("c.toml").write_text(FILE.replace(old, new))
    with pytest.raises(InputError, match=f"c.toml: .*{re.escape(message)}") as error:
        load_controllers(Path("c.toml"))
    assert "hush" not in str(error.value)


@pytest.mark.parametrize(
    ("reference", "offset_s"), [("first green start", 74), ("last green start", 10), ("last yellow end", 43)]
)
def test_a_phase_of_several_stages_gets_their_splits_and_the_offset_follows_the_reference(network, reference, offset_s):
    signal, stages = network.signals["B1"], [[2, 6], [1, 6], [4, 8], [2, 5]]
    durations_s = list(signal.installed.durations_s)
    for green, split_s in zip(signal.adjustable, (20, 14, 30, 16), strict=True):
        durations_s[green] += (
            split_s - signal.compute_splits_s(signal.installed.durations_s)[signal.adjustable.index(green)]
        )
    plan = build_phase_plan(signal, Timing(tuple(durations_s), 10), stages)
    concurrency = {1: {5, 6}, 2: {5, 6}, 4: {8}, 5: {1, 2}, 6: {1, 2}, 8: {4}}
    phases = {n: PhaseLimits(1 + (n > 4), others, 5, 0, 3, 1, None, n == 4) for n, others in concurrency.items()}
    sequences = {1: (bytes([1, 2, 3, 4]), bytes([5, 6, 7, 8])), 2: (bytes([2, 1, 3, 4]), bytes([5, 6, 7, 8]))}
    values = encode_pattern(plan, limits := ControllerLimits(phases, sequences, reference), 15, 9)
    assert [values[*column, 15] for column in o.PATTERN_COLUMNS] == [80, offset_s, 9, 2]
    assert [values[*o.SPLIT_TIME, 9, number] for number in phases] == [14, 36, 30, 16, 34, 30]
    assert values[*o.SPLIT_MODE, 9, 4] == o.SplitMode.MAXIMUM_AND_PEDESTRIAN_RECALL
    with pytest.raises(ControllerError, match="phases 2 and 6 run together"):
        encode_pattern(plan, replace(limits, phases=phases | {2: replace(phases[2], concurrent_phases={5})}), 15, 9)
    assert "consecutive" in find_stage_map_error(signal, [[2], [1], [2], [4]])
    assert "4 stages" in find_stage_map_error(signal, [[2], [4]])
