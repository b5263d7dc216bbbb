"""A gateway session against an emulated controller, over SNMP on loopback."""

import subprocess
from dataclasses import replace

import pytest

from graphtsc.adapters.control_stream import StateCommand
from graphtsc.adapters.ntcip import objects as o
from graphtsc.adapters.ntcip.client import ControllerError
from graphtsc.networks.phasing import build_timing
from graphtsc.networks.rings import RingTiming
from graphtsc.networks.rules import TimingRules, apply_timing_rules
from graphtsc.networks.signal import Actuation
from graphtsc.networks.signal_model import SignalModel
from graphtsc.twin.field.gateway.masks import MaskWriter
from tests.ntcip import CLOCK, SECRETS, GatewayHarness, build_ring_signal, shorten_cycle
from tests.unit.junctions import build_program


@pytest.fixture
def signal(network):
    return network.signals["B1"]


@pytest.fixture
def harness(signal):
    with GatewayHarness(signal) as harness:
        yield harness


@pytest.mark.parametrize("version", ["1", "2c", "3"])
def test_plans_alternate_between_spares_and_a_null_pattern_releases(signal, version):
    with GatewayHarness(signal, version=version) as harness:
        installed = harness.get_database()
        for plan_id, expected_pattern in ((1, 15), (2, 16), (3, 15)):
            report = harness.send_command(plan_id, timing := shorten_cycle(signal, plan_id))
            assert (report.running.plan_id, report.pattern_number, report.fault) == (plan_id, expected_pattern, None)
            assert harness.get_running_timing() == timing
        assert harness.device.values[o.SYNC_CONTROL] == o.TIME_BASE_SYNC
        assert harness.send_command(2, shorten_cycle(signal, 2)).running.plan_id == 3
        report = harness.send_command(4, signal.installed)
        assert (report.running.plan_id, report.pattern_number, harness.device.values[o.PATTERN_CONTROL]) == (4, 1, 0)
        changed = [oid for oid, value in harness.get_database().items() if value != installed[oid]]
        assert {oid[len(o.CYCLE_TIME)] for oid in changed} == {15, 16}


@pytest.mark.parametrize("is_coordinated", [True, False])
@pytest.mark.parametrize("reference", ["start", "end"])
def test_a_ring_pattern_keeps_its_order_splits_and_offset(is_coordinated, reference):
    signal = build_ring_signal("start of green" if reference == "start" else "start of yellow")
    splits_s = tuple(enumerate((12, 38, 11, 19, 20, 30, 14, 16), 1))
    pattern = RingTiming((((2, 1), (5, 6)), ((3, 4), (8, 7))), splits_s, 80, 23 * is_coordinated, is_coordinated)
    with GatewayHarness(signal, offset_reference=f"first green {reference}") as harness:
        assert harness.send_command(1, build_timing(signal, pattern)).running.plan_id == 1
        assert harness.get_running_timing().rings == pattern


def test_polls_restart_the_backup_timer_until_the_renewed_command_expires(harness, signal):
    harness.send_command(1, timing := shorten_cycle(signal, 10))
    for _ in range(5):
        harness.poll_controller(100)
    harness.send_command(1, timing, start_s=0)
    assert [harness.poll_controller(100).pattern_number for _ in range(6)] == [15] * 5 + [1]
    assert (harness.report.running, harness.device.commit_count) == (None, 1)


def test_a_restart_keeps_a_running_plan_and_never_repeats_a_dropped_one(harness, signal):
    harness.send_command(1, shorten_cycle(signal, 5))
    expected = harness.send_command(2, shorten_cycle(signal, 10)).running
    harness.restart_gateway()
    assert harness.poll_controller(170).running == harness.poll_controller(170).running == expected
    assert harness.send_command(1, shorten_cycle(signal, 5), start_s=0).running == expected
    harness.advance_time(180)
    harness.restart_gateway()
    assert (harness.poll_controller().running, harness.report.pattern_number) == (None, 1)
    assert harness.send_command(2, shorten_cycle(signal, 10), start_s=0).running is None
    assert harness.device.commit_count == 2


def test_a_plan_that_the_controller_must_not_run_is_refused_without_a_write(harness, signal):
    cases = [
        ({o.BACKUP_TIME: 0}, "backup timer is disabled"),
        ({o.FLASH_STATUS: 6}, "in flash"),
        ({(*o.MINIMUM_GREEN, 1): 40}, "minimum green and clearances need"),
        ({(*o.WALK, 1): 10, (*o.PEDESTRIAN_CLEAR, 1): 30}, "pedestrian times"),
        ({o.MAXIMUM_MODE: 2, (*o.MAXIMUM_1, 2): 10}, "maximum green is 10"),
        ({(*o.ACTION_PATTERN, 1): 16}, "pattern 16 is not spare"),
        ({(*o.SPLIT_NUMBER, 1): 15}, "split table 15 is not spare"),
        ({(*o.PHASE_OPTIONS, 2): 0}, "the plan has phases"),
        ({(*o.SEQUENCE_DATA, 1, 1): bytes([1, 3, 2, 4])}, "phase order"),
        ({o.OPERATIONAL_MODE: 3}, "coordOperationalMode"),
        ({o.PATTERN_CONTROL: 2}, "another system has selected"),
        ({o.TRANSACTION: 2}, "another system has a transaction"),
    ]
    installed = harness.device.values
    for plan_id, (values, reason) in enumerate(cases):
        harness.device.values = installed | values
        report = harness.send_command(plan_id, shorten_cycle(signal, 10))
        assert report.refused.plan_id == plan_id and reason in report.refused.reason and report.running is None
        assert harness.device.values == installed | values


def test_a_read_only_controller_is_polled_and_never_written(signal):
    with GatewayHarness(signal, writable=False) as harness:
        before = dict(harness.device.values)
        assert "writable" in harness.send_command(1, shorten_cycle(signal, 10)).refused.reason
        with pytest.raises(ControllerError, match="may not write"):
            harness.run(harness.client.write_values({o.PATTERN_CONTROL: 0}))
        assert harness.report.pattern_number == 1 and harness.device.values == before


def test_actuation_is_refused_since_it_would_change_minimum_greens(harness, signal):
    timing = shorten_cycle(signal, 10)
    timing = replace(timing, actuation=Actuation(signal.shortest_s, timing.durations_s))
    assert "never writes" in harness.send_command(1, timing).refused.reason


def test_a_refused_transaction_leaves_the_running_plan_and_the_database(harness, signal):
    harness.send_command(1, timing := shorten_cycle(signal, 5))
    before, check_pattern = harness.get_database(), harness.device.check_pattern
    harness.device.check_pattern = lambda values, pattern: "no" if pattern == 16 else check_pattern(values, pattern)
    report = harness.send_command(2, shorten_cycle(signal, 10))
    assert (report.running.plan_id, report.refused.plan_id) == (1, 2) and "'no'" in report.refused.reason
    assert harness.get_database() == before and harness.device.values[o.TRANSACTION] == o.TransactionState.NORMAL
    assert harness.poll_controller(170).running == harness.poll_controller(170).running == report.running
    assert harness.get_running_timing() == timing


@pytest.mark.parametrize("values", [{o.FLASH_STATUS: 6}, {o.BACKUP_TIME: 0}, {(*o.OFFSET_TIME, 15): 9}])
def test_flash_a_disabled_timer_or_an_edit_ends_the_running_plan(harness, signal, values):
    harness.send_command(1, shorten_cycle(signal, 10))
    harness.poll_controller(150)
    harness.device.values |= values
    report = harness.poll_controller(150)
    assert (report.running, report.refused.plan_id, harness.device.values[o.PATTERN_CONTROL]) == (None, 1, 0)


def test_no_lost_packet_leaves_a_partial_plan_or_a_false_report(signal):
    """From the transaction's start, each request in turn loses its response, or is the first of an outage."""
    with GatewayHarness(signal, timeout_s=0.1, retries=1) as harness:
        relay, device, timings = harness.relay, harness.device, {0: signal.installed}
        harness.send_command(0, signal.installed)
        first_index, timings[1] = relay.request_count, shorten_cycle(signal, 1)
        harness.send_command(1, timings[1])
        count, outcomes = relay.request_count - first_index, set()
        for plan_id, index in enumerate([*range(count - 13, count)] * 2, 2):
            is_outage, start = plan_id >= 15, relay.request_count + index
            relay.lost_responses = [start]
            relay.lost_requests = range(start + 1, start + 99) if is_outage else ()
            timings[plan_id] = shorten_cycle(signal, plan_id, offset_s=plan_id)
            report = harness.send_command(plan_id, timings[plan_id])
            assert report.fault or report.refused or report.running.plan_id == plan_id
            relay.lost_requests = relay.lost_responses = ()
            if is_outage:
                harness.restart_gateway()
            report = harness.poll_controller(1)
            assert harness.get_running_timing() == timings[report.running.plan_id]
            assert device.values[o.TRANSACTION] == o.TransactionState.NORMAL
            for pattern in (15, 16):
                assert not device.values[*o.CYCLE_TIME, pattern] or (
                    harness.model.decode_timing(device.values, pattern) in timings.values()
                )
            outcomes.add((is_outage, report.running.plan_id == plan_id))
        assert outcomes >= {(False, True), (True, False), (True, True)}


def test_wrong_credentials_are_a_fault_that_shows_no_secret(signal, caplog):
    with GatewayHarness(signal, version="3", auth_password="hush-wrong-key", timeout_s=0.2, retries=0) as harness:
        report = harness.send_command(1, shorten_cycle(signal, 10))
        assert "no valid response" in report.fault and report.refused.plan_id == 1
        assert "hush" not in f"{report} {caplog.text} {harness.config!r}"


def test_samples_become_contiguous_readings_and_codes_are_no_data(signal):
    with GatewayHarness(signal, detectors={1: "a", 2: "b", 3: "c"}) as harness:
        harness.poll_controller(50)
        readings = []
        for delay_s in (15, 70, 50):
            harness.device.store_sample([(7, 12.5), (300, 80), (None, None)])
            harness.poll_controller(delay_s)
            readings += harness.readings
        harness.poll_controller(15)
        assert harness.readings == []
        assert [reading.time for reading in readings[::3]] == [CLOCK.to_datetime(s) for s in (0, 60, 120)]
        assert [reading[1:5] for reading in readings[:3]] == [
            ("a", 7, 60, 12.5),
            ("b", None, 60, 80),
            ("c", None, 60, None),
        ]


def test_stages_become_masks_until_the_agent_is_silent(network, signal):
    with GatewayHarness(signal, adaptive=True, stages=[[2, 6], [1, 5], [4, 8], [3, 7]]) as harness:
        control, stage = MaskWriter(network.signal_models["B1"], harness.client), signal.adjustable[2]

        def write_masks(now_s):
            harness.poll_controller()
            harness.run(control.write_masks(harness.session.status, now_s))
            return [harness.device.values[oid] for oid in (o.PATTERN_CONTROL, *((*c, 1) for c in o.CONTROL_MASKS))]

        control.receive_states(StateCommand(CLOCK.to_datetime(0), [signal.program.phases[stage].state], stage), 0)
        assert write_masks(0) == [0] * 5  # The backup timer of 180 s is too long.
        harness.device.values[o.BACKUP_TIME] = 5
        assert write_masks(1) == [o.FREE, 0b01110111, 0b10001000, 0b01110111, 0b10001000]
        control.receive_states(StateCommand(CLOCK.to_datetime(0), ["G"], stage), 2)
        assert write_masks(4) == [0] * 5


V3_OPTIONS = f"-v3 -u gateway -a SHA-256 -A {SECRETS['auth_password']} -x AES -X {SECRETS['privacy_password']} -l"


@pytest.mark.parametrize(
    "options", [f"-v1 -c {SECRETS['community']}", f"-v2c -c {SECRETS['community']}", f"{V3_OPTIONS} authPriv"]
)
def test_net_snmp_reads_and_writes_the_emulated_controller(harness, options, tmp_path, monkeypatch):
    monkeypatch.setenv("SNMP_PERSISTENT_DIR", str(tmp_path))

    def run_tool(tool, suffix, *arguments, options=options):
        address, oid = f"127.0.0.1:{harness.agent_port}", f"1.3.6.1.4.1.1206.4.2.{suffix}"
        command = [tool, *options.split(), "-Oqv", "-r0", address, oid, *arguments]
        process = subprocess.run(command, capture_output=True, text=True)
        return None if process.returncode else process.stdout.split()

    assert run_tool("snmpget", "1.4.7.1.2.1") == ["146"]
    assert run_tool("snmpwalk", "1.1.2.1.8") == ["30"] * 4
    assert run_tool("snmpset", "1.1.2.1.8.1", "i", "1") is None
    assert run_tool("snmpset", "1.4.7.1.3.1", "i", "9") is None
    for suffix, value in (("6.2.1.0", "2"), ("1.4.7.1.3.1", "9"), ("6.2.1.0", "3")):
        assert run_tool("snmpset", suffix, "i", value) == [value]
    assert [run_tool("snmpget", each) for each in ("6.2.1.0", "6.2.6.0", "1.4.7.1.3.1")] == [["6"], ["3"], ["0"]]
    run_tool("snmpset", "6.2.1.0", "i", "1")
    assert run_tool("snmpget", "1.4.7.1.3.1") == ["9"]
    assert run_tool("snmpset", "1.4.14.0", "i", "255", options=f"{V3_OPTIONS} noAuthNoPriv") is None
    run_tool("snmpset", "1.4.14.0", "i", "255")
    assert "in flash" in harness.poll_controller().fault


def test_a_change_that_restarts_a_shared_phase_releases_the_controller():
    rows = ("GGr", 20), ("Gyr", 3), ("GrG", 20), ("yry", 3)
    signal = apply_timing_rules(build_program(rows), TimingRules())
    with GatewayHarness(signal, adaptive=True, stages=[[2, 5], [2, 6]]) as harness:
        harness.device.values[o.BACKUP_TIME] = 5
        harness.poll_controller()
        writer, holds = MaskWriter(SignalModel(signal, {}), harness.client), []
        for states, stage in ((["GGr"], 0), (["Gyr", "GrG"], 2), (["yry", "rrr", "GGr"], 0)):
            writer.receive_states(StateCommand(CLOCK.to_datetime(0), states, stage), 0)
            harness.run(writer.write_masks(harness.session.status, 0))
            holds.append(o.decode_masks(o.HOLD, harness.device.values, [1]))
        assert holds == [{2, 5}, {2, 6}, set()]
