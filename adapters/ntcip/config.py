"""The `--controllers` file. docs/gateway.md describes its keys."""

import os
import tomllib
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, SecretStr, ValidationError, model_validator

from graphtsc.adapters.files import open_input
from graphtsc.adapters.validation import format_validation_error
from graphtsc.networks.errors import InputError

MAX_FILE_BYTES, MIN_PASSWORD_LENGTH = 10_000_000, 8
type ReferencePoint = Literal[
    "first green start", "last green start", "first green end", "last green end", "first yellow end", "last yellow end"
]
"""Among the coordinated phases. Version 2 of NTCIP 1202 has no object for it, so the file states it."""


def _resolve_secret(value: object) -> object:
    """`{env = "NAME"}` stands for that environment variable. Its name is not shown: it may be a misplaced secret."""
    if not isinstance(value, dict) or value.keys() != {"env"}:
        return value
    if not (secret := os.environ.get(str(value["env"]))):
        raise ValueError("its environment variable is not set")
    return secret


_Secret = Annotated[SecretStr, BeforeValidator(_resolve_secret)]
_Number = Annotated[int, Field(ge=1, le=255)]


class Credentials(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, hide_input_in_errors=True)

    version: Literal["1", "2c", "3"] = "3"
    community: _Secret | None = None
    user: Annotated[str, Field(max_length=32)] = ""
    auth_protocol: Literal["MD5", "SHA", "SHA-224", "SHA-256", "SHA-384", "SHA-512"] = "SHA-256"
    auth_password: _Secret | None = None
    privacy_protocol: Literal["AES", "AES-192", "AES-256"] = "AES"
    privacy_password: _Secret | None = None

    @model_validator(mode="after")
    def _check_credentials(self) -> Self:
        passwords = self.auth_password, self.privacy_password
        if self.version != "3" and not self.community:
            raise ValueError(f'version "{self.version}" needs a community')
        if self.version == "3" and (not self.user or any(len(each or "") < MIN_PASSWORD_LENGTH for each in passwords)):
            raise ValueError(
                f'version "3" needs a user, and an auth_password and a privacy_password of at least '
                f"{MIN_PASSWORD_LENGTH} characters"
            )
        return self


class ControllerConfig(Credentials):
    host: Annotated[str, Field(pattern=r"^[A-Za-z0-9_.:-]{1,253}$")]
    port: Annotated[int, Field(ge=1, le=65535)] = 161
    timeout_s: Annotated[float, Field(ge=0.1, le=10)] = 2
    retries: Annotated[int, Field(ge=0, le=5)] = 2
    poll_s: Annotated[int, Field(ge=1, le=60)] = 15
    objects_per_request: Annotated[int, Field(ge=1, le=100)] = 16
    writable: Annotated[bool, Field(strict=True)] = False
    adaptive: Annotated[bool, Field(strict=True)] = False
    spare_patterns: tuple[Annotated[int, Field(ge=1, le=253)], ...] = ()
    spare_splits: tuple[_Number, ...] = ()
    stages: tuple[Annotated[tuple[_Number, ...], Field(min_length=1)], ...] = ()
    offset_reference: ReferencePoint | None = None
    verify_success: Literal[2, 3] = 3
    detectors: dict[_Number, str] = {}

    @property
    def split_by_pattern(self) -> dict[int, int]:
        """The split table of each spare pattern."""
        return dict(zip(self.spare_patterns, self.spare_splits or self.spare_patterns, strict=True))

    @model_validator(mode="after")
    def _check_spares(self) -> Self:
        patterns, splits = self.spare_patterns, self.spare_splits or self.spare_patterns
        if not len(patterns) == len({*patterns}) == len(splits) == len({*splits}):
            raise ValueError("spare_patterns and spare_splits must have equally many numbers, without duplicates")
        if self.writable and not self.adaptive and len(patterns) < 2:
            raise ValueError("a writable controller needs two spare_patterns, since the running one is never written")
        if self.writable and not self.adaptive and not self.offset_reference:
            raise ValueError('a writable controller needs an offset_reference, such as "first green start"')
        return self


def load_controllers(path: Path) -> dict[str, ControllerConfig]:
    """By signal. Raises `InputError`, whose message has no value from the file."""
    with open_input(path) as file:
        if len(content := file.read(MAX_FILE_BYTES + 1)) > MAX_FILE_BYTES:
            raise InputError(f"{path}: is longer than {MAX_FILE_BYTES:,} bytes")
    try:
        document = tomllib.loads(content.decode("utf-8-sig"))
    except UnicodeError:
        raise InputError(f"{path}: is not UTF-8 text") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: invalid TOML at line {error.lineno}, column {error.colno}") from None
    except ValueError, RecursionError:
        raise InputError(f"{path}: invalid TOML: a value is too long or too deeply nested") from None
    defaults, tables = document.pop("defaults", {}), document.pop("controllers", None)
    if document or not tables or not isinstance(tables, dict) or not isinstance(defaults, dict):
        raise InputError(f"{path}: may have only a [defaults] table, and needs a [controllers.SIGNAL] table")
    if "writable" in defaults:
        raise InputError(f"{path}: defaults.writable is not allowed: set it in the table of each controller")
    controllers, names_by_address = {}, dict[tuple[str, int], str]()
    for name, table in tables.items():
        if not isinstance(table, dict):
            raise InputError(f"{path}: controllers.{name} must be a table")
        try:
            config = controllers[name] = ControllerConfig.model_validate(defaults | table)
        except ValidationError as error:
            raise InputError(f"{path}: controllers.{name}: {format_validation_error(error)}") from None
        if (other := names_by_address.setdefault((config.host.lower(), config.port), name)) != name:
            raise InputError(f"{path}: controllers.{name} has the host and port of controllers.{other}")
    return controllers
