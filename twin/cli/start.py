"""The daemon's command."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from graphtsc.networks.errors import InputError
from graphtsc.twin.cli import options as o

Speed = Annotated[float | None, Option(min=0.01, help="The speed, as a multiple of real time.")]
LockStep = Annotated[bool, Option("--lock-step", help="Synchronise `street` and `start`. Give it to both.")]
Mode = Literal["shadow", "approve", "auto"]


def start(
    replay: Annotated[Path | None, Option(help="A recording to replay. s5.csv is the bundled demo.")] = None,
    network: o.Network = None,
    additional: o.Additional = None,
    broker: o.Broker = None,
    mode: Annotated[Mode | None, Option(help="How plans are deployed.  [default: shadow, which sends none]")] = None,
    speed: Speed = None,
    street_plans: Annotated[Path | None, Option(help="A log of the plans that ran during the recording.")] = None,
    mapping: o.Mapping = None,
    interval: o.Interval = None,
    timezone: o.Timezone = None,
    lock: o.Lock = None,
    actuate: o.Actuate = None,
    adaptive: o.Adaptive = None,
    model: o.Model = None,
    site: o.Site = None,
    db: o.Db = None,
    console: Annotated[bool, Option("--console", help="Serve the console, /health and /metrics.")] = False,
    listen: o.Listen = None,
    gui: Annotated[bool, Option("--gui", help="Show the twin in sumo-gui.")] = False,
    lock_step: LockStep = False,
    cluster: o.Cluster = None,
    seed: o.Seed = None,
    json: o.Json = False,
) -> None:
    """Run the twin on a recording or on a live broker."""
    settings = o.resolve_settings(locals())
    if not replay and not settings.broker:
        raise InputError("give a recording with --replay (s5.csv is the demo), or a live feed with --broker")
    if replay and (mode not in (None, "shadow") or lock_step):
        raise InputError("a replay never commands a controller: --mode and --lock-step are for a live feed")
    if (speed or street_plans) and not replay:
        raise InputError("--speed and --street-plans are for a replay")
    o.interrupt_on_sigterm()
    from graphtsc.twin import api
    from graphtsc.twin.cli.display import open_display
    from graphtsc.twin.cli.summaries import format_run
    from graphtsc.twin.scenarios.builtin_networks import DEMO_RECORDING, get_demo_path

    with open_display(settings.log_format) as display:
        if replay and not replay.exists():
            if replay != Path(DEMO_RECORDING) or settings.network not in (None, "demo"):
                raise InputError(f"{replay}: no such file")
            api.logger.info(f"no {replay} here, so this is the bundled demo: a simulated 5×5 grid whose demand shifts")
            replay = get_demo_path(DEMO_RECORDING)
            settings = settings.model_copy(update={"network": "demo", "mapping": None})
        options = api.DaemonOptions(gui, console, o.stop_on_signals, display.show_daemon_progress)
        with api.load_network(settings=settings) as loaded:
            if replay:
                result = api.replay_readings(loaded, replay, options, speed=speed)
            else:
                result = api.follow_broker(loaded, options, lock_step=lock_step)
    o.print_result(result.summary, format_run(result), json)
