"""Limits the threads of numpy and torch, which spin while they wait for each other."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

HALF_CORE_COUNT = max(1, (os.cpu_count() or 1) // 2)
_controller = cache(ThreadpoolController)


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread. Between small products, idle threads double the CPU time."""
    with _controller().limit(limits=1, user_api="blas"):
        yield


@contextmanager
def limit_torch_threads(max_threads: int) -> Iterator[None]:
    """Limit torch's threads. With one per core, any other busy process slows it severalfold."""
    import torch

    previous_count = torch.get_num_threads()
    torch.set_num_threads(min(max_threads, previous_count))
    try:
        yield
    finally:
        torch.set_num_threads(previous_count)
