"""The mirror's fit to the readings, and the twins' total delay."""

import numpy as np

from graphtsc.adapters.sumo.twin_simulation import TickResult
from graphtsc.networks.readings import TICK_S
from graphtsc.twin.estimation.estimator import DemandEstimator
from graphtsc.twin.estimation.fit_monitor import FitMonitor, compute_share_below
from graphtsc.twin.estimation.frames import Frame
from graphtsc.twin.estimation.twins import TwinTicks

HELD_OUT_INTERVAL_TICKS = 15


class TwinScores:
    def __init__(self, estimator: DemandEstimator) -> None:
        self._estimator, self._fit = estimator, FitMonitor(estimator)
        self._delays_s = dict.fromkeys(("mirror", "steered", "installed"), 0.0)
        self._tick_count = self._teleport_count = 0
        self._held_out_share: float | None = None

    def score_tick(self, frame: Frame, ticks: TwinTicks, mirror: TickResult) -> dict[str, float | None]:
        """Returns columns of the log's `measures` table."""
        self._fit.add_tick(frame, mirror.loops[:, 0], mirror.loops[:, 1])
        delays_s = {"mirror": mirror.delay_s, "steered": ticks.steered.delay_s, "installed": ticks.installed.delay_s}
        self._delays_s = {name: total_s + delays_s[name] for name, total_s in self._delays_s.items()}
        self._tick_count, self._teleport_count = self._tick_count + 1, self._teleport_count + mirror.teleports
        if self._estimator.tick_count % HELD_OUT_INTERVAL_TICKS == 0:
            self._held_out_share = compute_share_below(self._fit.compute_held_out_geh(), 5)
        return {
            "driving": mirror.running_vehicles,
            "geh_under_5": compute_share_below(self._fit.compute_recent_geh(), 5),
            "held_out_geh_under_5": self._held_out_share,
            "occupancy_error": self._fit.compute_occupancy_error(),
            "backlog": mirror.total_backlog,
            "teleports": mirror.teleports,
            **{f"{name}_delay_s": delay_s for name, delay_s in delays_s.items()},
        }

    def get_reporting_share(self) -> float:
        """Of the stations that have ever had counts, the share that has usable ones now."""
        estimator = self._estimator
        reporting_count = np.isfinite(estimator.compute_bounds(3)[0][estimator.stations.is_complete]).sum()
        return float(reporting_count / max(1, estimator.counted_station_count))

    def get_totals(self) -> dict[str, float]:
        hours = {f"{name}_delay_veh_h": round(delay_s / 3600, 2) for name, delay_s in self._delays_s.items()}
        return hours | {"simulated_s": self._tick_count * TICK_S, "teleports": self._teleport_count}

    def get_detector_faults(self) -> dict[str, object]:
        return {"faulty_detectors": self._estimator.faults, "contradictory_detectors": sorted(self._fit.contradictions)}

    def get_summary(self) -> dict[str, object]:
        shares = {f"geh_under_{limit}": self._fit.compute_geh_share(limit) for limit in (5, 3)}
        return self.get_totals() | shares | {"held_out_geh_under_5": self._held_out_share} | self.get_detector_faults()

    def get_status(self) -> dict[str, object]:
        estimator = self._estimator
        detectors = dict(zip(estimator.names, estimator.stations.detectors, strict=True))
        edges = {detectors[name].edge: f"{name}: {fault}" for name, fault in estimator.faults.items()}
        status = self.get_totals() | self.get_detector_faults()
        return status | {"counts": self._fit.get_detector_flows(), "faulty_edges": edges}
