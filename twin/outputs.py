"""The check before every output: a command may overwrite only its own earlier output of the same kind."""

import re
from collections.abc import Iterable
from contextlib import suppress
from enum import StrEnum
from pathlib import Path

from graphtsc.adapters.files import check_writable, is_same_file, open_input
from graphtsc.adapters.spreadsheets import EVALUATION_CATEGORY, TIMING_SHEET_CATEGORY, is_own_workbook
from graphtsc.networks.errors import InputError
from graphtsc.twin.settings import CONFIG_FILE, TOKEN_FILE, Settings

SQLITE_SUFFIXES = ("-wal", "-shm", "-journal")
HEADER_BYTES = 65_536


class OutputKind(StrEnum):
    PLAN = "a plan or timing sheet"
    READINGS = "a recording"
    STATES = "a list of signal states"
    REPORT = "a report"
    MODEL = "a model"
    STUDY = "a study's result"
    EVALUATION = "an evaluation"
    MEASUREMENT = "a measurement"
    EVENT_LOG = "a simulated event log"
    DETECTOR_TABLE = "a simulated detector table"


HEADER_PATTERNS = {
    OutputKind.PLAN: rb"signal,cycle_s,offset_s,stage,|<!doctype html>.*<h1>Timing sheet: ",
    OutputKind.READINGS: rb"time,detector,count,duration,occupancy,speed\n",
    OutputKind.STATES: rb"<\?xml.*<tlsStates\b|[^\n]*tlsState_",
    OutputKind.REPORT: rb"<!doctype html>.*<title>graphtsc-twin</title>",
    OutputKind.MODEL: rb'.{8}\{.*"graphtsc-surrogate-',
    OutputKind.STUDY: rb'\[\{"network": |<!doctype html>.*<title>Study</title>|### [^\n]* seeds of ',
    OutputKind.EVALUATION: rb"table,source,case,signal,intersection,",
    OutputKind.MEASUREMENT: rb"signal,phase,measure,before,after,|<!doctype html>.*<title>Before and after</title>",
    OutputKind.EVENT_LOG: rb"TimeStamp,DeviceId,EventId,Parameter\n[^\n]*,32000,0\n",
    OutputKind.DETECTOR_TABLE: rb"DeviceId,Phase,Parameter,Function,TravelTime,SumoLane\n",
}
WORKBOOK_CATEGORIES = {
    OutputKind.PLAN: TIMING_SHEET_CATEGORY,
    OutputKind.EVALUATION: EVALUATION_CATEGORY,
    OutputKind.MEASUREMENT: "measurement",
}


def check_output(
    path: Path, kind: OutputKind, settings: Settings, inputs: Iterable[Path | None] = (), networks: Iterable[str] = ()
) -> None:
    """Raise `InputError` unless `path` may be written. Call it before long work, so that no result is lost.

    `inputs` and `networks` are files and scenarios to protect in addition to those that `settings` names.
    """
    check_writable(path)
    named = [settings.mapping, settings.model, settings.street_plans, settings.broker_ca, *inputs]
    protected = {
        "the log": [
            Path(f"{log.resolve()}{suffix}") for log in _find_logs(path, settings) for suffix in ("", *SQLITE_SUFFIXES)
        ],
        "the settings": [CONFIG_FILE],
        "the console's token": [TOKEN_FILE],
        "one of the input files": [Path(name) for name in named if name],
    }
    if path.is_file():
        from graphtsc.adapters.sumo.dependencies import list_dependencies

        roots = [Path(name) for name in (settings.network, *networks, *settings.additional) if name]
        protected["one of the input files"] += list_dependencies(roots)
    for description, files in protected.items():
        if any(is_same_file(path, file) for file in files):
            raise InputError(f"{path}: would overwrite {description}. Choose another name")
    if path.is_file() and path.stat().st_size and not _is_own_output(path, kind):
        raise InputError(
            f"{path}: would overwrite a file that is not {kind} from graphtsc-twin. Choose another name, or remove it"
        )


def _find_logs(output: Path, settings: Settings) -> list[Path]:
    """The configured SQLite log, and any other database whose write-ahead or journal file `output` would be."""
    logs, url, resolved = [], settings.db.get_secret_value(), str(output.resolve())
    if "://" not in url:
        logs.append(Path(url))
    elif url.startswith("sqlite"):
        from sqlalchemy import make_url
        from sqlalchemy.exc import ArgumentError

        with suppress(ArgumentError, ValueError):  # Opening the log reports a malformed URL.
            logs.append(Path(make_url(url).database or ""))
    if resolved.endswith(SQLITE_SUFFIXES) and (database := Path(resolved.rpartition("-")[0])).is_file():
        logs.append(database)
    return logs


def _is_own_output(path: Path, kind: OutputKind) -> bool:
    from graphtsc.adapters.sumo import xmlfile
    from graphtsc.adapters.sumo.waut import is_exported_element

    if kind in WORKBOOK_CATEGORIES and is_own_workbook(path, WORKBOOK_CATEGORIES[kind]):
        return True
    with suppress(InputError), open_input(path) as file:
        if re.match(HEADER_PATTERNS[kind], header := file.read(HEADER_BYTES), re.DOTALL):
            return True
        if kind is OutputKind.PLAN and header.startswith(b"["):
            from graphtsc.adapters.exporters.utdf_marker import is_exported_utdf

            return is_exported_utdf(path)
        if kind is OutputKind.PLAN and b"<additional" in header and not xmlfile.has_includes(path):
            return all(map(is_exported_element, xmlfile.read_elements(path)))
    return False
