"""Run kernels on several cores.

Work is cut into pieces that do not depend on the number of threads, and results come back in
order, so that every answer is the same on any number of cores.
"""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

from skycounts.core.errors import InputError

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_local = threading.local()


def thread_count() -> int:
    """The threads that work may use: `use_threads`, else SKYCOUNTS_THREADS, else every core."""
    if chosen := getattr(_local, "count", None):
        return int(chosen)
    if setting := os.environ.get("SKYCOUNTS_THREADS"):
        if not setting.isdecimal() or int(setting) < 1:
            raise InputError(f"SKYCOUNTS_THREADS must be a positive integer, not '{setting}'.")
        return int(setting)
    if hasattr(os, "sched_getaffinity"):  # honours a batch system's share of the machine
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@contextmanager
def use_threads(count: int | None) -> Iterator[None]:
    """Limit the work started inside this block to `count` threads. None changes nothing.

    Results do not depend on the number of threads.

    Examples
    --------
    >>> with use_threads(1):
    ...     thread_count()
    1
    """
    previous = getattr(_local, "count", None)
    _local.count = count or previous
    try:
        yield
    finally:
        _local.count = previous


@cache
def _pool(count: int, process: int) -> ThreadPoolExecutor:
    # Keyed by process, because a forked child inherits the pool without its threads.
    return ThreadPoolExecutor(count, initializer=lambda: setattr(_local, "count", 1))


def thread_map(function: Callable[[_Item], _Result], items: Iterable[_Item]) -> list[_Result]:
    """`function` of each item, in order. Nested calls run on their caller's thread."""
    work = list(items)
    count = thread_count()
    if count == 1 or len(work) <= 1:
        return [function(item) for item in work]
    return list(_pool(count, os.getpid()).map(function, work))


def pieces(length: int, size: int) -> list[slice]:
    """Consecutive slices of at most `size` items that cover `range(length)`."""
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


class _BlasLimit:
    """Counts its users, because the limit is one for the whole process."""

    lock, users = threading.Lock(), 0
    limiter: Any = None


@cache
def _blas() -> Any:
    import numpy  # noqa: F401  (its BLAS must be loaded to be found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """BLAS threads would fight ours for the cores, and could make sums depend on their number."""
    with _BlasLimit.lock:
        _BlasLimit.users += 1
        if _BlasLimit.users == 1:
            _BlasLimit.limiter = _blas().limit(limits=1, user_api="blas")
    try:
        yield
    finally:
        with _BlasLimit.lock:
            _BlasLimit.users -= 1
            if _BlasLimit.users == 0:
                _BlasLimit.limiter.restore_original_limits()
