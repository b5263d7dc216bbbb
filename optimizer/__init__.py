"""GRAPH-TSC: the search for a signal plan on a surrogate."""
