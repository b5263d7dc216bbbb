"""Writes a plan into the UTDF file from which its network was imported."""

from pathlib import Path

from graphtsc.adapters.files import write_bytes
from graphtsc.adapters.utdf.controllers import read_controller, write_timing
from graphtsc.adapters.utdf.document import Document, format_document
from graphtsc.adapters.utdf.patterns import build_ring_program, convert_intervals, convert_ring_program
from graphtsc.adapters.utdf.source import extract_source
from graphtsc.networks.errors import InputError
from graphtsc.networks.phasing import describe_phasing
from graphtsc.networks.plan import Plan
from graphtsc.networks.roads import Network
from graphtsc.networks.signal import Signal, Timing


def write_utdf(path: Path, network: Network, plan: Plan) -> None:
    """Only the timing records of the signals that `plan` changes differ from the imported file.

    `network` needs no edges. An adaptive signal is written with its base plan.
    """
    document = Document()
    for name, signal in network.signals.items():
        if not (part := extract_source(signal.program)):
            raise InputError(
                f"{path}: signal {name} was not imported with `network utdf`, so its INTID and phase columns in "
                "Synchro are unknown. Export a timing sheet instead, with --format sheet"
            )
        try:
            _update_controller(part, signal, plan[name])
        except ValueError as error:
            raise InputError(f"{path}: signal {name} was edited after `network utdf`: {error}") from None
        for title, section in part.sections.items():
            merged = document.sections.setdefault(title, section)
            merged.columns, merged.nodes = merged.columns | section.columns, merged.nodes | section.nodes
    write_bytes(path, format_document(document).encode())


def _update_controller(part: Document, signal: Signal, timing: Timing) -> None:
    controller = read_controller(part, int(signal.id), [])
    if not (imported := build_ring_program(controller, [])):
        if pattern := convert_intervals(controller, timing):
            write_timing(part, controller, pattern, controller.positions)
        return
    program = describe_phasing(signal, timing)
    if [phase.clearance_s for phase in program.phases] != [phase.clearance_s for phase in imported.phases]:
        raise ValueError("its phases or their clearances are not those of the imported file")
    if program.timing != imported.timing:
        write_timing(part, controller, *convert_ring_program(controller, program))
