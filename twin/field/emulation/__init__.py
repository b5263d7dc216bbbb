"""Emulated NTCIP 1202 controllers for the signals of the simulated street."""
