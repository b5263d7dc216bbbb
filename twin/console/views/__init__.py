"""Queries and text formats that present the log to operators."""
