"""An emulated controller behind a lossy UDP relay, with a gateway session on an injected clock."""

import asyncio
from contextlib import ExitStack, closing
from dataclasses import replace
from datetime import UTC
from pathlib import Path

from graphtsc.adapters.mqtt.protocol import Command, Pattern
from graphtsc.adapters.ntcip import objects as o
from graphtsc.adapters.ntcip.agent import HOST, serve_devices
from graphtsc.adapters.ntcip.client import SnmpClient, SnmpManager
from graphtsc.adapters.ntcip.config import ControllerConfig, Credentials
from graphtsc.networks.clock import SimulationClock
from graphtsc.networks.phasing import build_timing, describe_phasing
from graphtsc.networks.rings import RingPhase, RingProgram, RingTiming
from graphtsc.networks.rules import TimingRules, apply_timing_rules
from graphtsc.networks.signal import Interval, Program
from graphtsc.twin.field.emulation.model import ControllerModel
from graphtsc.twin.field.gateway.session import ControllerSession
from graphtsc.twin.field.gateway.state import StateFile

SECRETS = {"community": "hush-community", "auth_password": "hush-auth-key", "privacy_password": "hush-privacy-key"}
CREDENTIALS, CLOCK = Credentials(user="gateway", **SECRETS), SimulationClock(UTC, 1_800_000_000 - 1_800_000_000 % 86400)


def build_ring_signal(offset_reference="start of green"):
    """Eight phases in two rings, each with one link."""
    phases = tuple(RingPhase(n, "r" * (n - 1) + "G" + "r" * (8 - n), 5, 3.5, 1.5, 2) for n in range(1, 9))
    splits_s = tuple((n, 15 if n % 2 else 30) for n in range(1, 9))
    timing = RingTiming((((1, 2), (5, 6)), ((3, 4), (7, 8))), splits_s, 90, 0, True)
    intervals = tuple(Interval(index, phase.state, 90 / 8) for index, phase in enumerate(phases))
    rings = RingProgram(phases, (2, 6), timing, offset_reference)
    return apply_timing_rules(Program("N", "NEMA", intervals, 0, coordinated=True, rings=rings), TimingRules())


def shorten_cycle(signal, seconds, offset_s=7):
    """The installed timing of a stage signal, with a shorter first stage."""
    pattern = describe_phasing(signal, signal.installed).timing
    splits_s = tuple((number, split_s - seconds * (number == 1)) for number, split_s in pattern.splits_s)
    return build_timing(
        signal, replace(pattern, splits_s=splits_s, cycle_s=pattern.cycle_s - seconds, offset_s=offset_s)
    )


def build_command(signal, plan_id, timing, start, expires):
    pattern = Pattern.from_timing(signal, timing)
    return Command(
        signal=signal.id, plan_id=plan_id, pattern=pattern, transition="shortway", start=start, expires=expires
    )


def build_config(port, **keys):
    defaults = {"host": HOST, "port": port, "version": "2c", "user": "gateway", "writable": True, **SECRETS}
    return ControllerConfig(**defaults | {"spare_patterns": (15, 16), "offset_reference": "first green start"} | keys)


class LossyRelay(asyncio.DatagramProtocol):
    """Loses the requests and the responses whose indices are in `lost_requests` and `lost_responses`."""

    def __init__(self, agent_address):
        self.agent_address, self.request_count, self.lost_requests, self.lost_responses = agent_address, 0, (), ()

    def connection_made(self, transport):
        self.transport = transport

    def datagram_received(self, data, address):
        if address != self.agent_address:
            self.client_address, self.request_count = address, self.request_count + 1
            if self.request_count - 1 not in self.lost_requests:
                self.transport.sendto(data, self.agent_address)
        elif self.request_count - 1 not in self.lost_responses:
            self.transport.sendto(data, self.client_address)


class GatewayHarness(ExitStack):
    def __init__(self, signal, **keys):
        super().__init__()
        self.signal, self.model, self.now_s, self.report = signal, ControllerModel(signal), 0, None
        self.device = self.model.create_controller(180)
        [self.agent_port] = self.enter_context(serve_devices([self.device], CREDENTIALS))
        self.run = self.enter_context(asyncio.Runner()).run
        self.relay = self.run(self._start_relay())
        self.callback(self.relay.transport.close)
        stages = [] if signal.program.rings else [[number] for number in self.model.program.phase_by_number]
        self.config = build_config(self.relay.transport.get_extra_info("sockname")[1], **{"stages": stages} | keys)
        self.client = SnmpClient(self.enter_context(closing(SnmpManager())), self.config)
        self.restart_gateway()

    async def _start_relay(self):
        relay = LossyRelay((HOST, self.agent_port))
        await asyncio.get_running_loop().create_datagram_endpoint(lambda: relay, (HOST, 0))
        return relay

    def restart_gateway(self):
        file = StateFile(Path(), "default", self.signal.id)
        self.session = ControllerSession(self.signal, self.client, CLOCK, file, lambda: self.now_s)

    def advance_time(self, seconds):
        self.now_s += seconds
        self.device.advance_time(seconds)

    def poll_controller(self, after_s=0):
        """Returns the latest report."""
        self.advance_time(after_s)
        self.readings, report = self.run(self.session.poll_controller())
        self.report = report or self.report
        return self.report

    def send_command(self, plan_id, timing, start_s=None):
        start, expires = map(CLOCK.to_datetime, (self.now_s if start_s is None else start_s, self.now_s + 600))
        self.session.receive_command(build_command(self.signal, plan_id, timing, start, expires))
        return self.poll_controller()

    def get_running_timing(self):
        pattern = self.device.values[o.PATTERN_STATUS]
        return self.signal.installed if pattern == 1 else self.model.decode_timing(self.device.values, pattern)

    def get_database(self):
        tables = *o.PATTERN_COLUMNS, *o.SPLIT_COLUMNS
        return {oid: value for oid, value in self.device.values.items() if oid[: len(tables[0])] in tables}
