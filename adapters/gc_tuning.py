"""Garbage collector settings."""

import gc


def raise_gc_threshold() -> None:
    """Collect less often: the process holds millions of long-lived objects, and creates few reference cycles."""
    gc.set_threshold(100_000, 5, 5)
