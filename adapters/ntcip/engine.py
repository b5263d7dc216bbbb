"""What the manager and the agent share: credentials in pysnmp's terms, and the shutdown of an engine."""

from asyncio import AbstractEventLoop
from typing import Any

from pydantic import SecretStr
from pysnmp.carrier.error import CarrierError
from pysnmp.entity import config
from pysnmp.hlapi.v3arch.asyncio import CommunityData, UsmUserData

from graphtsc.adapters.ntcip.config import Credentials

PROTOCOLS = {
    "MD5": config.USM_AUTH_HMAC96_MD5,
    "SHA": config.USM_AUTH_HMAC96_SHA,
    "SHA-224": config.USM_AUTH_HMAC128_SHA224,
    "SHA-256": config.USM_AUTH_HMAC192_SHA256,
    "SHA-384": config.USM_AUTH_HMAC256_SHA384,
    "SHA-512": config.USM_AUTH_HMAC384_SHA512,
    "AES": config.USM_PRIV_CFB128_AES,
    "AES-192": config.USM_PRIV_CFB192_AES,
    "AES-256": config.USM_PRIV_CFB256_AES,
}


def encode_secret(secret: SecretStr | None) -> bytes:
    return secret.get_secret_value().encode() if secret else b""


def build_auth_data(credentials: Credentials) -> Any:
    if credentials.version != "3":
        return CommunityData(encode_secret(credentials.community), mpModel=int(credentials.version == "2c"))
    return UsmUserData(
        credentials.user.encode(),
        encode_secret(credentials.auth_password),
        encode_secret(credentials.privacy_password),
        PROTOCOLS[credentials.auth_protocol],
        PROTOCOLS[credentials.privacy_protocol],
    )


def close_engine(engine: Any) -> None:
    """pysnmp raises `CarrierError` for each datagram that its event loop had already queued."""

    def handle_exception(loop: AbstractEventLoop, context: dict[str, Any]) -> None:
        if not isinstance(context.get("exception"), CarrierError):
            loop.default_exception_handler(context)

    if engine.transport_dispatcher:
        engine.transport_dispatcher.loop.set_exception_handler(handle_exception)
    engine.close_dispatcher()
