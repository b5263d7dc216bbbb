"""From an OpenStreetMap file and a count sheet to a checked plan, a level-of-service table and a timing sheet."""

import argparse
from pathlib import Path

from graphtsc.twin import evaluate_plan, export_result, import_osm, load_network, optimize_plan


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("map", type=Path)
    parser.add_argument("counts", type=Path, help="turning-movement counts by street name: .xlsx or .csv")
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--runs", type=int, help="the budget of SUMO runs")
    arguments = parser.parse_args()

    config = import_osm(arguments.map, arguments.output_directory, vph=1000)
    # The net file alone, so that the demand comes from the counts, and not from the import's simulated trips.
    with load_network(config.with_suffix(".net.xml")) as site:
        result = optimize_plan(site, arguments.counts, runs=arguments.runs)
        export_result(site, result, arguments.output_directory / "timing-sheet.html")
        evaluation = evaluate_plan(site, result.plan, arguments.counts, seeds=2)
    print(result.summary["reason"])
    for row in evaluation.signals:
        print(f"{row.intersection}: {row.delay_s:.0f} s, level of service {row.level_of_service}")


if __name__ == "__main__":  # Required, because worker processes import this file.
    main()
