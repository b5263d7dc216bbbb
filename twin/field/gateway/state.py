"""What a gateway needs after a restart, in one file for each controller. It has no secret."""

import fcntl
import hashlib
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import AwareDatetime, BaseModel, ConfigDict, ValidationError

from graphtsc.adapters.files import write_bytes
from graphtsc.adapters.mqtt.protocol import Command, Refusal
from graphtsc.adapters.ntcip.objects import STANDBY
from graphtsc.networks.errors import InputError, TwinError

logger = logging.getLogger("graphtsc")


class Deployment(BaseModel):
    """A command in a spare pattern. `STANDBY` leaves the controller to its own schedule."""

    model_config = ConfigDict(frozen=True)

    since: AwareDatetime
    command: Command | None = None
    pattern_number: int = STANDBY
    is_free: bool = False
    values: tuple[tuple[tuple[int, ...], int], ...] = ()
    """The objects that were written."""


class SessionState(BaseModel):
    active: Deployment
    candidate: Deployment | None = None
    """Selected, but not yet seen to run."""
    latest: Command | None = None
    refused: Refusal | None = None
    has_transaction: bool = False
    """Whether a transaction that the gateway started may still be open."""


class StateFile:
    def __init__(self, directory: Path, site: str, signal: str) -> None:
        self._path = directory / f"{hashlib.sha256(repr((site, signal)).encode()).hexdigest()[:32]}.json"
        self._content = b""

    def load_state(self) -> SessionState | None:
        try:
            return SessionState.model_validate_json(self._path.read_bytes())
        except FileNotFoundError:
            return None
        except OSError, ValidationError:
            logger.warning(f"{self._path}: is unreadable, so its controller returns to its own schedule")
            return None

    def save_state(self, state: SessionState) -> None:
        if (content := state.model_dump_json().encode()) != self._content:
            write_bytes(self._path, content)
            self._content = content


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Creates `directory`, and keeps a second gateway from using it."""
    try:
        directory.mkdir(parents=True, exist_ok=True)
        file = (directory / "lock").open("a")
    except OSError as error:
        raise InputError(f"{directory}: cannot be the state directory: {error.strerror}") from None
    with file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise TwinError(f"{directory}: another gateway is using this state directory") from None
        yield
