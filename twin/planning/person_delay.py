"""A SUMO run's delay as the objective weights it: by occupancy, and with pedestrians."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from graphtsc.networks.arrays import Floats
from graphtsc.networks.modes import Occupancies
from graphtsc.networks.objective import DELAY, ObjectiveWeights
from graphtsc.networks.trial import TrialResult


def compute_person_totals(result: TrialResult, occupancies: Occupancies) -> Floats:
    """`result.totals`, with the delay of transit passengers and of pedestrians added."""
    totals = result.totals.astype(float)
    for vehicle_class, total in result.trips.by_class.items():
        totals[DELAY] += (occupancies.get_vehicle_weight(vehicle_class) - 1) * total.delay_s
    if (pedestrian_delay_s := result.pedestrian_delay_s) is None:
        arrival_count = occupancies.crossing_flow_pph * result.duration_s / 3600
        pedestrian_delay_s = arrival_count * sum(result.crossing_waits_s.values())
    totals[DELAY] += occupancies.pedestrian * pedestrian_delay_s
    return totals


def compute_reference_costs(reference: TrialResult, weights: ObjectiveWeights) -> Floats:
    """The unit costs under which `reference` costs 1."""
    return weights.compute_unit_costs(compute_person_totals(reference, weights.occupancies))


def count_effective_vehicles(result: TrialResult, occupancies: Occupancies) -> int:
    """Kish's effective sample size of the weighted delay: a few buses with a large share of it add noise."""
    counts, delays_s = defaultdict[float, float](float), defaultdict[float, float](float)
    for vehicle_class, total in result.trips.by_class.items():
        weight = occupancies.get_vehicle_weight(vehicle_class)
        counts[weight] += total.trip_count
        delays_s[weight] += weight * total.delay_s
    if len(counts) < 2 or not any(delays_s.values()):
        return result.vehicles
    return round(sum(delays_s.values()) ** 2 / sum(delays_s[weight] ** 2 / counts[weight] for weight in counts))


def compare_crossings(pairs: Sequence[tuple[TrialResult, TrialResult]]) -> list[tuple[str, float, float]]:
    """Each crossing's signal, and its mean wait in the first and the second runs. The largest increase is first."""
    before, after = ([run.crossing_waits_s for run in runs] for runs in zip(*pairs, strict=True))
    rows = [(key[0], fmean(waits[key] for waits in before), fmean(waits[key] for waits in after)) for key in before[0]]
    return sorted(rows, key=lambda row: row[1] - row[2])
