"""Keeping the C allocator from returning each epoch's memory to the system."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_VAST = 10_000_000
_MIB = 1 << 20

MAGNIFICATION = ContextVar("magnification", default=1)
"""While memory is estimated on a miniature: how many times larger the real graph is."""


@contextmanager
def reusing_memory(extent: int = 0) -> Iterator[None]:
    """Let each epoch reuse the pages that the last one freed.

    By default glibc unmaps a large block as soon as it is freed, and faulting its pages in again
    takes longer than the arithmetic done on them. For a graph of a vast `extent`, in nodes and
    edges, only small blocks are kept: the gaps between large ones would add up to gigabytes.
    """
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    # glibc before 2.35 refuses a threshold above 32 MiB, and keeps the smaller one.
    for threshold in (32 * _MIB, (32 if extent > _VAST else 256) * _MIB):
        libc.mallopt(_M_MMAP_THRESHOLD, threshold)
    libc.mallopt(_M_TRIM_THRESHOLD, 2047 * _MIB)
    try:
        yield
    finally:
        libc.mallopt(_M_TRIM_THRESHOLD, 64 * _MIB)
        libc.malloc_trim(0)
