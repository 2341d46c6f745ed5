"""Keeping the memory of one step for the next, as torch does by itself on a GPU."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_FAST_BINS, _TRIM_THRESHOLD, _MMAP_THRESHOLD = 1, -1, -3  # of glibc's mallopt
LARGEST_ON_HEAP, _LEAST_RETURNED = 32 * 2**20, 2**17


def keep_freed_memory() -> None:
    """By default glibc hands freed tensors back to the system, and every step faults their pages in again."""
    if glibc := _glibc():
        glibc.mallopt(_FAST_BINS, 0)  # whose scraps keep freed neighbours from joining
        glibc.mallopt(_MMAP_THRESHOLD, LARGEST_ON_HEAP)
        glibc.mallopt(_TRIM_THRESHOLD, 2**31 - 1)


@contextmanager
def returning_freed_memory() -> Iterator[None]:
    """For a pass that is taken only once, and is to leave no heap behind."""
    if glibc := _glibc():
        glibc.mallopt(_MMAP_THRESHOLD, _LEAST_RETURNED)
    try:
        yield
    finally:
        keep_freed_memory()
        if glibc:
            glibc.malloc_trim(0)


def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
