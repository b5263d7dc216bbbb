"""Detection of counts that a detector's lanes cannot carry, which usually are hourly rates."""

from graphtsc.adapters.readers.recording import Recording
from graphtsc.networks.errors import InputError
from graphtsc.networks.readings import locate_detector
from graphtsc.twin.estimation.health import MAX_COUNT_PER_LANE
from graphtsc.twin.site import Site


def check_flow_limits(recording: Recording, site: Site | None) -> list[str]:
    """A warning for each detector whose mean flow is impossible. Without `site`, a detector is taken as one lane.

    They follow the recording's own warnings.
    A few such detectors are faulty, and the estimation excludes them. More than a quarter raise `InputError`.
    """
    warnings, detector_count = [], 0
    for name, flow_vph in recording.get_mean_flows_vph().items():
        detector = site and locate_detector(site.network, site.scenario.detectors, name)
        if site and not detector:
            continue
        detector_count, lane_count = detector_count + 1, len(detector.lanes) if detector else 1
        if flow_vph > 60 * MAX_COUNT_PER_LANE * lane_count:
            lanes = "one lane's count" if lane_count == 1 else f"the count of {lane_count} lanes"
            warnings.append(
                f"{name!r} averages {flow_vph:,.0f} veh/h, which cannot be {lanes}. "
                'If the values are hourly rates, set count_unit = "veh/h" in a mapping'
            )
    if site and len(warnings) >= min(2, detector_count) and 4 * len(warnings) > detector_count:
        raise InputError(f"{recording.path}: {warnings[0]}")
    return [*recording.warnings, *warnings]
