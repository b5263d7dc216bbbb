"""The street names of a run's signals."""

from collections import Counter
from functools import lru_cache

from graphtsc.adapters.exporters.logged_roads import restore_roads
from graphtsc.adapters.sql import history
from graphtsc.adapters.sql.database import Database
from graphtsc.adapters.sql.history import Record
from graphtsc.networks.naming import name_signal


def get_signal_names(database: Database, run: Record) -> dict[str, str]:
    """Map each signal's id to a unique name. The name is the id if the run's map names no street there."""
    return _load_names(database, run["id"])


def get_signal_labels(database: Database, run_id: int) -> dict[str, str]:
    """Each name with its id, which the command line takes."""
    names = _load_names(database, run_id).items()
    return {
        signal: name if name == signal or name.endswith(f"({signal})") else f"{name} ({signal})"
        for signal, name in names
    }


@lru_cache(16)
def _load_names(database: Database, run_id: int) -> dict[str, str]:
    roads = history.get_run(database, run_id)["map"].get("roads")
    network = restore_roads(history.get_network(database, run_id), roads)
    names = {signal: name_signal(network, signal) for signal in network.signals}
    counts = Counter(names.values())
    return {signal: f"{name} ({signal})" if counts[name] > 1 else name for signal, name in names.items()}
