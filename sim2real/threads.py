"""One budget of threads for the whole library."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def available() -> int:
    """The cores that this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@cache
def _pool(workers: int, process: int) -> ThreadPoolExecutor:
    # Keyed by process id, because a forked child inherits the pool but not its threads.
    return ThreadPoolExecutor(workers, thread_name_prefix="sim2real")


def spread(function: Callable[[T], R], items: Sequence[T], threads: int) -> list[R]:
    """`function` of each item, in order, on `threads` threads of which the caller's is one."""
    if threads == 1:
        return [function(item) for item in items]
    pool = _pool(threads - 1, os.getpid())
    futures = {i: pool.submit(function, item) for i, item in enumerate(items) if i % threads}
    try:
        own = {i: function(items[i]) for i in range(0, len(items), threads)}
        return [own[i] if i in own else futures[i].result() for i in range(len(items))]
    finally:
        for future in futures.values():
            future.cancel()


@contextmanager
def serial_algebra() -> Iterator[None]:
    """Hold BLAS to one thread: our matrices are small, and its rounding depends on the count."""
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1):
        yield
