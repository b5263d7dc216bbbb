"""Numba compilation of inner loops."""

import fcntl
import os
import stat
import time
import zlib
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, cast

import numba
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys

LOCK_TIMEOUT_S, LOCK_POLL_INTERVAL_S = 60, 0.02


def jit_compile[Function: Callable[..., Any]](function: Function, **options: bool) -> Function:
    """Compile on first use, cache the result on disk if possible, and release the GIL while it runs."""
    dispatcher = numba.njit(nogil=True, error_model="numpy", **options)(function)
    if not _is_home_private():
        numba.config.CACHE_LOCATOR_CLASSES = "UserProvidedCacheLocator,InTreeCacheLocator"
    if not numba.config.DISABLE_JIT:
        with suppress(RuntimeError):  # No cache directory is writable.
            dispatcher.enable_caching()
            dispatcher._cache._cache_file._version += _hash_sources(Path(function.__code__.co_filename).parent)
            dispatcher._cache.load_overload = partial(_load_overload, dispatcher._cache)
            lock_path = Path(dispatcher._cache._cache_file._index_path).with_suffix(".lock")
            dispatcher.compile = partial(_compile_exclusively, dispatcher.compile, lock_path)
    return cast(Function, dispatcher)


def jit_compile_no_alloc[Function: Callable[..., Any]](function: Function) -> Function:
    """As `jit_compile`, for code that allocates no arrays: it omits reference counting."""
    return jit_compile(function, _nrt=False)


def _compile_exclusively(compile_signature: Callable[[Any], Any], lock_path: Path, signature: Any) -> Any:
    """One process compiles a function, while the others wait to load it from the cache.

    The lock only saves time, so compilation proceeds without it on an error or after `LOCK_TIMEOUT_S`.
    """
    with global_compiler_lock, ExitStack() as stack:
        with suppress(OSError):
            file, deadline_s = stack.enter_context(lock_path.open("a")), time.monotonic() + LOCK_TIMEOUT_S
            while time.monotonic() < deadline_s:
                with suppress(BlockingIOError):
                    fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                time.sleep(LOCK_POLL_INTERVAL_S)
        return compile_signature(signature)


def _load_overload(function_cache: Any, signature: Any, context: Any) -> Any:
    """Numba's own method first loads every implementation that compiling could need, which adds 0.1 s."""
    rtsys.initialize(context)
    with function_cache._guard_against_spurious_io_errors():
        return function_cache._load_overload(signature, context)


@cache
def _hash_sources(directory: Path) -> str:
    """Numba checks only a function's own file, and would otherwise load code that was compiled from older modules."""
    paths = [*sorted(directory.glob("*.py")), Path(__file__).with_name("simd.py")]
    return str(zlib.crc32(b"".join(map(Path.read_bytes, paths))))


def _is_home_private() -> bool:
    """Numba's fallback is ~/.cache, and any user who can write to its cache can run code in this process."""
    try:
        status = Path.home().stat()
    except RuntimeError, OSError:
        return False
    return status.st_uid == os.getuid() and not status.st_mode & stat.S_IWOTH
