"""How often `measure` finds a real improvement, or a change between two seeds of one plan, and its memory."""

import re
from collections import Counter
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import combinations, product

from benchmarks.common import measure_command, run_cached
from graphtsc.twin import api
from graphtsc.twin.api.measurement import measure_change
from graphtsc.twin.field.service import FieldOptions
from graphtsc.twin.settings import Settings
from tests.arterial import write_arterial
from tests.support import SHARED_DATA

GOOD_SEEDS, BAD_SEEDS, OVERSATURATED_SEEDS = range(201, 211), range(211, 215), range(201, 209)
OVERSATURATED_SCALE = 1.6


def get_start(seed):
    """Each seed runs from 07:00 on a Monday of its own."""
    return datetime(2027, 1, 4, 7, tzinfo=UTC) + timedelta(weeks=seed - 200)


def record_logs(directory, demand_scale, plan, seeds):
    config = write_arterial(directory, demand_scale)
    for seed in seeds:
        if not (events := directory / f"{seed}.csv").exists():
            paths = {"events_path": events, "detectors_path": directory / "detectors.csv"}
            options = FieldOptions(start=get_start(seed), plan_path=directory / f"{plan}.add.xml", **paths)
            with api.load_network(config, Settings(seed=seed)) as site:
                api.simulate_street(site, options)


def compare_seeds(directory, pairs):
    verdicts, changes, finding_count = Counter(), [], 0
    for seeds in pairs:
        periods = [(get_start(seed), get_start(seed) + timedelta(hours=1)) for seed in seeds]
        result = measure_change([directory / f"{seed}.csv" for seed in seeds], directory / "detectors.csv", *periods)
        verdicts[result.verdict] += 1
        changes.append(round(result.overall[0].change, 3))
        finding_count += any(row.finding != "no detectable change" for row in result.phases)
    return {"verdicts": verdicts, "green_change": [min(changes), max(changes)], "with_phase_finding": finding_count}


def measure_rates(directory):
    record_logs(directory, 1, "good", GOOD_SEEDS)
    record_logs(directory, 1, "bad", BAD_SEEDS)
    improved = compare_seeds(directory, product(BAD_SEEDS, GOOD_SEEDS[:4]))
    return {"improved": improved, "unchanged": compare_seeds(directory, combinations(GOOD_SEEDS, 2))}


def measure_oversaturated_rates(directory):
    record_logs(directory, OVERSATURATED_SCALE, "good", OVERSATURATED_SEEDS)
    return {"unchanged": compare_seeds(directory, combinations(OVERSATURATED_SEEDS, 2))}


def measure_memory(directory, day_count):
    """The shared half hour of one real controller, repeated for `day_count` days in each period."""
    source = SHARED_DATA / "readings" / "hires"
    header, rows = (source / "sample_raw_data_first30min.csv").read_text().split("\n", 1)
    with (directory / "events.csv").open("w") as file:
        file.write(f"{header}\n")
        for day, hour in product([*range(1, 1 + day_count), *range(15, 15 + day_count)], range(24)):
            first_half = rows.replace("2024-04-15 12:", f"2024-04-{day:02} {hour:02}:")
            file.write(first_half + re.sub(r"(?<= \d\d:)\d", lambda tens: str(int(tens[0]) + 3), first_half))
    periods = "--before", f"2024-04-01/2024-04-{day_count:02}", "--after", f"2024-04-15/2024-04-{14 + day_count}"
    inputs = "--events", "events.csv", "--detectors", source / "sample_config.csv"
    result, wall_s, peak_mb = measure_command("measure", *inputs, *periods, cwd=directory)
    (directory / "events.csv").unlink()
    event_count = 96 * day_count * rows.count("\n")
    return {"events": event_count, "verdict": result["verdict"], "wall_s": wall_s, "peak_mb": peak_mb}


if __name__ == "__main__":
    run_cached("measurement", measure_rates)
    run_cached("measurement-oversaturated", measure_oversaturated_rates)
    for count in (1, 7):
        run_cached(f"measurement-memory-{count}", partial(measure_memory, day_count=count))
