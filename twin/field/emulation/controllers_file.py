"""The `--controllers` file for a set of emulated controllers."""

import json
import os
import secrets
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from graphtsc.adapters.files import check_writable, open_input
from graphtsc.adapters.ntcip.agent import HOST
from graphtsc.adapters.ntcip.config import Credentials
from graphtsc.adapters.ntcip.engine import encode_secret
from graphtsc.networks.errors import InputError
from graphtsc.twin.field.emulation.model import PATTERN_COUNT, ControllerModel

HEADER = b"# Emulated controllers, written by graphtsc-twin street. Each run has new ports and secrets.\n"
SECRET_KEYS = "community", "auth_password", "privacy_password"


def create_credentials() -> Credentials:
    return Credentials.model_validate({"user": "gateway"} | {key: secrets.token_hex(12) for key in SECRET_KEYS})


def check_controllers_output(path: Path) -> None:
    check_writable(path)
    if path.exists() and path.stat().st_size:
        with open_input(path) as file:
            if file.read(len(HEADER)) != HEADER:
                raise InputError(f"{path}: would overwrite a file that --emulate did not write. Choose another name")


def write_controllers_file(
    path: Path,
    credentials: Credentials,
    models: Mapping[str, ControllerModel],
    ports: Sequence[int],
    detectors: Mapping[str, Sequence[str]],
    adaptive_signals: Collection[str] = (),
) -> None:
    """Only its owner may read it, and it appears complete."""
    defaults = {"host": HOST, "version": "3", "user": credentials.user}
    defaults |= {key: encode_secret(getattr(credentials, key)).decode() for key in SECRET_KEYS}
    lines = ["[defaults]", *(f"{key} = {_format_value(value)}" for key, value in defaults.items())]
    lines.append(f"spare_patterns = {[PATTERN_COUNT - 1, PATTERN_COUNT]}")
    for (name, model), port in zip(models.items(), ports, strict=True):
        event = "start" if model.program.offset_reference == "start of green" else "end"
        table: dict[str, object] = {"port": port, "writable": not model.signal.locked}
        table |= {"offset_reference": f"first green {event}"}
        if name in adaptive_signals:
            table["adaptive"] = True
        if not model.signal.program.rings and not model.signal.locked:
            table["stages"] = [[number] for number in model.program.phase_by_number]
        table |= {f"detectors.{number}": detector for number, detector in enumerate(detectors[name], 1)}
        lines += ["", f"[controllers.{_format_value(name)}]"]
        lines += [f"{key} = {_format_value(value)}" for key, value in table.items()]
    temp_path = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    with open(temp_path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(HEADER + "\n".join([*lines, ""]).encode())
    temp_path.replace(path)


def _format_value(value: object) -> str:
    """For strings, integers, booleans and lists, JSON is valid TOML."""
    return json.dumps(value, ensure_ascii=False)
