"""One running SUMO simulation. libsumo allows one per process, so simulations run in workers."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from functools import cache
from pathlib import Path
from typing import Any

from graphtsc.adapters.sumo import xmlfile
from graphtsc.adapters.sumo.crossing_waits import CrossingWaitRecorder
from graphtsc.adapters.sumo.prior import get_types_path
from graphtsc.adapters.sumo.programs import SCHEDULE_TAGS
from graphtsc.adapters.sumo.scenario import Scenario
from graphtsc.adapters.sumo.signals import SignalDriver
from graphtsc.adapters.sumo.tools import build_missing_library_error, get_binary_path
from graphtsc.networks.demand import DEFAULT_TYPE, LENGTH_TO_SPACING_RATIO, MEASURED_TYPE_PREFIX, Departure
from graphtsc.networks.errors import InputError
from graphtsc.networks.policy import Requests
from graphtsc.networks.roads import Route
from graphtsc.networks.timeline import Timelines
from graphtsc.networks.trial import Snapshot

EMISSION_SAMPLE_RATE = 0.1
"""The share of vehicles whose CO2 is computed. All of them would cost 30% more time."""
OBSTACLE, OBSTACLE_SETBACK_M = "obstacle.", 4


@cache
def _import_libsumo() -> Any:
    """It is slow to import, and the processes that only import this module do not need it.

    If pyarrow is installed, as it is with the extra `measure`, libsumo prints a warning that would corrupt `--json`.
    """
    try:
        with redirect_stdout(None):
            import libsumo
    except ImportError as error:
        raise build_missing_library_error(str(error)) from None
    return libsumo


@contextmanager
def translate_sumo_errors(scenario: Scenario) -> Iterator[None]:
    """libsumo's exceptions cannot be pickled, so they could not leave a worker."""
    libsumo = _import_libsumo()
    try:
        yield
    except (libsumo.TraCIException, libsumo.FatalTraCIError) as error:
        raise InputError(f"{scenario.source}: SUMO cannot run it: {error}") from None


def get_temp_path(scenario: Scenario, name: str) -> Path:
    return scenario.work_directory / f"{os.getpid()}.{name}"


def _write_configuration(scenario: Scenario) -> Path:
    """The scenario's options as a file in its scratch directory, against which SUMO resolves their relative paths."""
    options = dict(option.removeprefix("--").partition("=")[::2] for option in scenario.options)
    options["device.ssm.file"] = "NUL"  # The default is a file for each vehicle, in the working directory.
    path = get_temp_path(scenario, "options.sumocfg")
    xmlfile.write_document(
        path, "configuration", [xmlfile.create_element(name, value=value) for name, value in options.items()]
    )
    return path


def _remove_schedules(scenario: Scenario) -> Path:
    """The scenario's additional file without their WAUTs, which `SignalDriver` runs in place of SUMO."""
    if not any(signal.program.schedule for signal in scenario.network.signals.values()):
        return scenario.additional_file
    kept = [element for element in xmlfile.read_elements(scenario.additional_file) if element.tag not in SCHEDULE_TAGS]
    xmlfile.write_document(path := get_temp_path(scenario, "fixtures.add.xml"), "additional", kept)
    return path


def _build_trip_options(trips: Path | str, routes: Path | str) -> list[object]:
    options: list[object] = ["--tripinfo-output", trips, "--vehroute-output", routes]
    options += [f"--tripinfo-output.write-{which}" for which in ("unfinished", "undeparted")]
    options += [f"--vehroute-output.{f}" for f in ("exit-times", "write-unfinished", "last-route", "intended-depart")]
    if str(trips) != "NUL":  # A snapshot does not contain emissions.
        options += ["--device.emissions.probability", EMISSION_SAMPLE_RATE, "--device.emissions.deterministic"]
    return options


class Simulation:
    def __init__(
        self,
        scenario: Scenario,
        seed: int,
        begin_s: int,
        *,
        use_route_files: bool = False,
        additional: Sequence[Path] = (),
        snapshot: Snapshot | None = None,
        trips: Path | str = "NUL",
        routes: Path | str = "NUL",
        record_trips: bool = True,
        gui: bool = False,
    ) -> None:
        """Recording trips adds a sixth to the time of a step. The `trips` and `routes` files need it, and so does a
        measured run that starts from a snapshot of this simulation, for its vehicles' departures.
        """
        self._scenario, self.now_s = scenario, begin_s
        self.sumo = _import_libsumo()
        self._routes: dict[Route, str] = {}
        self._arrived_delay_s = 0.0
        self.crossing_recorder: CrossingWaitRecorder | None = None
        self._prefix = f"twin{begin_s}.{seed}"
        self.added_count = self.arrived_count = self.teleports = self.vehicle_seconds = 0
        files = [_remove_schedules(scenario), *additional]
        command: list[object] = [get_binary_path("sumo-gui" if gui else "sumo"), "-c", _write_configuration(scenario)]
        command += ["-n", scenario.net_file, "--begin", begin_s, "--seed", seed]
        if use_route_files:
            command += ["-r", ",".join(map(str, scenario.route_files)), "--scale", scenario.scale]
        elif get_types_path(scenario).exists():
            files.append(get_types_path(scenario))
        command += ["-a", ",".join(map(str, files)), "--no-step-log", "--no-warnings", "--xml-validation", "never"]
        command += ["--keep-after-arrival", 2]  # So that the delay of arrived vehicles can be read.
        if record_trips:
            command += _build_trip_options(trips, routes)
        if gui:
            command += ["--start", "--quit-on-end", "--delay", 20]
        self.sumo.start([str(part) for part in command])
        self.signals = SignalDriver(self.sumo, scenario, snapshot)
        if snapshot:
            state = get_temp_path(scenario, "state.xml")
            state.write_bytes(snapshot.state)
            self.sumo.simulation.loadState(str(state))

    def set_timelines(self, timelines: Timelines) -> None:
        if timelines != self.signals.system.timelines:
            self.signals.apply_requests(Requests(timelines=timelines))

    def add_vehicles(self, departures: Sequence[Departure]) -> None:
        for name in {d.vehicle_type for d in departures if d.vehicle_type.startswith(MEASURED_TYPE_PREFIX)}:
            if name not in self.sumo.vehicletype.getIDList():
                spacing_m = float(name.removeprefix(MEASURED_TYPE_PREFIX))
                self.sumo.vehicletype.copy(DEFAULT_TYPE, name)
                self.sumo.vehicletype.setLength(name, LENGTH_TO_SPACING_RATIO * spacing_m)
                self.sumo.vehicletype.setMinGap(name, (1 - LENGTH_TO_SPACING_RATIO) * spacing_m)
        for departure in departures:
            if departure.route not in self._routes:
                self._routes[departure.route] = f"{self._prefix}.{len(self._routes)}"
                self.sumo.route.add(self._routes[departure.route], departure.route)
            self.added_count += 1
            name, route = f"{self._prefix}.{self.added_count}", self._routes[departure.route]
            time_s = str(departure.time_s)
            self.sumo.vehicle.add(name, route, departure.vehicle_type, time_s, departLane="best", departSpeed="max")

    def block_lanes(self, lanes: Sequence[tuple[str, int]]) -> None:
        """Keep a stopped vehicle just before the stop line of each of `lanes`, and remove any others."""
        required = {f"{OBSTACLE}{edge}_{lane}": (edge, lane) for edge, lane in lanes}
        present = {
            name for name in (*self.sumo.vehicle.getIDList(), *self.get_pending_ids()) if name.startswith(OBSTACLE)
        }
        for name in present - required.keys():
            self.sumo.vehicle.remove(name)
        for name, (edge, lane) in sorted(item for item in required.items() if item[0] not in present):
            position_m = max(0.1, self._scenario.network.edges[edge].length_m - OBSTACLE_SETBACK_M)
            self.sumo.route.add(route := f"{name}.{self.now_s}.{self._prefix}", [edge])
            self.sumo.vehicle.add(
                name, route, departLane=str(lane), departPos=str(max(0, position_m - 1)), departSpeed="0"
            )
            self.sumo.vehicle.setStop(name, edge, position_m, lane, 1e7)

    def run_until(self, end_s: int) -> None:
        for second in range(self.now_s, end_s):
            self.signals.update_signals(second)
            # With steps shorter than a second, arrivals must be collected after each.
            while self.sumo.simulation.getTime() < second + 1:
                self.sumo.simulationStep()
                arrived = self.sumo.simulation.getArrivedIDList()
                self._arrived_delay_s += self._sum_delay_s(arrived)
                self.arrived_count += len(arrived)
                self.teleports += self.sumo.simulation.getStartingTeleportNumber()
            self.signals.record_states(second)
            if self.crossing_recorder:
                self.crossing_recorder.record_second()
            if second % 30 == 0:
                self.vehicle_seconds += 30 * self.sumo.vehicle.getIDCount()
        self.now_s = max(self.now_s, end_s)

    def get_running_ids(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.sumo.vehicle.getIDList(), *self.sumo.vehicle.getTeleportingIDList())))

    def get_pending_ids(self) -> tuple[str, ...]:
        return tuple(self.sumo.simulation.getPendingVehicles())

    def get_total_delay_s(self) -> float:
        """Time loss plus departure delay, over all vehicles so far."""
        return self._arrived_delay_s + self._sum_delay_s(self.get_running_ids() + self.get_pending_ids())

    def take_snapshot(self) -> Snapshot:
        state = get_temp_path(self._scenario, "state.xml")
        self.sumo.simulation.saveState(str(state))
        system = self.signals.system
        return Snapshot(
            self.now_s, state.read_bytes(), system.timelines, system.active, system.save_stages(), system.save_rings()
        )

    def close(self) -> None:
        self.sumo.close()

    def _sum_delay_s(self, names: Sequence[str]) -> float:
        vehicles = self.sumo.vehicle
        names = [name for name in names if not name.startswith(OBSTACLE)]
        return float(sum(vehicles.getTimeLoss(name) + vehicles.getDepartDelay(name) for name in names))
