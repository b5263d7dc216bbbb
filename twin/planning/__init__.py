"""Searching, learning and checking in SUMO: shared by the daemon, `optimize` and `train`."""
