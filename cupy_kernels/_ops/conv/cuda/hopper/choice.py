"""Which products the GEMM for sm_90a can take, and where it beats the other one."""

from math import prod
from typing import NamedTuple

from cupy_kernels._blocks.divisor import MOST_SHORT_INDEX
from cupy_kernels._ops.conv.cuda.hopper import boxes, sources
from cupy_kernels._ops.conv.cuda.roles import Roles
from cupy_kernels._runtime.device import device_of

# Channels are padded to whole stages, and must be this share of them.
LEAST_FULLNESS = 0.6


class Least(NamedTuple):
    """Measured on an H100. `products` are for each multiprocessor, and `uses` are the products for
    each element of the copies that the other GEMM does without.
    """

    cols: int
    products: int
    uses: int


WHOLE = Least(48, 2**19, 512)
SPLIT = Least(24, 2**21, 192)


def can_take(work: Roles) -> bool:
    if work.groups > 1 or work.source.array.itemsize > 4 or not work.all_phases:
        return False
    products = work._replace(source=boxes.in_stages(work.source)).products
    sizes = *work.source.shape, work.cols, *map(max, products)
    return max(sizes) <= MOST_SHORT_INDEX and boxes.can_gather(work.all_phases)


def _added_copies(work: Roles, is_pointwise: bool, splits: bool) -> int:
    left, right = work.source, work.right
    adds_left = left.is_packed(is_pointwise) and not sources.left_reading(left, is_pointwise)
    adds_right = right.is_packed(work.is_for_weights) and not sources.right_reading(work, splits)
    return adds_left * prod(left.shape) + adds_right * prod(right.shape)


def pays(work: Roles, is_pointwise: bool, splits: bool) -> bool:
    least, source = SPLIT if splits else WHOLE, work.source
    products = sum(map(prod, work.products)) * work.cols
    return (
        source.channels >= LEAST_FULLNESS * boxes.in_stages(source).channels
        and work.cols >= least.cols
        and products >= least.products * device_of(source.array).sm_count
        and products >= least.uses * _added_copies(work, is_pointwise, splits)
    )
