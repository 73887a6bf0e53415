"""Rank attention and its building blocks on the GPU. No array may be empty."""

from cupy_kernels._ops.rank.cuda.attention import rank_attention, rank_attention_backward
from cupy_kernels._ops.rank.cuda.building_blocks import expand, merge
from cupy_kernels._ops.rank.cuda.page_views import make_table
from cupy_kernels._ops.rank.cuda.table import check_table

__all__ = [
    "check_table",
    "expand",
    "make_table",
    "merge",
    "rank_attention",
    "rank_attention_backward",
]
