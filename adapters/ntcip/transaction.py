"""NTCIP 1201's database transaction: a controller applies all of its writes, or none."""

import asyncio
from collections.abc import Mapping

from graphtsc.adapters.ntcip import objects as o
from graphtsc.adapters.ntcip.client import ControllerError, NoResponseError, SnmpClient
from graphtsc.adapters.ntcip.objects import Oid, TransactionState

VERIFY_TIMEOUT_S, VERIFY_POLL_S = 30, 0.25


async def read_transaction_state(client: SnmpClient) -> int:
    return (await client.read_integers([o.TRANSACTION]))[o.TRANSACTION]


async def run_transaction(client: SnmpClient, values: Mapping[Oid, int]) -> None:
    """Write, verify, commit and read back. After a `ControllerError`, the caller must `abort_transaction`."""
    await _set_state(client, TransactionState.TRANSACTION)
    await client.write_values(values)
    await _set_state(client, TransactionState.VERIFY, TransactionState.DONE)
    if await _wait_for_verification(client) != TransactionState.DONE:
        raise ControllerError("the controller left the transaction before it was verified")
    status = (await client.read_integers([o.VERIFY_STATUS]))[o.VERIFY_STATUS]
    if status != client.config.verify_success:
        text = (await client.read_octets([o.VERIFY_ERROR]))[o.VERIFY_ERROR][:255].decode("ascii", "replace")
        raise ControllerError(f"the controller refused the transaction with dbVerifyStatus {status}: {text!r}")
    await _set_state(client, TransactionState.NORMAL)
    await check_values(client, values)


async def check_values(client: SnmpClient, expected: Mapping[Oid, int]) -> None:
    for oid, value in (await client.read_integers(expected)).items():
        if value != expected[oid]:
            raise ControllerError(f"{o.format_oid(oid)} reads back as {value}, but {expected[oid]} was written")


async def abort_transaction(client: SnmpClient) -> None:
    """From DONE, NORMAL would commit. From TRANSACTION, it discards the writes."""
    state = await _wait_for_verification(client)
    if state == TransactionState.DONE:
        await _set_state(client, TransactionState.TRANSACTION)
    if state != TransactionState.NORMAL:
        await _set_state(client, TransactionState.NORMAL)


async def _set_state(client: SnmpClient, state: TransactionState, *later_states: TransactionState) -> None:
    """If a response is lost, the controller rejects the retransmission, although the change was made."""
    try:
        await client.write_values({o.TRANSACTION: state})
    except NoResponseError:
        raise
    except ControllerError:
        if await read_transaction_state(client) not in (state, *later_states):
            raise


async def _wait_for_verification(client: SnmpClient) -> int:
    for _ in range(round(VERIFY_TIMEOUT_S / VERIFY_POLL_S)):
        if (state := await read_transaction_state(client)) != TransactionState.VERIFY:
            return state
        await asyncio.sleep(VERIFY_POLL_S)
    raise ControllerError(f"the controller did not verify the transaction in {VERIFY_TIMEOUT_S} s")
