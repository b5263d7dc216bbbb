"""Offline analyses: the GRAPH-TSC paper's study, the reports of `check` and `optimize`, and the demo's recording."""
