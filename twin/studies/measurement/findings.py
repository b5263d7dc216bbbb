"""Rows of comparisons, their findings after adjustment for multiple comparisons, and the verdict."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import get_args

import numpy as np
from scipy import stats

from graphtsc.networks.arrays import Floats
from graphtsc.twin.studies.measurement.results import NO_CHANGE, ComparisonRow, Finding, MeasureName
from graphtsc.twin.studies.measurement.statistics import estimate_change

SIGNIFICANCE = 0.05
VERDICT_SIGNIFICANCE = SIGNIFICANCE / 2
"""Bonferroni's correction for the two measures that decide the verdict."""
MIN_VOLUME_CHANGE, LARGE_VOLUME_CHANGE = 0.05, 0.1
MEASURES: tuple[MeasureName, ...] = get_args(MeasureName.__value__)
LABELS = {"arrivals_on_green": "arrivals on green", "split_failures": "split failures", "volume_vph": "volume"}
FINDINGS: dict[MeasureName, tuple[Finding, Finding]] = {
    "arrivals_on_green": ("worse", "better"),
    "split_failures": ("better", "worse"),
    "volume_vph": ("lower", "higher"),
}
"""Of a decrease, and of an increase."""

type BlockSums = Mapping[tuple[str, int, MeasureName], Floats]
"""By signal, phase and measure."""
type Rows = tuple[ComparisonRow, ...]


def build_tables(sums: BlockSums) -> tuple[Rows, Rows, Rows]:
    """The rows overall, by signal and by phase. In the last two, findings have a false discovery rate of 5%."""
    overall = sorted(_pool_rows(sums, 0, VERDICT_SIGNIFICANCE), key=lambda row: MEASURES.index(row.measure))
    return (
        tuple(_add_finding(row) if _get_p_value(row) < VERDICT_SIGNIFICANCE else row for row in overall),
        _add_adjusted_findings(_pool_rows(sums, 1, SIGNIFICANCE)),
        _add_adjusted_findings(_pool_rows(sums, 2, SIGNIFICANCE)),
    )


def _pool_rows(sums: BlockSums, key_length: int, significance: float) -> list[ComparisonRow]:
    """Pool the phases that share the first `key_length` of signal and phase."""
    groups: defaultdict[tuple[str | None, int | None, MeasureName], list[Floats]] = defaultdict(list)
    for (signal, phase, measure), values in sums.items():
        if values[1].sum(axis=1).all():
            groups[signal if key_length else None, phase if key_length > 1 else None, measure].append(values)
    rows = []
    for key, parts in groups.items():
        pooled, is_share = np.sum(parts, axis=0), key[2] != "volume_vph"
        pooled[1] /= 1 if is_share else len(parts)  # The phases' volumes add up, over the same hours.
        if estimate := estimate_change(pooled, is_share=is_share):
            low, high = estimate.get_interval(significance)
            ratios = estimate.before, estimate.after, estimate.change
            before_count, after_count = map(round, pooled[int(is_share)].sum(axis=1).tolist())
            rows.append(ComparisonRow(*key, *ratios, low, high, estimate.p_value, NO_CHANGE, before_count, after_count))
    return rows


def _get_p_value(row: ComparisonRow) -> float:
    return 1.0 if row.p_value is None else row.p_value


def _add_finding(row: ComparisonRow) -> ComparisonRow:
    return replace(row, finding=FINDINGS[row.measure][row.change > 0])


def _add_adjusted_findings(rows: Sequence[ComparisonRow]) -> Rows:
    adjusted = stats.false_discovery_control([_get_p_value(row) for row in rows])
    return tuple(_add_finding(row) if p < SIGNIFICANCE else row for row, p in zip(rows, adjusted, strict=True))


def decide_verdict(overall: Rows) -> tuple[Finding, str]:
    """The verdict and its reason. It is better or worse only if neither measure shows the opposite."""
    rows = [row for row in overall if row.measure != "volume_vph"]
    if not rows:
        return NO_CHANGE, "no advance or presence detector has data in both periods"
    if all(row.p_value is None for row in rows):
        return NO_CHANGE, "an interval needs at least 30 minutes of like times with data in both periods"
    changed = [row for row in rows if row.finding != NO_CHANGE]
    if not changed:
        return NO_CHANGE, f"{' and '.join(LABELS[row.measure] for row in rows)} differ by no more than chance explains"
    reason = " and ".join(
        f"{LABELS[row.measure]} {'rose' if row.change > 0 else 'fell'} from {row.before:.1%} to {row.after:.1%}"
        for row in changed
    )
    if len({row.finding for row in changed}) > 1:
        return NO_CHANGE, f"the measures disagree: {reason}"
    return changed[0].finding, reason


def list_volume_warnings(overall: Rows, signals: Rows) -> list[str]:
    def has_changed(row: ComparisonRow, share: float) -> bool:
        return row.measure == "volume_vph" and abs(row.change) > share * row.before

    warnings = [
        f"Volume went from {row.before:,.0f} to {row.after:,.0f} veh/h, so demand may explain a change or hide one."
        for row in overall
        if has_changed(row, LARGE_VOLUME_CHANGE if row.finding == NO_CHANGE else MIN_VOLUME_CHANGE)
    ]
    if count := sum(has_changed(row, LARGE_VOLUME_CHANGE) and row.finding != NO_CHANGE for row in signals):
        warnings.append(f"Volume changed by more than {LARGE_VOLUME_CHANGE:.0%} at {count} of the signals.")
    if all(row.measure != "volume_vph" for row in overall):
        warnings.append("No advance or count detector has data in both periods, so a change of demand would go unseen.")
    return warnings
