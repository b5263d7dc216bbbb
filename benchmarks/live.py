"""The daemon in `auto` against the simulated street; its ingestion; its recovery; and its memory over two days."""

import json
import os
import sys
import time
from datetime import UTC, datetime, timedelta

import psutil

from benchmarks.common import get_config_path, get_net_path, run_cached, select_keys, time_call
from graphtsc.adapters.mqtt.client import BrokerAddress, MqttClient
from graphtsc.twin.scenarios.grids import make_grid
from tests.faults import run_fault_suite
from tests.live import query_rows, wait_for_summary
from tests.servers import Mosquitto, Postgres
from tests.support import find_signal_violations, run_cli, run_cli_json, run_in_background, wait_until


def measure_closed_loop(directory, name, *extra_arguments):
    os.chdir(directory)
    with Mosquitto() as broker:
        common_arguments = "--broker", broker.url, "--lock-step", "--json"
        with (
            run_in_background(
                "start", "--network", get_net_path(name), "--mode", "auto", *common_arguments, *extra_arguments
            ) as daemon,
            run_in_background(
                "street", "--network", get_config_path(name), "--seed", 1, "--states", "states.xml", *common_arguments
            ) as street,
        ):
            truth, summary = wait_for_summary(street), wait_for_summary(daemon, stop=True)
    responses_s = sorted(round(plan["response_s"], 1) for plan in run_cli_json("plans", "list"))
    result = {"violations": find_signal_violations(get_net_path(name), "states.xml")[:3], "response_s": responses_s}
    return select_keys(truth, "delay_s teleports") | select_keys(summary, "plans_applied wall_s") | result


def measure_ingestion(directory, batch_size, total):
    """Readings a second, from the first publication until all are stored."""
    os.chdir(directory)
    lanes = [f"A{row}-B{row}_{lane}" for row in range(1, 6) for lane in range(3)]
    start = datetime.now(UTC) - timedelta(minutes=4)
    names = [f"{lanes[number % 15]}@{number}" for number in range(total // 20)]
    readings = [
        {"time": (start + timedelta(seconds=10 * step)).isoformat(), "detector": name, "count": 1, "duration": 10}
        for step in range(20)
        for name in names
    ]
    payloads = [json.dumps(readings[first : first + batch_size]).encode() for first in range(0, total, batch_size)]
    with (
        Mosquitto() as broker,
        run_in_background("start", "--network", "demo", "--broker", broker.url, "--json") as daemon,
    ):
        wait_until(lambda: query_rows("SELECT 1 FROM runs"))
        time.sleep(5)
        with MqttClient(BrokerAddress("127.0.0.1", broker.port)) as client:
            started_s = time.perf_counter()
            for payload in payloads:
                client.publish_message("graphtsc/default/readings", payload)
            wait_until(lambda: query_rows("SELECT sum(count) FROM readings") == [(total,)])
            stored_s = time.perf_counter() - started_s
        time.sleep(2)
        times_s = {
            c: time_call(lambda c=c: run_cli(*c.split())) for c in ("hold", "resume", "readings --out stored.csv")
        }
        summary = wait_for_summary(daemon, stop=True)
    return (
        {"stored_a_second": round(total / stored_s), "sent": total}
        | times_s
        | select_keys(summary, "readings rejected")
    )


def measure_recovery(directory):
    os.chdir(directory)
    with Mosquitto() as broker, Postgres() as postgres:
        return run_fault_suite(make_grid(2, directory / "town", vph=1800), broker, postgres, kills=20)


def measure_two_days(directory):
    """Memory of all the daemon's processes, across midnight and the spring clock change."""
    os.chdir(directory)
    grid_config, result = make_grid(1, directory / "town", vph=600), {}
    with Mosquitto() as broker:
        common_arguments = "--broker", broker.url, "--lock-step", "--timezone", "Europe/Berlin", "--json"
        shape = "--scenario", "S1", "--hours", 48.2, "--start", "2027-03-27T12:00", "--states", "states.xml"
        with (
            run_in_background(
                "start", "--network", grid_config.with_name("town.net.xml"), "--mode", "auto", *common_arguments
            ) as daemon,
            run_in_background("street", "--network", grid_config, *shape, *common_arguments) as street,
        ):
            for hour in (2, 48):
                while not query_rows(f"SELECT 1 FROM measures WHERE id = {60 * hour}"):
                    time.sleep(0.3)
                processes = [process := psutil.Process(daemon.pid), *process.children(recursive=True)]
                result[f"hour_{hour}_mb"] = round(sum(one.memory_info().rss for one in processes) / 1e6)
            wait_for_summary(street)
            result |= select_keys(wait_for_summary(daemon, stop=True), "rejected_readings plans_applied retrainings")
    return result | {"violations": find_signal_violations(grid_config.with_name("town.net.xml"), "states.xml")}


MEASURES = {
    "live-tide5": lambda directory: measure_closed_loop(directory, "tide5"),
    "live-tide5+": lambda directory: measure_closed_loop(directory, "tide5", "--actuate"),
    "live-cologne8": lambda directory: measure_closed_loop(directory, "cologne8"),
    "live-ingolstadt7": lambda directory: measure_closed_loop(directory, "ingolstadt7"),
    "ingestion-batches": lambda directory: measure_ingestion(directory, 500, 200_000),
    "ingestion-singles": lambda directory: measure_ingestion(directory, 1, 20_000),
    "faults": measure_recovery,
    "two-days": measure_two_days,
}

if __name__ == "__main__":
    for name in sys.argv[1:] or MEASURES:
        run_cached(name, MEASURES[name])
