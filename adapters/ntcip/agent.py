"""SNMP agents on loopback, one UDP port for each device, served by one thread."""

import asyncio
import socket
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, Protocol

from pyasn1.type import univ
from pysnmp.carrier.asyncio.dgram import udp
from pysnmp.entity import config
from pysnmp.entity.engine import SnmpEngine
from pysnmp.entity.rfc3413 import cmdrsp
from pysnmp.entity.rfc3413.context import SnmpContext
from pysnmp.proto import rfc1902, rfc1905
from pysnmp.smi import error as smi_error

from graphtsc.adapters.ntcip import objects as o
from graphtsc.adapters.ntcip.config import Credentials
from graphtsc.adapters.ntcip.engine import PROTOCOLS, close_engine, encode_secret
from graphtsc.adapters.ntcip.objects import Oid, Value
from graphtsc.networks.errors import TwinError

HOST = "127.0.0.1"


class RejectedWriteError(Exception):
    def __init__(self, oid: Oid, *, is_writable: bool = True) -> None:
        self.oid, self.is_writable = oid, is_writable


class Device(Protocol):
    """Its methods are called from the agents' thread."""

    def read_values(self, oids: Sequence[Oid]) -> list[Value | None]: ...

    def find_next_oid(self, oid: Oid) -> Oid | None: ...

    def write_values(self, values: Mapping[Oid, int]) -> None:
        """Writes all, or raises `RejectedWriteError` and writes none."""


class _Instrumentation:
    """pysnmp's interface to managed objects. The transport on which a request arrived selects the device."""

    def __init__(self, devices: Sequence[Device]) -> None:
        self._devices = devices

    def read_variables(self, *bindings: Any, **context: Any) -> list[Any]:
        values = self._get_device("read", context).read_values([tuple(name) for name, _ in bindings])
        return [(name, _encode_value(value)) for (name, _), value in zip(bindings, values, strict=True)]

    def read_next_variables(self, *bindings: Any, **context: Any) -> list[Any]:
        device, results = self._get_device("read", context), []
        for name, _ in bindings:
            oid = device.find_next_oid(tuple(name))
            results.append((oid, _encode_value(device.read_values([oid])[0])) if oid else (name, rfc1905.endOfMibView))
        return results

    def write_variables(self, *bindings: Any, **context: Any) -> Sequence[Any]:
        device, oids = self._get_device("write", context), [tuple(name) for name, _ in bindings]
        for index, (name, value) in enumerate(bindings):
            if not isinstance(value, univ.Integer):
                raise smi_error.WrongTypeError(name=name, idx=index)
        try:
            device.write_values({tuple(name): int(value) for name, value in bindings})
        except RejectedWriteError as error:
            error_type = smi_error.WrongValueError if error.is_writable else smi_error.NotWritableError
            raise error_type(name=error.oid, idx=oids.index(error.oid)) from None
        return bindings

    def _get_device(self, access: str, context: Mapping[str, Any]) -> Device:
        if context["acFun"](access, (rfc1902.ObjectName(o.DEVICES), None), idx=0, **context):
            raise smi_error.AuthorizationError(idx=0)
        request = context["snmpEngine"].observer.get_execution_context("rfc3412.receiveMessage:request")
        return self._devices[int(request["transportDomain"][-1])]


def _encode_value(value: Value | None) -> Any:
    if value is None:
        return rfc1905.noSuchObject
    return rfc1902.OctetString(value) if isinstance(value, bytes) else rfc1902.Integer32(value)


@contextmanager
def serve_devices(devices: Sequence[Device], credentials: Credentials) -> Iterator[list[int]]:
    """Yields each device's port. Accepts the community with v1 and v2c, and the user with v3's authPriv."""
    with ExitStack() as stack:
        try:
            sockets = [stack.enter_context(socket.socket(type=socket.SOCK_DGRAM)) for _ in devices]
            for each in sockets:
                each.bind((HOST, 0))
        except OSError as error:
            raise TwinError(f"cannot open a UDP port for each of {len(devices)} controllers: {error}") from None
        loop = asyncio.new_event_loop()
        stack.callback(loop.close)
        thread = threading.Thread(target=loop.run_forever, name="snmp-agents", daemon=True)
        thread.start()
        stack.callback(thread.join)
        stack.callback(loop.call_soon_threadsafe, loop.stop)
        engine = asyncio.run_coroutine_threadsafe(_start_engine(devices, sockets, credentials), loop).result()
        stack.callback(lambda: asyncio.run_coroutine_threadsafe(_stop_engine(engine), loop).result())
        yield [each.getsockname()[1] for each in sockets]


async def _start_engine(devices: Sequence[Device], sockets: Sequence[socket.socket], credentials: Credentials) -> Any:
    engine, user = SnmpEngine(), credentials.user.encode()
    for index, each in enumerate(sockets):
        config.add_transport(engine, (*udp.DOMAIN_NAME, index), udp.UdpTransport().open_server_mode(sock=each))
    if credentials.community:
        config.add_v1_system(engine, "community", encode_secret(credentials.community))
        for security_model in (1, 2):
            config.add_vacm_user(engine, security_model, "community", "noAuthNoPriv", o.DEVICES, o.DEVICES)
    if user:
        auth = PROTOCOLS[credentials.auth_protocol], encode_secret(credentials.auth_password)
        privacy = PROTOCOLS[credentials.privacy_protocol], encode_secret(credentials.privacy_password)
        config.add_v3_user(engine, user, *auth, *privacy)
        config.add_vacm_user(engine, 3, user, "authPriv", o.DEVICES, o.DEVICES)
    context = SnmpContext(engine)
    context.unregister_context_name(b"")
    context.register_context_name(b"", _Instrumentation(devices))
    for responder in (
        cmdrsp.GetCommandResponder,
        cmdrsp.NextCommandResponder,
        cmdrsp.BulkCommandResponder,
        cmdrsp.SetCommandResponder,
    ):
        responder(engine, context)
    return engine


async def _stop_engine(engine: Any) -> None:
    close_engine(engine)
    await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()}, return_exceptions=True)
