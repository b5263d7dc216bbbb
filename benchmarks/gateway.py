"""One gateway process against 400 emulated controllers, of which some are dead. Arguments: minutes, and dead count.

Every controller uses SNMPv3 with privacy, and has a new sample each minute. After two minutes, each gets a plan.
"""

import json
import os
import socket
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from pathlib import Path

import psutil

from benchmarks.common import RESULTS
from graphtsc.adapters.mqtt.client import BrokerAddress, MqttClient
from graphtsc.adapters.mqtt.protocol import Report
from graphtsc.adapters.mqtt.topics import Topics
from graphtsc.adapters.ntcip.agent import HOST, serve_devices
from graphtsc.networks.readings import TICK_S
from graphtsc.twin.field.emulation.controllers_file import write_controllers_file
from graphtsc.twin.field.emulation.model import ControllerModel
from graphtsc.twin.scenarios.grids import build_grid_network
from tests import support
from tests.ntcip import CREDENTIALS, build_command, shorten_cycle
from tests.servers import Mosquitto

GRID_SIZE, WARM_UP_S, PLAN_MINUTE, TOPICS = 20, 30, 2, Topics("default")


def measure_gateway(net, minutes, dead_count, stack):
    network = support.load_test_scenario(net, Path.cwd()).network
    models = {name: ControllerModel(signal) for name, signal in network.signals.items()}
    detectors = defaultdict(list)
    for link in network.links:
        detectors[link.signal] += [f"{link.edge}_{lane}" for lane in link.lanes]
    devices = {name: model.create_controller(180) for name, model in list(models.items())[dead_count:]}
    dead_sockets = [stack.enter_context(socket.socket(type=socket.SOCK_DGRAM)) for _ in range(dead_count)]
    for each in dead_sockets:
        each.bind((HOST, 0))
    ports = [each.getsockname()[1] for each in dead_sockets]
    ports += stack.enter_context(serve_devices(list(devices.values()), CREDENTIALS))
    write_controllers_file(path := Path("controllers.toml"), CREDENTIALS, models, ports, detectors)
    broker = stack.enter_context(Mosquitto())
    filters = [TOPICS.build_filter("controllers"), TOPICS.build_filter("readings")]
    client = stack.enter_context(MqttClient(BrokerAddress(HOST, broker.port), filters))
    arguments = "gateway", "--network", net, "--broker", broker.url, "--controllers", path
    gateway = psutil.Process(stack.enter_context(support.run_in_background(*arguments)).pid)
    support.wait_until(lambda: "serves" in Path("background.log").read_text())
    time.sleep(WARM_UP_S)
    report_times, faulty, confirmed_s, minute_rows = defaultdict(list), set(), {}, []
    for minute in range(minutes):
        start_s, cpu_s, latencies_s = time.monotonic(), sum(gateway.cpu_times()[:2]), []
        for name, device in devices.items():
            device.store_sample([(5, 10)] * len(detectors[name]))
            if minute == PLAN_MINUTE:
                now, signal = datetime.now(UTC).replace(microsecond=0), network.signals[name]
                command = build_command(signal, 1, shorten_cycle(signal, 2), now, now + timedelta(minutes=10))
                client.publish_message(TOPICS.build_topic("plans", name), command.to_payload())
                sent_s = start_s
        while time.monotonic() < start_s + TICK_S:
            for message in client.receive_messages(0.1):
                if message.topic == TOPICS.build_topic("readings"):
                    latencies_s.append(time.monotonic() - start_s)
                    continue
                report = Report.model_validate_json(message.payload)
                report_times[report.signal].append(report.time.timestamp())
                faulty |= {report.signal} if report.fault else set()
                if report.running:
                    confirmed_s.setdefault(report.signal, time.monotonic() - sent_s)
        minute_rows.append(
            {
                "samples": len(latencies_s),
                "median_latency_s": round(statistics.median(latencies_s), 1),
                "max_latency_s": round(max(latencies_s), 1),
                "gateway_cpu_s": round(sum(gateway.cpu_times()[:2]) - cpu_s, 1),
            }
        )
    return {
        "live": len(devices),
        "minutes": minute_rows,
        "max_report_gap_s": max(b - a for name in devices for a, b in pairwise(report_times[name])),
        "dead_with_fault": len(faulty - devices.keys()),
        "live_with_fault": len(faulty & devices.keys()),
        "confirmed": len(confirmed_s),
        "last_confirmation_s": round(max(confirmed_s.values(), default=0), 1),
        "gateway_rss_mb": gateway.memory_info().rss // 10**6,
    }


if __name__ == "__main__":
    minute_count, dead_count = map(int, sys.argv[1:] or (4, 20))
    (directory := (RESULTS / f"gateway-grid{GRID_SIZE}").resolve()).mkdir(parents=True, exist_ok=True)
    net_path = next(directory.glob("*.net.xml"), None) or build_grid_network(GRID_SIZE, GRID_SIZE, directory)
    with ExitStack() as exit_stack:
        os.chdir(exit_stack.enter_context(tempfile.TemporaryDirectory()))
        print(json.dumps(measure_gateway(net_path, minute_count, dead_count, exit_stack), indent=1))
