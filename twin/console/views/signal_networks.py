"""A run's signals, each with only its own roads, so that describing one does not take longer in a large network."""

from functools import lru_cache

from graphtsc.adapters.exporters.logged_roads import restore_roads
from graphtsc.adapters.sql import history
from graphtsc.adapters.sql.database import Database
from graphtsc.networks.errors import InputError
from graphtsc.networks.roads import Connection, Movement, Network


def get_signal_network(database: Database, run_id: int, signal: str) -> Network:
    """A network of one signal. It has no edges if the run's map has no roads, as in a log of schema 0001."""
    if not (network := _split_network(database, run_id).get(signal)):
        raise InputError(f"run {run_id} has no signal {signal!r}")
    return network


@lru_cache(4)
def _split_network(database: Database, run_id: int) -> dict[str, Network]:
    roads = history.get_run(database, run_id)["map"].get("roads")
    network = restore_roads(history.get_network(database, run_id), roads)
    movements: dict[str, dict[Movement, tuple[Connection, ...]]] = {name: {} for name in network.signals}
    for movement, connections in network.movements.items():
        for name in {each.signal for each in connections if each.signal}:
            movements[name][movement] = tuple(each for each in connections if each.signal == name)
    return {
        name: Network(
            {edge: network.edges[edge] for movement in own for edge in movement},
            own,
            {name: network.signals[name]},
            network.is_left_hand,
        )
        for name, own in movements.items()
    }
