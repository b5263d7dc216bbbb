"""The entry point. Every worker process imports this module too, so its imports are minimal."""

import gc
import os
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack, contextmanager, suppress

from graphtsc.adapters.gc_tuning import raise_gc_threshold
from graphtsc.networks.errors import InputError, TwinError

IN_PROCESS_SUMO_COMMANDS = ("street", "bench")


def main() -> None:
    if sys.version_info >= (3, 15):
        sys.exit("error: graphtsc-twin needs Python 3.14, since torch-geometric 2.8.1 fails on later versions")
    if sys.argv[1:] and sys.argv[1] in IN_PROCESS_SUMO_COMMANDS:
        _restart_with_malloc_tunables()
    # The matrices are small, and the cores are for SUMO. One thread also makes sums reproducible.
    for library in ("OMP", "OPENBLAS", "MKL"):
        os.environ.setdefault(f"{library}_NUM_THREADS", "1")
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # Finding plugins reads every installed package's metadata.
    raise_gc_threshold()
    from graphtsc.twin.cli.app import app

    try:
        with _use_private_temporary_directory():
            app()
    except (TwinError, OSError, BrokenExecutor) as error:
        from graphtsc.adapters.exporters.tables import sanitize_text

        print(f"error: {sanitize_text(str(error))}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    finally:
        # Freezing skips the search for cycles at exit, but triton, which torch imports, reports the rest as leaks.
        if "triton" not in sys.modules:
            gc.freeze()


def _restart_with_malloc_tunables() -> None:
    """glibc reads its tunables only when a process starts. The process keeps its id, and continues if exec fails."""
    from graphtsc.adapters.workers import MALLOC_TUNABLES

    # The arguments differ if another program calls `main`, and that program must not run twice.
    if "GLIBC_TUNABLES" not in os.environ and sys.orig_argv[1:] == sys.argv and sys.argv[0].endswith("graphtsc-twin"):
        with suppress(OSError):
            os.execve(sys.executable, sys.orig_argv, os.environ | {"GLIBC_TUNABLES": MALLOC_TUNABLES})


@contextmanager
def _use_private_temporary_directory() -> Iterator[None]:
    """torch keeps a cache under a predictable name there, and torch-geometric imports modules that it leaves there."""
    with ExitStack() as stack:
        with suppress(OSError):  # Commands that only read the log need no temporary directory.
            directory = tempfile.TemporaryDirectory(prefix="graphtsc-", ignore_cleanup_errors=True)
            stack.callback(setattr, tempfile, "tempdir", tempfile.tempdir)
            tempfile.tempdir = stack.enter_context(directory)
        yield
