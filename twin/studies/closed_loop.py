"""The daemon in `auto` mode against the simulated street, in lock step and without a broker."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from statistics import median

from graphtsc.adapters.mqtt.protocol import Command, Report
from graphtsc.adapters.sql import history, schema
from graphtsc.adapters.sql.database import Database
from graphtsc.adapters.sumo.scenario import Scenario, load_scenario
from graphtsc.networks.readings import TICK_S, Reading
from graphtsc.networks.trial import Trial, TrialResult
from graphtsc.twin.field.link import FieldLink
from graphtsc.twin.field.service import stream_readings
from graphtsc.twin.field.simulator import FieldSimulator
from graphtsc.twin.planning.parameters import REPLANNING
from graphtsc.twin.runtime.assembly import RunOptions, open_daemon
from graphtsc.twin.runtime.daemon import Daemon
from graphtsc.twin.site import Site

MIDNIGHT = datetime(2000, 1, 1, tzinfo=UTC)


class _InProcessLink(FieldLink):
    def __init__(self, simulator: FieldSimulator, daemon: Daemon, commands: list[Command]) -> None:
        """The daemon publishes by appending to `commands`."""
        super().__init__(simulator)
        self._daemon, self._commands = daemon, commands
        self._outbox: list[Reading | Report] = []

    def wait_for_daemon(self) -> None:
        messages, self._outbox = self._outbox, []
        self._daemon.process_inputs(self._bank.now, messages)

    def _receive_commands(self, timeout_s: float) -> Iterator[Command]:
        while self._commands:
            yield self._commands.pop(0)

    def _send_messages(self, readings: list[Reading], reports: list[Report]) -> None:
        self._outbox += [*readings, *reports]


def run_closed_loop(
    site: Site, prior: Scenario | None, trial: Trial, change_s: int | None
) -> tuple[TrialResult, dict[str, float | None]]:
    """The daemon gets the network alone, or the demand of `prior`, but never the demand that the street runs.

    `change_s` is the time of an abrupt change in that demand, from which the detection time is measured.
    """
    scenario, settings, commands = site.scenario, site.settings, list[Command]()
    (directory := scenario.work_directory / "daemon").mkdir(exist_ok=True)
    (log := directory / "log.db").unlink(missing_ok=True)
    prior = prior or load_scenario(
        scenario.net_file, [scenario.additional_file], settings.rules, directory, scenario.create_policy
    )
    options = RunOptions("auto", "bench", is_repeatable=True, publish=commands.append)
    start = MIDNIGHT + timedelta(seconds=scenario.begin_s)
    with Database(str(log), create=True) as database:
        with open_daemon(replace(site, scenario=prior), database, options) as daemon:
            simulator = FieldSimulator(
                scenario,
                trial.seed,
                start,
                method=settings.transition,
                record_trips=True,
                has_detection=settings.adaptive,
            )
            link = _InProcessLink(simulator, daemon, commands)
            link.wait_for_daemon()
            for _ in stream_readings(simulator, link, lambda: simulator.now_s + TICK_S >= trial.end_s):
                pass
            # The last tick may be partial, and no plan can follow from its readings.
            simulator.run_until(trial.end_s, link.process_commands)
            assert simulator.measurement
            result = simulator.measurement.finish_run()
        tables = schema.plans, schema.alarms, schema.transitions
        plans, alarms, transitions = (history.list_rows(database, t, history.RowFilter(limit=0)) for t in tables)
    detections_s = [(alarm["time"] - MIDNIGHT).total_seconds() - change_s for alarm in alarms] if change_s else []
    transitions_s = [(row["in_step_at"] - row["time"]).total_seconds() for row in transitions]
    return result, {
        "plans_applied": daemon.journal.counts["plans_applied"],
        "optimisation_s": median(plan["solve_s"] for plan in plans) if plans else None,
        "detection_s": min((elapsed_s for elapsed_s in detections_s if elapsed_s > 0), default=None),
        "planning_s": median(plan["response_s"] for plan in plans) if plans else None,
        "deployment_s": REPLANNING.latency_s + median(transitions_s) if transitions else None,
    }
