"""The embedded broker, which a replay uses when no broker is configured."""

import asyncio
import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from amqtt.broker import Broker

from graphtsc.adapters.mqtt.client import BrokerAddress

_CONFIG = {
    "listeners": {"default": {"type": "tcp", "bind": "127.0.0.1:0"}},
    "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
}


@contextmanager
def run_embedded_broker() -> Iterator[BrokerAddress]:
    """Listens on a free loopback port."""
    for name in ("amqtt", "transitions"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, name="broker", daemon=True)
    thread.start()
    broker = asyncio.run_coroutine_threadsafe(_start_broker(), loop).result()
    try:
        # amqtt has no public API for the bound port.
        yield BrokerAddress(*broker._servers["default"].instance.sockets[0].getsockname())
    finally:
        asyncio.run_coroutine_threadsafe(_stop_broker(broker), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


async def _start_broker() -> Any:
    broker = Broker(_CONFIG)
    await broker.start()
    return broker


async def _stop_broker(broker: Any) -> None:
    await asyncio.wait([asyncio.create_task(broker.shutdown())], timeout=2)
    others = asyncio.all_tasks() - {asyncio.current_task()}
    for task in others:
        task.cancel()
    await asyncio.gather(*others, return_exceptions=True)
