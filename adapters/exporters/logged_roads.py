"""The signalled movements and their edges, which the log stores so that exports can name streets and movements."""

from dataclasses import replace
from typing import Any

from pydantic import TypeAdapter

from graphtsc.networks.roads import Connection, Edge, Movement, Network

_ADAPTER = TypeAdapter(tuple[list[Edge], list[tuple[Movement, tuple[Connection, ...]]], bool])


def dump_roads(network: Network) -> dict[str, Any]:
    movements = [
        (movement, tuple(replace(each, internal_lanes=()) for each in connections))
        for movement, connections in network.movements.items()
        if any(each.signal for each in connections)
    ]
    names = {edge for movement, _ in movements for edge in movement}
    edges = [edge for edge in network.edges.values() if edge.id in names]
    values = _ADAPTER.dump_python((edges, movements, network.is_left_hand), mode="json", exclude_defaults=True)
    return dict(zip(("edges", "movements", "is_left_hand"), values, strict=True))


def restore_roads(network: Network, document: dict[str, Any] | None) -> Network:
    """`network` with the roads that `dump_roads` stored. A run's map may have none."""
    if not document:
        return network
    values = document["edges"], document["movements"], document["is_left_hand"]
    edges, movements, is_left_hand = _ADAPTER.validate_python(values)
    return Network({edge.id: edge for edge in edges}, dict(movements), network.signals, is_left_hand)
