"""Plans and demand as the GAT's inputs."""

from typing import NamedTuple

import numpy as np

from graphtsc.networks.arrays import Floats, Ints
from graphtsc.networks.batch import PlanBatch
from graphtsc.networks.objective import DELAY, STOPS
from graphtsc.surrogate.flow import FlowModel
from graphtsc.surrogate.training_set import SurrogateParameters

NODE_FEATURES, EDGE_FEATURES, LINK_FEATURES = 24, 6, 8
MAX_SPLITS, MAX_APPROACHES = 6, 8
TYPICAL_MEASURES = np.array([30.0, 0.7, 100.0])
"""A vehicle's measures on a link, which a GAT without the flow model scales."""


class GatInputs(NamedTuple):
    """The first axis of `nodes`, `edges`, `links` and `base` is the plan."""

    nodes: Floats
    edges: Floats
    links: Floats
    base: Floats
    """The measures that the GAT multiplies."""
    ends: Ints
    link_signal: Ints


def build_gat_inputs(model: FlowModel, plans: PlanBatch, parameters: SurrogateParameters) -> GatInputs:
    loads, layout = model.loads, model.layout
    count, size, flow_vps = len(plans), len(layout.signals), loads.link_flow_vps
    saturation: Floats
    if parameters.gat_only:
        base = np.tile(flow_vps[:, None] * TYPICAL_MEASURES, (count, 1, 1))
        saturation = np.zeros((count, len(flow_vps)))
    else:
        base, saturation = model.compute_measures(plans, parameters.calibration)
    per_vehicle = base / (flow_vps[:, None] + 1e-9)
    saturation = np.minimum(saturation, 2)
    cycles_s = layout.compute_cycles_s(plans)
    log_delay = np.log1p(per_vehicle[..., DELAY]) - 3
    shares = plans.durations_s / cycles_s[:, layout.phase_signal]
    nodes = np.zeros((count, size, NODE_FEATURES), np.float32)
    nodes[..., 0], nodes[..., 1] = cycles_s / 60 - 1.5, plans.periods_s > cycles_s + 0.5
    green_shares = np.zeros((count, len(flow_vps)))
    first_link = np.searchsorted(loads.link_signal, np.arange(size + 1))
    for index, signal in enumerate(layout.signals):
        link_slice, greens = slice(first_link[index], first_link[index + 1]), signal.adjustable[:MAX_SPLITS]
        links, flows = loads.network.links[link_slice], flow_vps[link_slice]
        node, own_shares = nodes[:, index], shares[:, layout.get_phase_slice(index)]
        node[:, 2 : 2 + len(greens)] = 3 * own_shares[:, list(greens)]
        node[:, 8 : 8 + min(len(flows), MAX_APPROACHES)] = 6 * flows[:MAX_APPROACHES]
        lanes = sum(len(link.lanes) for link in links)
        approaches = len({link.edge for link in links})
        node[:, 16:21] = len(greens) / 4, flows.sum(), approaches / 4, lanes / 12, bool(signal.locked)
        node[:, 21] = own_shares[:, list(signal.adjustable)].sum(axis=1)
        node[:, 22] = log_delay[:, link_slice] @ flows / (flows.sum() + 1e-9)
        node[:, 23] = saturation[:, link_slice].max(axis=1, initial=0)
        signal_model = loads.network.signal_models[signal.id]
        for column, link in enumerate(links, first_link[index]):
            link_index = loads.network.movements[link.edge, link.exits[0]][0].link_index
            green_shares[:, column] = own_shares @ np.array(signal_model.get_green_mask([link_index]), float)
    lane_counts = np.array([len(link.lanes) for link in loads.network.links])
    lengths = np.log(np.array([loads.network.edges[link.edge].length_m for link in loads.network.links]) / 100) / 2
    predicted = log_delay, per_vehicle[..., STOPS], saturation, green_shares
    constant = 6 * flow_vps / lane_counts, lane_counts / 2, lengths, loads.link_length_m / 500
    link_features = np.stack(np.broadcast_arrays(*predicted, *constant), axis=-1).astype(np.float32)
    edges, ends = _build_edge_features(model, plans)
    return GatInputs(nodes, edges, link_features, base.astype(np.float32), ends, loads.link_signal)


def _build_edge_features(model: FlowModel, plans: PlanBatch) -> tuple[Floats, Ints]:
    """Each road in both directions, because queues propagate upstream."""
    arcs = model.loads.arcs
    source, target = np.array([(arc.source, arc.target) for arc in arcs], np.int64).reshape(-1, 2).T
    flow_vps, time_s, length_m = np.array([(arc.flow_vps, arc.time_s, arc.length_m) for arc in arcs]).reshape(-1, 3).T
    in_step = plans.periods_s[:, source] == plans.periods_s[:, target]
    angle = 2 * np.pi * (plans.offsets_s[:, target] - plans.offsets_s[:, source] - time_s) / plans.periods_s[:, target]
    columns = 5 * flow_vps, time_s / 30, np.log(length_m / 200 + 0.01), in_step * np.sin(angle), in_step * np.cos(angle)
    both = [np.stack(np.broadcast_arrays(*columns, direction), axis=-1) for direction in (1, -1)]
    return np.concatenate(both, axis=1).astype(np.float32), np.array([[*source, *target], [*target, *source]], np.int64)
