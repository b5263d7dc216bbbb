"""The `gateway` command."""

from pathlib import Path
from typing import Annotated

from typer import Option

from graphtsc.twin.cli import options as o


def gateway(
    controllers: Annotated[Path, Option(help="A TOML file with each controller's address, secrets and detectors.")],
    network: o.Network = None,
    additional: o.Additional = None,
    broker: o.Broker = None,
    state_directory: Annotated[Path, Option(help="Where it keeps what a restart needs.")] = Path("graphtsc-gateway"),
    lock_step: Annotated[
        bool, Option("--lock-step", help="Take the time from `street --emulate --lock-step`.")
    ] = False,
    timezone: o.Timezone = None,
    site: o.Site = None,
    lock: o.Lock = None,
    min_green: o.MinGreen = None,
    min_cycle: o.MinCycle = None,
    max_cycle: o.MaxCycle = None,
) -> None:
    """Connect NTCIP 1202 controllers to the broker, over SNMP."""
    settings = o.resolve_settings(locals())
    settings.get_broker_address()
    from graphtsc.twin import api
    from graphtsc.twin.api.gateway import run_gateway
    from graphtsc.twin.cli.display import open_display

    with open_display(settings.log_format), api.load_network(settings=settings) as loaded:
        run_gateway(
            loaded, controllers, state_directory=state_directory, lock_step=lock_step, on_start=o.stop_on_signals
        )
