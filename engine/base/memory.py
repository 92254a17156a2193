"""How much a process keeps for reuse as it meets ever new shapes of tensor, and what it gives back."""

import ctypes
import os
import platform

KERNEL_CACHES = {"ONEDNN_PRIMITIVE_CACHE_CAPACITY": "768", "LRU_CACHE_CAPACITY": "768"}
TRAINING_KERNELS = "16384"  # enough for a forward and a backward pass at every rounded length
LARGEST_REUSED_BYTES = 2**25  # the most that glibc allows
KEPT_FREE_BYTES = 2**27

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h


def bound_kernel_caches() -> None:
    """PyTorch compiles CPU kernels of 0.6 MB for each shape, and would keep 1,024 of each kind.

    These hold what a Zipformer needs for sentences. A size is read only at first use.
    """
    for variable, capacity in KERNEL_CACHES.items():
        os.environ.setdefault(variable, capacity)


def widen_kernel_caches() -> None:
    """For a process that keeps coming back to some dozens of shapes. It must come before any kernel runs."""
    for variable in KERNEL_CACHES:
        os.environ.setdefault(variable, TRAINING_KERNELS)


def reuse_free_memory() -> None:
    """glibc would hand each large tensor's pages back to the system, and fault them in for the next."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, LARGEST_REUSED_BYTES)
        libc.mallopt(_M_TRIM_THRESHOLD, KEPT_FREE_BYTES)


def release_free_memory() -> None:
    """Kernels and other small things that last are strewn over glibc's heap, and stop it shrinking."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
