"""The daemon on a recording."""

import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack

from graphtsc.adapters.mqtt.replay import replay_through_broker
from graphtsc.adapters.readers.messages import MessageDecoder
from graphtsc.adapters.sql.database import Database
from graphtsc.networks.readings import Reading
from graphtsc.twin.runtime.assembly import RunOptions, open_daemon
from graphtsc.twin.runtime.daemon import Daemon
from graphtsc.twin.site import Site


def run_replay(
    site: Site,
    database: Database,
    options: RunOptions,
    readings: Iterable[Reading],
    speed: float | None,
    show_progress: Callable[[Daemon], None],
) -> dict[str, object]:
    """It has no link to a controller: its plans reach the steered twin only. Returns the run's summary."""
    with ExitStack() as stack:
        if site.settings.broker:
            address = site.settings.get_broker_address()
        else:
            from graphtsc.adapters.mqtt.broker import run_embedded_broker

            address = stack.enter_context(run_embedded_broker())
        messages = stack.enter_context(replay_through_broker(address, site.settings.site, readings))
        daemon = stack.enter_context(open_daemon(site, database, options))
        daemon.intake.is_ordered = True
        decoder, start = MessageDecoder(None, None), None
        for message in messages:
            daemon.process_inputs(None, decoder.decode_message(message.topic, message.payload))
            show_progress(daemon)
            if speed and (twin_time := daemon.twin_time):
                start = start or (time.monotonic(), twin_time)
                due_s = start[0] + (twin_time - start[1]).total_seconds() / speed
                while (early_s := due_s - time.monotonic()) > 0 and not options.stop.wait(min(early_s, 0.5)):
                    daemon.poll_command(twin_time)
                    daemon.journal.flush_rows()
            if options.stop.is_set():
                break
        else:
            daemon.process_inputs(None, [], flush=True)
            daemon.intake.reject_remaining()
            show_progress(daemon)
    return daemon.summary
