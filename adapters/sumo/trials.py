"""Runs a trial in SUMO."""

import time
from dataclasses import replace

import numpy as np

from graphtsc.adapters.sumo import xmlfile
from graphtsc.adapters.sumo.details import DetailOutputs
from graphtsc.adapters.sumo.loops import InductionLoops
from graphtsc.adapters.sumo.measurement import RunMeasurement
from graphtsc.adapters.sumo.programs import write_plan
from graphtsc.adapters.sumo.scenario import Scenario
from graphtsc.adapters.sumo.simulation import Simulation, get_temp_path, translate_sumo_errors
from graphtsc.networks.readings import TICK_S, create_stop_line_detectors
from graphtsc.networks.timeline import create_steady_timelines
from graphtsc.networks.trial import Trial, TrialResult


class TrialRunner:
    def __init__(self, scenario: Scenario) -> None:
        self._scenario = scenario

    def run_trial(self, trial: Trial) -> TrialResult:
        scenario, started_s = _drop_replaced_schedules(self._scenario, trial), time.perf_counter()
        trips, routes = get_temp_path(scenario, "trips.xml"), get_temp_path(scenario, "routes.xml")
        needs_loops = trial.policy and trial.policy.needs_loops
        loops = InductionLoops(list(create_stop_line_detectors(scenario.network).values()) if needs_loops else [])
        additional = [get_temp_path(scenario, "loops.xml")]
        paths = get_temp_path(scenario, "states.xml"), get_temp_path(scenario, "junctions.xml")
        outputs = (
            DetailOutputs(scenario.network, *paths, trial.begin_s + trial.warm_up_s) if trial.record_details else None
        )
        xmlfile.write_document(
            additional[0], "additional", loops.elements + (outputs.build_elements() if outputs else [])
        )
        if trial.programs:
            additional.insert(0, get_temp_path(scenario, "programs.xml"))
            additional[0].write_bytes(trial.programs.content)
        if trial.plan:
            additional.append(get_temp_path(scenario, "plan.xml"))
            write_plan(additional[-1], self._scenario.network, trial.plan, trial.begin_s, detector_output=False)
        with translate_sumo_errors(scenario):
            simulation = Simulation(
                scenario,
                trial.seed,
                trial.begin_s,
                use_route_files=trial.demand is None,
                additional=additional,
                snapshot=trial.snapshot,
                trips=trips,
                routes=routes,
            )
            try:
                signals, plan = scenario.network.signals, trial.plan or {}
                sequenced = {
                    n: timing for n, timing in plan.items() if timing.adaptation or signals[n].program.schedule
                }
                if timelines := trial.timelines or create_steady_timelines(sequenced):
                    simulation.set_timelines(timelines)
                if trial.demand:
                    simulation.block_lanes(trial.demand.blocked_lanes)
                    rng = np.random.default_rng(trial.seed)
                    simulation.add_vehicles(trial.demand.sample_departures(trial.begin_s, trial.end_s, rng))
                _advance_simulation(simulation, trial, loops, trial.begin_s + trial.warm_up_s)
                measurement = RunMeasurement(simulation, scenario.network, trips, routes)
                _advance_simulation(simulation, trial, loops, trial.end_s)
            except BaseException:
                simulation.close()
                raise
            result = measurement.finish_run(outputs)
        record = trial.policy and trial.policy.get_record()
        return replace(result, wall_s=time.perf_counter() - started_s, record=record)


def _drop_replaced_schedules(scenario: Scenario, trial: Trial) -> Scenario:
    """Otherwise a signal's sequencer would switch from the exported program back to a scheduled one."""
    network, plan, listed = scenario.network, trial.plan or {}, trial.programs.signals if trial.programs else ()
    replaced = {
        name: replace(signal, program=replace(signal.program, schedule=None))
        for name, signal in network.signals.items()
        if signal.program.schedule and (name in listed or plan.get(name, signal.installed) != signal.installed)
    }
    return (
        replace(scenario, network=replace(network, signals={**network.signals, **replaced})) if replaced else scenario
    )


def _advance_simulation(simulation: Simulation, trial: Trial, loops: InductionLoops, until_s: int) -> None:
    signals = simulation.signals
    while simulation.now_s < until_s and simulation.teleports <= trial.max_teleports:
        if trial.policy:
            detections = signals.detectors.get_detections(simulation.now_s, loops.read_interval(simulation))
            signals.apply_requests(trial.policy.compute_requests(detections, signals.system.active))
        simulation.run_until(min(until_s, simulation.now_s + (trial.policy.period_s if trial.policy else TICK_S)))
