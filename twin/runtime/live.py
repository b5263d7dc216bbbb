"""The daemon on a live stream."""

import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from graphtsc.adapters.mqtt.client import MqttClient
from graphtsc.adapters.mqtt.protocol import ClockMessage, Command, Report
from graphtsc.adapters.mqtt.topics import Topics, encode_level
from graphtsc.adapters.sql import archive, recovery
from graphtsc.adapters.sql.database import Database, DatabaseError
from graphtsc.networks.readings import Reading, Rejection
from graphtsc.surrogate.storage import hash_network
from graphtsc.twin.runtime.assembly import RunOptions, open_daemon
from graphtsc.twin.runtime.daemon import Daemon
from graphtsc.twin.runtime.inbox import Inbox, Item
from graphtsc.twin.runtime.presence import claim_site
from graphtsc.twin.runtime.recovery import recover_state
from graphtsc.twin.site import Site
from graphtsc.twin.supervisor.events import BrokerStateChanged

REFILL_PERIOD = timedelta(minutes=15)
"""After a crash, the twin is filled again from this much of the stored readings."""
HEARTBEAT_INTERVAL_S, POLL_INTERVAL_S, PRUNE_INTERVAL_S = 2, 0.1, 3600


def run_live(
    site: Site, database: Database, options: RunOptions, show_progress: Callable[[Daemon], None]
) -> dict[str, object]:
    """With `options.is_repeatable`, it runs in lock step with a simulated street. Returns the run's summary."""
    settings, name, topics = site.settings, site.settings.site, Topics(site.settings.site)
    address = settings.get_broker_address()
    on_street = settings.mode != "shadow"
    own_filters = {topics.build_filter("readings"): not settings.topics, topics.build_filter("controllers"): on_street}
    own_filters[topics.build_topic("clock")] = options.is_repeatable
    filters = [*settings.topics, *(topic_filter for topic_filter, is_needed in own_filters.items() if is_needed)]
    with ExitStack() as stack:
        lock = stack.enter_context(recovery.SiteLock(database, name))
        sender = stack.enter_context(MqttClient(address, [topics.build_topic("daemon")]))
        stack.enter_context(claim_site(sender, topics))
        past_filters = {*own_filters, *recovery.find_past_topics(database, name)}
        receiver = stack.enter_context(MqttClient(address, filters, f"graphtsc-{encode_level(name)}", past_filters))
        has_crashed = recovery.close_crashed_runs(database, name)
        recovered = recover_state(database, site, on_street=on_street)
        refill = []
        if has_crashed and (last_time := recovered.last_reading_time):
            refill = list(archive.read_batches(database, name, last_time - REFILL_PERIOD, last_time + REFILL_PERIOD))
        inbox = stack.enter_context(Inbox(receiver, filters, database, settings))

        def publish_command(command: Command) -> None:
            if sender.connected:  # Otherwise paho would queue it, and send it when it is outdated.
                sender.publish_message(topics.build_topic("plans", command.signal), command.to_payload())

        stored_model = recovery.get_last_model(database, name, hash_network(site.network))
        options = replace(options, publish=publish_command, recovered=recovered, stored_model=stored_model)
        options = replace(options, stored_profile=recovery.get_last_profile(database, name))
        daemon = stack.enter_context(open_daemon(site, database, options))
        daemon.journal.log_event(None, "start", f"listening to {address} on {filters[0]}, in {settings.mode} mode")
        for batch in refill:
            daemon.process_inputs(None, batch, decide=False)
        loop = _LiveLoop(daemon, sender, receiver, topics, lock, lock_step=options.is_repeatable)
        daemon.serve_operators, prune_timer = loop.serve_operators, _Timer(PRUNE_INTERVAL_S)
        while not options.stop.is_set():
            loop.handle_items(inbox.take_items(POLL_INTERVAL_S))
            loop.serve_operators()
            if prune_timer.is_due():
                with suppress(DatabaseError):
                    archive.prune_readings(database, name, settings.retention_days)
                    archive.prune_greens(database, name, settings.retention_days)
                    archive.prune_link_measures(database, name, settings.retention_days)
            show_progress(daemon)
    return daemon.summary


@dataclass
class _LiveLoop:
    daemon: Daemon
    sender: MqttClient
    receiver: MqttClient
    topics: Topics
    lock: recovery.SiteLock
    lock_step: bool

    def __post_init__(self) -> None:
        self._poll_timer, self._heartbeat_timer = _Timer(POLL_INTERVAL_S), _Timer(HEARTBEAT_INTERVAL_S)
        self._street_time: datetime | None = None
        self._items: list[Reading | Rejection | Report] = []

    def handle_items(self, items: list[Item]) -> None:
        for item in items:
            if not isinstance(item, ClockMessage):
                self._items.append(item)
            elif self.lock_step:
                self._street_time = max(item.time, self._street_time or item.time)
                self._process_items(self._street_time)
                self.sender.publish_message(self.topics.build_topic("ready"), item.to_payload())
        if not self.lock_step:
            self._process_items(datetime.now(UTC))

    def serve_operators(self) -> None:
        now = self._street_time if self.lock_step else datetime.now(UTC)
        if self._poll_timer.is_due():
            self._check_broker(now or datetime.now(UTC))
            if now:
                self.daemon.poll_command(now)
        if self._heartbeat_timer.is_due():
            self.lock.renew_lock()
            self.daemon.publish_status(now or datetime.now(UTC))

    def _process_items(self, now: datetime) -> None:
        items, self._items = self._items, []
        self._check_broker(now)
        self.daemon.process_inputs(now, items)

    def _check_broker(self, now: datetime) -> None:
        self.daemon.dispatch_event(BrokerStateChanged(now, self.sender.connected and self.receiver.connected))


class _Timer:
    def __init__(self, interval_s: float) -> None:
        self._interval_s, self._next_s = interval_s, 0.0

    def is_due(self) -> bool:
        if is_due := time.monotonic() >= self._next_s:
            self._next_s = time.monotonic() + self._interval_s
        return is_due
