"""Imports a Synchro UTDF file as a scenario."""

from dataclasses import dataclass
from pathlib import Path

from graphtsc.adapters.files import write_bytes
from graphtsc.adapters.sumo.netfile import read_network
from graphtsc.adapters.sumo.programs import read_programs
from graphtsc.adapters.utdf.converter import convert_utdf
from graphtsc.adapters.utdf.routes import DURATION_S
from graphtsc.networks.rules import TimingRules
from graphtsc.twin.scenarios.writer import get_net_path, get_route_path, write_configuration


@dataclass(frozen=True)
class UtdfImport:
    scenario: Path
    """The `.sumocfg`."""
    signal_count: int
    vehicle_count: int
    notes: tuple[str, ...]
    """What was omitted, assumed or approximated. They are also in `notes.txt`, beside the scenario."""


def write_utdf_scenario(path: Path, directory: Path, seed: int) -> UtdfImport:
    net_file = get_net_path(directory)
    conversion = convert_utdf(path, net_file, get_route_path(net_file, directory), seed)
    network = read_network(net_file, read_programs([net_file], 0), TimingRules())
    locked = (f"signal {name} is locked: {signal.locked}" for name, signal in network.signals.items() if signal.locked)
    notes = (*conversion.notes, *locked)
    write_bytes(directory / "notes.txt", "".join(f"{note}\n" for note in notes).encode())
    config = write_configuration(net_file, directory, network, DURATION_S)
    return UtdfImport(config, conversion.signal_count, conversion.vehicle_count, notes)
