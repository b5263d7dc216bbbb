"""Estimation of demand from readings, and detection of changes and faults."""
