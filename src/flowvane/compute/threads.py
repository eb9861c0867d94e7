"""Runs independent tasks on all cores, with results that do not depend on how many there are."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any, TypeVar

import polars as pl
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_ITEMS_UNDER_WAY = 3

_state = threading.local()


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(pl.thread_pool_size(), thread_name_prefix="flowvane", initializer=_mark_as_in_pool)


def _mark_as_in_pool() -> None:
    """A thread of the pool runs nested tasks itself, as waiting for the pool could wait for ever."""
    _state.in_pool = True


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def in_order(function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """`map` on threads. Only a few results wait at a time, as each may be a large matrix."""
    if len(items) < 2 or getattr(_state, "in_pool", False):
        yield from map(function, items)
        return
    waiting: deque[Future[Result]] = deque()
    for item in items:
        waiting.append(_pool().submit(function, item))
        if len(waiting) > 2 * pl.thread_pool_size():
            yield waiting.popleft().result()
    while waiting:
        yield waiting.popleft().result()


_blas = cache(ThreadpoolController)
_blas_lock = threading.Lock()
_blas_limit = ExitStack()
_blas_users = 0


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS on one thread: blocks already fill the cores, and its rounding varies with its thread count."""
    global _blas_users
    with _blas_lock:
        if not _blas_users:
            _blas_limit.enter_context(_blas().limit(limits=1, user_api="blas"))
        _blas_users += 1
    try:
        yield
    finally:
        with _blas_lock:
            _blas_users -= 1
            if not _blas_users:
                _blas_limit.close()


def one_ahead(items: Iterable[Item]) -> Iterator[Item]:
    """The same items, with the next one made on another thread while the caller works on this one."""
    source = iter(items)
    done = object()
    with ThreadPoolExecutor(1, thread_name_prefix="flowvane-ahead") as pool:
        item: Any = next(source, done)
        while item is not done:
            coming = pool.submit(next, source, done)
            yield item
            item = coming.result()


def in_two_stages(first: Callable[[Item], Result], second: Callable[[Result], None], items: Iterable[Item]) -> None:
    """`second(first(item))` for each item in order, with a thread for each stage, while the caller makes the items."""
    waiting: deque[Future[None]] = deque()
    with ExitStack() as stack:
        pools = [ThreadPoolExecutor(1, thread_name_prefix=f"flowvane-stage-{number}") for number in (1, 2)]
        for pool in pools:
            stack.callback(pool.shutdown, cancel_futures=True)
        for item in items:
            waiting.append(pools[1].submit(lambda result: second(result.result()), pools[0].submit(first, item)))
            while len(waiting) > _MOST_ITEMS_UNDER_WAY or (waiting and waiting[0].done()):
                waiting.popleft().result()
        for task in waiting:
            task.result()
