"""Inputs and floors for operators that are bound by memory, and how much of it work takes."""

import gc
from contextlib import closing
from functools import partial

import cupy
import torch

from benchmarks.case import Tensor
from benchmarks.timing import Work
from cupy_kernels._runtime.device import current_device
from cupy_kernels._runtime.private_pool import PrivatePool
from cupy_kernels._types import Array, Shape

PRECISIONS = ("float32", "float16")


def title(shape: Shape, is_channels_last: bool = False) -> str:
    return "x".join(map(str, shape)) + ", channels-last" * is_channels_last


def normal_input(shape: Shape, is_channels_last: bool = False) -> list[Tensor]:
    x = torch.randn(shape, device="cuda")
    return [x.contiguous(memory_format=torch.channels_last) if is_channels_last else x]


def copy_of(traffic: int) -> Work:
    """A copy of random data that reads and writes `traffic` bytes in all."""
    size = traffic // 2
    source = cupy.from_dlpack(torch.randn(-(-size // 4), device="cuda"))
    dest = cupy.empty(size, "uint8")
    return partial(dest.data.copy_from_device_async, source.data, size)


def peak_bytes(work: Work) -> int:
    """What a new pool grows to in a second call, results included."""
    work()
    with closing(PrivatePool(current_device())) as pool, cupy.cuda.using_allocator(pool.malloc):
        work()
        cupy.cuda.Device().synchronize()
        return int(pool.blocks.total_bytes())


def peak_in_use(work: Work) -> int:
    """The most bytes that either library's new arrays take at once, results included."""
    pool, sizes = PrivatePool(current_device()), [0]

    def allocate(size: int) -> object:
        pointer = pool.malloc(size)
        sizes.append(pool.blocks.used_bytes())
        return pointer

    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    with closing(pool), cupy.cuda.using_allocator(allocate):
        work()
        torch.cuda.synchronize()
    return int(max(sizes) + torch.cuda.max_memory_allocated() - before)


def make_room() -> None:
    """Empty both libraries' pools once a third of the GPU is taken: neither can use the other's.

    Raises if a fault has left the GPU unusable.
    """
    torch.cuda.synchronize()
    free, total = torch.cuda.mem_get_info()
    if 3 * free < 2 * total:
        gc.collect()
        torch.cuda.empty_cache()
        cupy.get_default_memory_pool().free_all_blocks()


def floors(forward: int, backward: int, saved: int = 0) -> dict[str, Work]:
    """From the bytes that each pass must move, and those that one hands to the other."""
    traffic = {
        "forward": forward,
        "backward": backward + saved,
        "both": forward + backward + 2 * saved,
    }
    return {stage: copy_of(size) for stage, size in traffic.items()}


def same_size_floors(x: Array, *parameters: Array) -> dict[str, Work]:
    """x gives y, and x and dy give dx, all of one size."""
    return floors(2 * x.nbytes, 3 * x.nbytes)
