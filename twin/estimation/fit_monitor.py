"""The fit of simulated to measured counts and occupancy."""

from collections import deque

import numpy as np

from graphtsc.networks.arrays import Floats
from graphtsc.twin.estimation.estimator import TICKS_PER_HOUR, DemandEstimator
from graphtsc.twin.estimation.frames import Frame
from graphtsc.twin.estimation.route_flows import compute_geh
from graphtsc.twin.estimation.stations import divide_or_nan

HOUR_TICKS = round(TICKS_PER_HOUR)
FOLD_COUNT = 5
GEH_STEPS = np.arange(0, 21)
CONTRADICTION_GEH = 10


class FitMonitor:
    """Compares the mirror's loops with the street's, on the last hour and on each whole hour of the run."""

    def __init__(self, estimator: DemandEstimator) -> None:
        self._estimator = estimator
        self._ticks: deque[Floats] = deque(maxlen=HOUR_TICKS)
        self._unscored_ticks = 0
        self.contradictions: set[tuple[str, str]] = set()
        """Pairs of detectors on the same lanes whose counts in some hour had a GEH over `CONTRADICTION_GEH`."""
        self._histogram: Floats = np.zeros(len(GEH_STEPS))

    def add_tick(self, frame: Frame, counts: Floats, occupancy_percent: Floats) -> None:
        """`counts` and `occupancy_percent` are the mirror's, for each detector."""
        estimator, measured = self._estimator, self._estimator.counts
        fill_ticks = estimator.interpolate_by_coverage(estimator.parameters.fill_ticks)
        if estimator.tick_count <= fill_ticks or not np.isfinite(measured).any():
            return
        both = np.array([measured, counts, frame.occupancy_percent, occupancy_percent])
        if self._ticks and self._ticks[-1].shape != both.shape:
            added = (0, 0), (0, both.shape[1] - self._ticks[-1].shape[1])
            self._ticks = deque((np.pad(tick, added, constant_values=np.nan) for tick in self._ticks), HOUR_TICKS)
        self._ticks.append(np.where(np.isfinite(measured + counts), both, np.nan))
        self._unscored_ticks += 1
        if self._unscored_ticks == HOUR_TICKS:
            self._histogram, self._unscored_ticks = self._compute_histogram(), 0
            self.contradictions.update(self._find_contradictions())

    def compute_recent_geh(self) -> Floats:
        """For each station. Less than an hour is not scaled up, since that would magnify its noise."""
        if not self._ticks:
            return np.zeros(0)
        stations = self._estimator.stations
        means = np.where(self._estimator.is_inconsistent, np.nan, self._compute_means()[:2])
        measured, simulated = map(stations.compute_slot_counts, means * len(self._ticks))
        totals = (stations.sum_by_station(np.nan_to_num(counts)) for counts in (simulated, measured))
        return compute_geh(*totals).compress((stations.count_by_station(measured) > 0) & stations.is_complete)

    def compute_geh_share(self, limit: int) -> float | None:
        """The share of stations and ticks of the whole run with a GEH under `limit`."""
        histogram = self._compute_histogram()
        return float(histogram[:limit].sum() / histogram.sum()) if histogram.any() else None

    def compute_occupancy_error(self) -> float | None:
        """The mean absolute difference, in percentage points."""
        errors = np.abs(np.diff(self._compute_means()[2:], axis=0)) if self._ticks else np.zeros(0)
        return float(errors[np.isfinite(errors)].mean()) if np.isfinite(errors).any() else None

    def compute_held_out_geh(self) -> Floats:
        """The GEH of each approach's flow, estimated without its own counts by cross-validation."""
        estimator, fitter, errors = self._estimator, self._estimator.fitter, []
        lower, upper = estimator.compute_bounds(100 * estimator.parameters.history_ticks)
        edges = estimator.stations.station_edge
        folds = np.random.default_rng(0).permutation(edges.max(initial=0) + 1)[edges] % FOLD_COUNT
        for held_out in (folds == fold for fold in range(FOLD_COUNT)):
            training = np.where(held_out, np.nan, lower)
            flows = fitter.fit_flows(fitter.scale_to_counts(estimator.prior, training), training, upper, 60)
            geh = compute_geh(TICKS_PER_HOUR * (fitter.incidence @ flows), TICKS_PER_HOUR * lower)
            errors.append(geh[held_out & estimator.stations.is_complete & (lower == upper)])
        return np.concatenate(errors)

    def get_detector_flows(self) -> list[tuple[str, float, float]]:
        """For each detector: the street's and the mirror's flow over the last hour."""
        flows_vph = (TICKS_PER_HOUR * self._compute_means()[:2]).round() if self._ticks else ((), ())
        return [row for row in zip(self._estimator.names, *flows_vph, strict=False) if np.isfinite(row[1])]

    def _find_contradictions(self) -> list[tuple[str, str]]:
        flows_vph, colocated = self._compute_means()[0] * TICKS_PER_HOUR, dict[object, list[int]]()
        for index, detector in enumerate(self._estimator.stations.detectors[: len(flows_vph)]):
            if np.isfinite(flows_vph[index]):
                colocated.setdefault((detector.edge, detector.lanes, detector.target), []).append(index)
        ends = [(min(indices, key=flows_vph.item), max(indices, key=flows_vph.item)) for indices in colocated.values()]
        names, limit = self._estimator.names, CONTRADICTION_GEH
        return [(names[low], names[high]) for low, high in ends if compute_geh(flows_vph[low], flows_vph[high]) > limit]

    def _compute_means(self) -> Floats:
        ticks = np.array(self._ticks)
        means = divide_or_nan(np.nansum(ticks, axis=0), np.isfinite(ticks).sum(axis=0).astype(float))
        return np.pad(means, ((0, 0), (0, len(self._estimator.names) - means.shape[1])), constant_values=np.nan)

    def _compute_histogram(self) -> Floats:
        steps = np.minimum(self.compute_recent_geh().astype(int), GEH_STEPS[-1])
        return np.asarray(self._histogram + np.bincount(steps, minlength=len(GEH_STEPS)) * self._unscored_ticks)


def compute_share_below(values: Floats, limit: float) -> float | None:
    return float((values < limit).mean()) if len(values) else None
