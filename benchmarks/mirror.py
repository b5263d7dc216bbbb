"""The daemon's estimation loop on a recording, without planning."""

from dataclasses import replace

import numpy as np

from graphtsc.twin.estimation.estimator import DemandEstimator
from graphtsc.twin.estimation.frames import FrameAssembler
from graphtsc.twin.estimation.workload import follow_frames, read_frames
from graphtsc.twin.settings import Settings
from graphtsc.twin.site import open_site


def run_mirror(net_path, readings, seed=0, withheld=()):
    """Yields the estimator and each tick. The `withheld` detectors have loops in the mirror, but report no data."""
    with open_site(Settings(network=str(net_path), seed=seed)) as site:
        recording = site.open_recording(readings)
        estimator = DemandEstimator(site.network, {}, None, np.random.default_rng([seed, 0]))
        assembler = FrameAssembler(site.has_detector, site.settings.lateness_s, recording.rejections)

        def withhold_readings(frame):
            mask = np.array([np.nan if name in withheld else 1 for name in assembler.names])[: len(frame.counts)]
            fields = "counts", "occupancy_percent", "speed_kmh"
            return replace(frame, **{field: getattr(frame, field) * mask for field in fields})

        frames = map(withhold_readings, read_frames(recording, assembler))
        for tick in follow_frames(site, recording, frames, assembler.names, estimator):
            yield estimator, tick
