"""The time to each console view's first draw in Chromium, on a synthetic SQLite log of a large grid.

python -m benchmarks.console [--size 20] [--days 30] [--green-signals 40] [--db FILE]
"""

import argparse
import json
import os
import shutil
import statistics
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.sync_api import sync_playwright

from graphtsc.adapters.sql import schema
from graphtsc.adapters.sql.database import Database
from graphtsc.twin.scenarios.grids import build_grid_network
from tests.browser.support import serve_log
from tests.support import load_test_scenario
from tests.synthetic_log import START, write_synthetic_hour

REPEATED_TABLES = "plans", "plan_timings", "transitions", "alarms", "measures", "link_measures", "greens"
REPEAT_COUNT, TIMEOUT_MS = 3, 120_000
IS_IDLE = "() => shell.run && !shell.isRendering"
DRAW_VIEW = """async (changes) => {
    responseCache.clear();
    const start = performance.now();
    await navigate(changes);
    await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
    return performance.now() - start;
}"""
TIME_STEPS = """async () => {
    const timeCalls = async (step) => {
        const start = performance.now();
        for (let index = 1; index <= 20; index++) {
            await step(index);
            await new Promise(requestAnimationFrame);
        }
        return Math.round((performance.now() - start) / 20);
    };
    const until = Date.parse(shell.run.period.until);
    return {
        slider_step_ms: await timeCalls((index) => setTime(until - 60e3 * index)),
        pan_frame_ms: await timeCalls((index) =>
            $("map").dispatchEvent(new KeyboardEvent("keydown", { key: index % 2 ? "ArrowLeft" : "ArrowRight" }))),
    };
}"""


def repeat_first_hour(path, hour_count):
    """Copies each row into the following hours, in SQL. The first hour has one plan."""
    with Database(str(path)) as database, database.begin() as connection:
        for name in REPEATED_TABLES:
            columns = [column for column in schema.metadata.tables[name].c if column.name != "id"]
            connection.exec_driver_sql(f"CREATE TEMP TABLE first_{name} AS SELECT * FROM {name}")
            connection.exec_driver_sql(
                f"WITH RECURSIVE hours(hour) AS (SELECT 1 UNION ALL SELECT hour + 1 FROM hours WHERE hour + 1 < ?) "
                f"INSERT INTO {name} ({', '.join(f'[{column.name}]' for column in columns)}) "
                f"SELECT {', '.join(map(shift_column, columns))} FROM hours CROSS JOIN first_{name}",
                (hour_count,),
            )
        connection.execute(schema.runs.update().values(last_time=START + timedelta(hours=hour_count)))


def shift_column(column):
    if isinstance(column.type, schema.UtcDateTime):
        return f"datetime({column.name}, hour || ' hours') || '.000000'"
    return "plan_id + hour" if column.name == "plan_id" else f"[{column.name}]"


def time_views(page, url):
    """Each view's time runs from an empty response cache to the next paint.

    Only `page_load_ms` includes loading the scripts and the map's first draw.
    """
    page.goto(url)
    page.wait_for_function(IS_IDLE)
    results = {"page_load_ms": round(page.evaluate("performance.now()"))}
    signal = page.evaluate("Object.keys(shell.run.map.signals)[0]")
    for view in page.evaluate("shell.views.filter(isApplicable).map((view) => view.name)"):
        changes = {"view": view} | ({"signal": signal} if view in ("signal", "lookup") else {})
        times_ms = [page.evaluate(DRAW_VIEW, changes) for _ in range(REPEAT_COUNT)]
        results[view] = {"first_ms": round(times_ms[0]), "median_ms": round(statistics.median(times_ms))}
        assert not (error := page.evaluate("shell.renderError?.message")), f"{view}: {error}"
    page.evaluate(DRAW_VIEW, {"view": "map"})
    return results | page.evaluate(TIME_STEPS)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=20, help="signals on each side of the grid")
    parser.add_argument("--days", type=int, default=30)
    parser.add_argument("--green-signals", type=int, default=40, help="signals that log 4 rows of greens a minute")
    parser.add_argument("--db", type=Path, help="keep the log in this file, and reuse it if it exists")
    arguments = parser.parse_args()
    with TemporaryDirectory() as directory:
        path = arguments.db or Path(directory, "log.db")
        if not path.exists():
            scenario = load_test_scenario(
                build_grid_network(arguments.size, arguments.size, Path(directory)), directory
            )
            write_synthetic_hour(path, scenario, arguments.green_signals)
            repeat_first_hour(path, 24 * arguments.days)
        with serve_log(path) as url, sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            page = browser.new_page(viewport={"width": 1440, "height": 900})
            page.set_default_timeout(TIMEOUT_MS)
            conditions = {"log_mb": round(path.stat().st_size / 1e6), "load_average": round(os.getloadavg()[0], 1)}
            print(json.dumps(conditions | time_views(page, url), indent=2))


if __name__ == "__main__":
    main()
