"""An asynchronous SNMP manager. Every write passes the allow-list of `is_write_allowed`."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from itertools import batched
from typing import Any

from pyasn1.error import PyAsn1Error
from pyasn1.type import univ
from pysnmp.entity.engine import SnmpEngine
from pysnmp.entity.rfc3413.cmdgen import GetCommandGenerator, SetCommandGenerator
from pysnmp.error import PySnmpError
from pysnmp.hlapi.v3arch.asyncio import Udp6TransportTarget, UdpTransportTarget
from pysnmp.hlapi.v3arch.asyncio.lcd import CommandGeneratorLcdConfigurator
from pysnmp.proto import rfc1902

from graphtsc.adapters.ntcip import objects as o
from graphtsc.adapters.ntcip.config import ControllerConfig, Credentials
from graphtsc.adapters.ntcip.engine import build_auth_data, close_engine
from graphtsc.adapters.ntcip.objects import Oid, Value
from graphtsc.networks.errors import TwinError

MAX_CONCURRENT_REQUESTS, SLOT_TIMEOUT_S, TIMER_RESOLUTION_S = 12, 1, 0.1


class ControllerError(TwinError):
    """A request failed, or a controller cannot run a plan. The message has no secret."""


class NoResponseError(ControllerError):
    """The outcome of the request is unknown."""


class MissingObjectError(ControllerError):
    pass


def is_write_allowed(config: ControllerConfig, oid: Oid, value: int) -> bool:
    """No object of the phase table, which has the minimums, clearances and pedestrian times, is on this list."""
    if not config.writable:
        return False
    if oid == o.PATTERN_CONTROL:
        return value == o.STANDBY or value in config.spare_patterns or (value == o.FREE and config.adaptive)
    if config.adaptive:
        return oid[:-1] in o.CONTROL_MASKS
    if oid[:-1] in o.PATTERN_COLUMNS:
        return oid[-1] in config.spare_patterns
    if oid[:-2] in o.SPLIT_COLUMNS:
        return oid[-2] in config.split_by_pattern.values()
    return oid == o.TRANSACTION or (oid, value) == (o.SYNC_CONTROL, o.TIME_BASE_SYNC)


class SnmpManager:
    """The engines and sockets that all clients share."""

    def __init__(self) -> None:
        self.slots = asyncio.Semaphore(MAX_CONCURRENT_REQUESTS)
        """Requests wait here, before their timeout starts, so that a lack of CPU causes no retransmissions."""
        self.unresponsive_slots = asyncio.Semaphore(MAX_CONCURRENT_REQUESTS)
        """For the controllers whose last request timed out, so that they delay no other."""
        self._engines: dict[object, Any] = {}

    def get_engine(self, config: ControllerConfig) -> Any:
        """An engine has one set of keys for each user name, so SNMPv3 credentials that differ cannot share one."""
        key = tuple(getattr(config, name) for name in Credentials.model_fields) if config.version == "3" else None
        if key not in self._engines:
            self._engines[key] = SnmpEngine()
        return self._engines[key]

    def close(self) -> None:
        for engine in self._engines.values():
            close_engine(engine)


class SnmpClient:
    def __init__(self, manager: SnmpManager, config: ControllerConfig) -> None:
        self.config, self._manager, self._engine = config, manager, manager.get_engine(config)
        self._target_name, self._is_responsive = "", True

    async def read_values(self, oids: Iterable[Oid]) -> dict[Oid, Value]:
        values: dict[Oid, Value] = {}
        for batch in batched(oids, self.config.objects_per_request, strict=False):
            bindings = await self._send_request(GetCommandGenerator(), [(oid, univ.Null("")) for oid in batch])
            if tuple(tuple(name) for name, _ in bindings) != batch:
                raise ControllerError("the controller's response has other objects than the request")
            for oid, (_, value) in zip(batch, bindings, strict=True):
                if isinstance(value, univ.Null) or not isinstance(value, univ.Integer | univ.OctetString):
                    raise MissingObjectError(f"the controller has no object {o.format_oid(oid)}")
                values[oid] = int(value) if isinstance(value, univ.Integer) else value.asOctets()
        return values

    async def read_integers(self, oids: Iterable[Oid]) -> dict[Oid, int]:
        return {oid: _check_type(oid, value, int) for oid, value in (await self.read_values(oids)).items()}

    async def read_octets(self, oids: Iterable[Oid]) -> dict[Oid, bytes]:
        return {oid: _check_type(oid, value, bytes) for oid, value in (await self.read_values(oids)).items()}

    async def read_optional_integer(self, oid: Oid) -> int | None:
        try:
            return (await self.read_integers([oid]))[oid]
        except MissingObjectError:
            return None

    async def write_values(self, values: Mapping[Oid, int], *, is_urgent: bool = False) -> None:
        """An urgent write is one request, which does not queue behind others."""
        for oid, value in values.items():
            if not is_write_allowed(self.config, oid, value):
                raise ControllerError(f"the gateway may not write {value} to {o.format_oid(oid)}")
        bindings = [(oid, rfc1902.Integer32(value)) for oid, value in values.items()]
        for batch in [bindings] if is_urgent else batched(bindings, self.config.objects_per_request, strict=False):
            await self._send_request(SetCommandGenerator(), batch, is_urgent=is_urgent)

    async def _send_request(self, generator: Any, bindings: Sequence[tuple[Oid, Any]], is_urgent: bool = False) -> Any:
        config, response = self.config, asyncio.get_running_loop().create_future()

        def store_response(_engine: Any, _handle: Any, *result: Any) -> None:
            if not response.done():
                response.set_result(result[:4])

        def send_bindings() -> None:
            generator.send_varbinds(self._engine, self._target_name, None, b"", bindings, store_response)

        try:
            self._target_name = self._target_name or await self._configure_target()
            if is_urgent:
                send_bindings()
            else:
                async with self._manager.slots if self._is_responsive else self._manager.unresponsive_slots:
                    send_bindings()
                    await asyncio.wait([response], timeout=SLOT_TIMEOUT_S)
            # SNMPv3's discovery takes two more exchanges. This limit is for a request that pysnmp never completes.
            limit_s = 3 * (config.retries + 1) * (config.timeout_s + 1)
            indication, status, index, values = await asyncio.wait_for(response, limit_s)
        except (PySnmpError, PyAsn1Error, OSError, UnicodeError) as error:  # pysnmp's messages can include credentials.
            raise NoResponseError(f"cannot reach {config.host} port {config.port}: {type(error).__name__}") from None
        self._is_responsive = not indication
        if indication:
            raise NoResponseError(f"no valid response from {config.host} port {config.port}: {indication}")
        if status:
            oid = o.format_oid(bindings[index - 1 if 0 < index <= len(bindings) else 0][0])
            error_type = MissingObjectError if status.prettyPrint() == "noSuchName" else ControllerError
            raise error_type(f"the controller responded with {status.prettyPrint()} for {oid}")
        return values

    async def _configure_target(self) -> str:
        config = self.config
        target_type = Udp6TransportTarget if ":" in config.host else UdpTransportTarget
        target = await target_type.create((config.host, config.port), config.timeout_s, config.retries)
        name, _ = CommandGeneratorLcdConfigurator().configure(self._engine, build_auth_data(config), target)
        self._engine.transport_dispatcher.set_timer_resolution(TIMER_RESOLUTION_S)
        return str(name)


def _check_type[Expected](oid: Oid, value: Value, expected: type[Expected]) -> Expected:
    if not isinstance(value, expected):
        raise ControllerError(f"the controller's object {o.format_oid(oid)} is not of type {expected.__name__}")
    return value
