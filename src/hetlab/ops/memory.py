"""Keeping the C allocator from returning each epoch's memory to the system."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_VAST = 10_000_000
_BLOCK = 4 << 20

SCALE_FACTOR = ContextVar("scale_factor", default=1)
"""While memory is estimated on a scaled-down graph: how many times larger the real one is."""


@contextmanager
def reusing_memory(extent: int = 0) -> Iterator[None]:
    """Let each epoch reuse the pages that the last one freed, without changing glibc's settings.

    glibc gives back the free top of its heap, and faulting those pages in again takes longer than
    the arithmetic done on them. So the heap is grown by untouched blocks, and only the highest is
    held: the room below it serves all requests, and stays. A graph of a vast `extent`, in nodes
    and edges, gets less room, since the gaps between its tensors would add up to gigabytes.
    """
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    libc.malloc.restype, libc.free.argtypes = ctypes.c_void_p, [ctypes.c_void_p]
    libc.free(libc.malloc(_BLOCK))  # From now on, a block of this size comes from the heap.
    *room, highest = sorted(libc.malloc(_BLOCK) or 0 for _ in range(128 if extent > _VAST else 512))
    for block in room:
        libc.free(block)
    try:
        yield
    finally:
        libc.free(highest)
        libc.malloc_trim(0)
