"""Synchro's Universal Traffic Data Format (UTDF), and its conversion to SUMO."""
