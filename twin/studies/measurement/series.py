"""One signal's binned counts as ratios by phase, without the times at which a detector had failed."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from graphtsc.adapters.event_logs.detectors import PhaseDetector
from graphtsc.adapters.event_logs.layout import DetectorFunction
from graphtsc.adapters.event_logs.measures import BinnedMeasures
from graphtsc.adapters.event_logs.store import Integers
from graphtsc.adapters.event_logs.times import BIN_MS
from graphtsc.networks.arrays import Bools, Floats
from graphtsc.twin.studies.measurement.results import MeasureName

BIN_H = BIN_MS / 3_600_000
MIN_SILENT_BINS, MIN_EXPECTED_ACTUATIONS = 3, 30

type Series = dict[tuple[int, MeasureName], Floats]
"""By phase and measure, an array that is indexed by numerator or denominator, and then by bin. NaN is missing."""


def find_detector_failures(actuations: Floats) -> Bools:
    """`actuations` is indexed by period and pair. A detector has failed while it is silent only in one period."""
    is_failed = np.zeros(actuations.shape, bool)
    for side in (0, 1):
        compared = np.flatnonzero(np.isfinite(actuations).all(axis=0))
        labels, _ = ndimage.label(actuations[side, compared] == 0)
        lengths, expected = np.bincount(labels), np.bincount(labels, actuations[1 - side, compared])
        is_failure = (lengths >= MIN_SILENT_BINS) & (expected >= MIN_EXPECTED_ACTUATIONS)
        is_failed[side, compared] = is_failure[labels] & (labels > 0)
    return is_failed


def build_series(measures: BinnedMeasures, detectors: Sequence[PhaseDetector]) -> Series:
    """A measure is missing wherever one of its detectors is, and is omitted if they are all silent throughout."""
    series: Series = {}
    for phase in sorted({detector.phase for detector in detectors}):
        totals = {}
        for function in DetectorFunction:
            indexes = [i for i, d in enumerate(detectors) if d.phase == phase and d.function is function]
            if np.nansum(total := np.sum([measures.actuations[index] for index in indexes], axis=0)):
                totals[function] = total
        if (arrivals := totals.get(DetectorFunction.ADVANCE)) is not None:
            series[phase, "arrivals_on_green"] = np.array([measures.green_arrivals[phase], arrivals])
        if (calls := totals.get(DetectorFunction.PRESENCE)) is not None:
            failures = np.where(np.isnan(calls), np.nan, measures.split_failures[phase])
            series[phase, "split_failures"] = np.array([failures, measures.cycles[phase]])
        if (vehicles := totals.get(DetectorFunction.ADVANCE, totals.get(DetectorFunction.COUNT))) is not None:
            series[phase, "volume_vph"] = np.array([vehicles, np.full(len(vehicles), BIN_H)])
    return series


def sum_paired_blocks(values: Floats, indexes: Integers, blocks: Integers) -> Floats:
    """The sums that `estimate_change` takes, over the pairs of bins in `indexes` that have data in both periods."""
    paired = values[:, indexes]
    paired[:, :, np.isnan(paired).any(axis=(0, 1))] = 0
    return np.array([[np.bincount(blocks, row) for row in part] for part in paired])


def sum_periods(values: Floats, indexes: Sequence[Integers]) -> Floats:
    """Each period's `indexes` as one block, for periods that cannot be paired."""
    values = np.where(np.isnan(values).any(axis=0), 0, values)
    return np.stack([values[:, period].sum(axis=1, keepdims=True) for period in indexes], axis=1)
