"""Starting the daemon's processes, and stopping them with the log complete."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from datetime import datetime, timedelta, tzinfo
from functools import partial
from threading import Event

import numpy as np

from graphtsc.adapters.mqtt.protocol import Command
from graphtsc.adapters.sql.database import Database
from graphtsc.adapters.sumo.twin_simulation import TwinSimulation
from graphtsc.adapters.workers import WorkerPool
from graphtsc.networks.plan import Plan
from graphtsc.networks.readings import Rejections
from graphtsc.twin.estimation.estimator import DemandEstimator
from graphtsc.twin.estimation.forecaster import DemandForecaster
from graphtsc.twin.estimation.frames import FrameAssembler
from graphtsc.twin.estimation.synchronizer import TwinSynchronizer
from graphtsc.twin.estimation.twins import TwinPair
from graphtsc.twin.planning.plan_optimizer import PlanOptimizer, load_initial_model
from graphtsc.twin.planning.trial_executor import open_trial_executor
from graphtsc.twin.runtime.daemon import Daemon
from graphtsc.twin.runtime.frames import FrameProcessor
from graphtsc.twin.runtime.greens import GreenRecorder
from graphtsc.twin.runtime.jobs import JobScheduler
from graphtsc.twin.runtime.journal import Journal
from graphtsc.twin.runtime.link import ControllerLink
from graphtsc.twin.runtime.optimization import OptimizationJobs
from graphtsc.twin.runtime.timings import TimingUpdater
from graphtsc.twin.settings import Settings
from graphtsc.twin.site import Site
from graphtsc.twin.supervisor.core import Supervisor
from graphtsc.twin.supervisor.parameters import SupervisorParameters
from graphtsc.twin.supervisor.states import Mode, RecoveredState

TICK_TIMEOUT_S = 600


@dataclass(frozen=True)
class RunOptions:
    mode: str
    """As the log names it: "replay", or a live `Mode`."""
    source: str
    is_repeatable: bool
    gui: bool = False
    stop: Event = field(default_factory=Event)
    zone: tzinfo | None = None
    street_plans: Sequence[tuple[datetime, Plan]] = ()
    rejections: Rejections = field(default_factory=Rejections)
    publish: Callable[[Command], None] | None = None
    """Required in the modes that command controllers."""
    recovered: RecoveredState = field(default_factory=RecoveredState)
    stored_model: bytes | None = None
    stored_profile: bytes | None = None


@contextmanager
def open_daemon(site: Site, database: Database, options: RunOptions) -> Iterator[Daemon]:
    settings, network, started_s = site.settings, site.network, time.perf_counter()
    mode = Mode.SHADOW if options.mode == "replay" else Mode(options.mode)
    parameters, prior, on_street = load_initial_model(site, options.stored_model), site.prior, mode is not Mode.SHADOW
    with ExitStack() as stack:
        optimizer = stack.enter_context(WorkerPool(1, partial(PlanOptimizer, network, settings)))
        followers = [
            stack.enter_context(
                WorkerPool(1, partial(TwinSimulation, site.scenario, gui=gui), timeout_s=TICK_TIMEOUT_S)
            )
            for gui in (options.gui, False)
        ]
        simulator = stack.enter_context(open_trial_executor(site))
        scheduler = stack.enter_context(JobScheduler(is_repeatable=options.is_repeatable))
        estimator = DemandEstimator(network, site.scenario.detectors, prior, np.random.default_rng([settings.seed, 0]))
        optimizer.submit(PlanOptimizer.warm_up, estimator.candidates)
        journal = Journal(database, site, options.mode, options.source)
        twins = TwinPair(network, followers, settings.transition, settings.seed, in_field=on_street, gui=options.gui)
        timings = TimingUpdater(twins, journal, settings.transition, options.street_plans, on_street=on_street)
        greens, forecaster = (
            GreenRecorder(network, journal),
            DemandForecaster(network, estimator, options.stored_profile),
        )
        synchronizer = TwinSynchronizer(estimator, twins)
        daemon = Daemon(
            Supervisor(network, _make_parameters(settings, mode), options.recovered),
            FrameAssembler(site.has_detector, settings.lateness_s, options.rejections),
            options.rejections,
            FrameProcessor(synchronizer, forecaster, timings, greens, journal, settings.false_alarm_hours),
            OptimizationJobs(site, optimizer, simulator, scheduler, journal, parameters),
            journal,
            ControllerLink(site, database, options.publish) if on_street and options.publish else None,
            options.zone,
            options.stop,
        )
        try:
            yield daemon
        finally:
            daemon.end_run(time.perf_counter() - started_s)


def _make_parameters(settings: Settings, mode: Mode) -> SupervisorParameters:
    return SupervisorParameters(
        mode,
        settings.trigger,
        settings.transition,
        plan_interval=timedelta(minutes=settings.hold_minutes),
        retraining_interval=timedelta(minutes=settings.retrain_minutes),
        proposal_lifetime=timedelta(minutes=settings.proposal_minutes),
        command_lifetime=timedelta(minutes=settings.expiry_minutes),
        lateness_s=settings.lateness_s,
        early_gain=settings.early_gain,
        is_adaptive=settings.adaptive,
    )
