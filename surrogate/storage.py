"""Model files: safetensors, which holds no executable code, with a hash of the network."""

import hashlib
import json
from itertools import compress
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file, save

from graphtsc.networks.arrays import Bools, Floats
from graphtsc.networks.batch import PlanBatch
from graphtsc.networks.errors import InputError
from graphtsc.networks.roads import Network
from graphtsc.surrogate.flow import Calibration, FlowModel
from graphtsc.surrogate.training_set import SurrogateParameters, TrainingSet

FORMAT = "graphtsc-surrogate-1"
RUN_KEYS = ("runs.durations_s", "runs.offsets_s", "runs.periods_s", "runs.measured", "runs.delays_s")


def hash_network(network: Network, link_mask: Bools | None = None) -> str:
    """Hash the signals' lanes and phase states, but not their timings. `link_mask` selects some of the links."""
    selected = network.links if link_mask is None else compress(network.links, link_mask)
    links = [(link.signal, link.edge, link.lanes, link.exits) for link in selected]
    states = [[phase.state for phase in signal.program.phases] for signal in network.signals.values()]
    return hashlib.sha256(json.dumps([links, states]).encode()).hexdigest()


def serialize_model(
    parameters: SurrogateParameters, network: Network, training_set: TrainingSet | None = None
) -> bytes:
    """Include the runs of `training_set`, if given, so that training can resume."""
    arrays = {f"gat.{name}": values for name, values in (parameters.weights or {}).items()}
    arrays |= {"capacity": parameters.calibration.capacity, "extra_delay_s": parameters.calibration.extra_delay_s}
    metadata = {"format": FORMAT, "network": hash_network(network)}
    metadata |= {"version": str(parameters.version), "gat_only": str(parameters.gat_only)}
    if training_set:
        run_arrays = *training_set.plans.arrays, training_set.measured, training_set.delays_s
        arrays |= zip(RUN_KEYS, run_arrays, strict=True)
        arrays["runs.flow_vps"] = training_set.model.loads.link_flow_vps
    return save({name: np.ascontiguousarray(a) for name, a in arrays.items()}, metadata)


def read_model(path: Path, network: Network) -> SurrogateParameters:
    try:
        with safe_open(path, "np") as file:
            metadata, arrays = file.metadata() or {}, {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, OSError) as error:
        raise InputError(f"{path}: not a model that `graphtsc-twin train` wrote ({error})") from None
    if metadata.get("format") != FORMAT:
        raise InputError(f"{path}: its format is {metadata.get('format')!r}, and this version reads {FORMAT!r}")
    if metadata["network"] != hash_network(network):
        is_stored = np.array([not network.signals[link.signal].program.rings for link in network.links], bool)
        if metadata["network"] != hash_network(network, is_stored):
            raise InputError(f"{path}: was trained on another network, or its lanes or phases have changed since")
        arrays = _add_missing_links(arrays, is_stored)
    weights = {name.removeprefix("gat."): values for name, values in arrays.items() if name.startswith("gat.")}
    calibration = Calibration(arrays["capacity"], arrays["extra_delay_s"])
    return SurrogateParameters(int(metadata["version"]), calibration, weights or None, metadata["gat_only"] == "True")


def _add_missing_links(arrays: dict[str, Floats], is_stored: Bools) -> dict[str, Floats]:
    """A file may omit the links of ring-barrier controllers. They get the values of an untrained model."""
    completed = dict(arrays)
    for name, neutral in (("capacity", 1), ("extra_delay_s", 0), ("gat.memory", 0)):
        if name in arrays:
            completed[name] = np.full((len(is_stored), *arrays[name].shape[1:]), neutral, arrays[name].dtype)
            completed[name][is_stored] = arrays[name]
    return completed


def read_training_set(path: Path, model: FlowModel) -> TrainingSet | None:
    """Return the stored runs, if they cover every link. `read_model` must have validated the file."""
    arrays = load_file(path)
    if RUN_KEYS[0] not in arrays or arrays["runs.flow_vps"].shape != model.loads.link_flow_vps.shape:
        return None
    if not np.allclose(arrays["runs.flow_vps"], model.loads.link_flow_vps):
        raise InputError(f"{path}: was trained under another demand: pass it as --model with a new --out")
    durations_s, offsets_s, periods_s, measured, delays_s = (arrays[name] for name in RUN_KEYS)
    if durations_s.shape[1] != len(model.layout.base_durations_s):
        raise InputError(f"{path}: was trained under other timing rules: pass it as --model with a new --out")
    return TrainingSet(model, PlanBatch(durations_s, offsets_s, periods_s), measured, delays_s)
