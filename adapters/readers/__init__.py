"""Readings from files and messages."""
