"""The gateway between the MQTT protocol and NTCIP 1202 controllers."""

from collections.abc import Callable
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from graphtsc.twin.site import Site

STATE_DIRECTORY = Path("graphtsc-gateway")


def run_gateway(
    site: Site,
    controllers_path: Path,
    *,
    state_directory: Path = STATE_DIRECTORY,
    lock_step: bool = False,
    on_start: Callable[[Event], None] = lambda _: None,
) -> None:
    """Serve the controllers of the file on the `broker` setting, until the event that `on_start` gets is set."""
    from graphtsc.adapters.ntcip.config import load_controllers
    from graphtsc.twin.field.gateway.service import Gateway, check_controllers

    controllers = load_controllers(controllers_path)
    check_controllers(site, controllers, controllers_path)
    on_start(stop := Event())
    Gateway(site, controllers, state_directory, is_lock_step=lock_step).serve_broker(stop)
