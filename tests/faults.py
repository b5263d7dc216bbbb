"""The daemon in `auto` under every kind of failure. The tests kill it twice, and the benchmark twenty times."""

import csv
import random
import time
from contextlib import suppress
from pathlib import Path

import psutil

from tests.live import build_daemon_arguments, build_street_arguments, query_rows, wait_for_summary
from tests.support import find_signal_violations, run_cli, run_in_background, wait_until


def run_fault_suite(grid_config, broker, postgres, kills):
    rng, url, problems = random.Random(kills), postgres.create_database(), []
    Path("graphtsc.toml").write_text("hold_minutes = 5\nmin_gain = 0")
    arguments = build_daemon_arguments(grid_config, broker, "auto", "--db", url)

    def count_logged_minutes():
        return (query_rows("SELECT count(DISTINCT time) FROM measures", url) or [(0,)])[0][0]

    def wait_for_progress(minute_count=3):
        expected = count_logged_minutes() + minute_count
        wait_until(lambda: count_logged_minutes() >= expected)

    extra_arguments = "--scenario", "S1", "--hours", 12, "--record", "sent.csv", "--speed", 600
    with run_in_background(*build_street_arguments(grid_config, broker, *extra_arguments), log="street.log") as street:
        seen = set()
        for _ in range(kills):
            with run_in_background(*arguments):
                wait_for_progress(rng.randint(1, 12))
                time.sleep(rng.random())
                seen |= set(query_rows("SELECT id FROM plans", url))
        with run_in_background(*arguments) as daemon:
            wait_for_progress()
            for server in (broker, postgres):
                server.stop()
                time.sleep(1)
                server.start()
                wait_for_progress()
            for worker in psutil.Process(daemon.pid).children():
                with suppress(psutil.NoSuchProcess):
                    if "spawn_main" in " ".join(worker.cmdline()):
                        worker.kill()
                        wait_for_progress(2)
            wait_for_progress(15)
            truth = wait_for_summary(street, stop=True)
            wait_until(lambda: count_logged_minutes() >= truth["simulated_s"] // 60 - 8)
            time.sleep(1)
            wait_for_summary(daemon, stop=True)
    run_cli("readings", "--out", "kept.csv", "--db", url)
    sent, kept = (
        {tuple(row) for row in csv.reader(Path(name).read_text().splitlines())} for name in ("sent.csv", "kept.csv")
    )
    applied = {plan for (plan,) in query_rows("SELECT id FROM plans WHERE applied_at IS NOT NULL", url)}
    problems += [f"{len(sent - kept)} readings were lost"] * bool(sent - kept)
    problems += [f"plan {plan} left the log" for plan in seen - set(query_rows("SELECT id FROM plans", url))]
    for signal, taken in truth["plans_taken"].items():
        problems += [f"{signal} took {taken}, and the log has {applied}"] * (taken != sorted(set(taken) & applied))
    problems += find_signal_violations(grid_config.with_name("town.net.xml"), "states.xml")
    return {"kills": kills, "readings": len(sent) - 1, "plans_applied": len(applied), "problems": problems}
