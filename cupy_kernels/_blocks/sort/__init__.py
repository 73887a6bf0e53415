"""A stable radix sort of item numbers by integer keys. See kernels_cu/common/sort/."""

from cupy_kernels._blocks.sort.keys import KeyLayout, KeySource, index_keys
from cupy_kernels._blocks.sort.radix_sort import RadixSort, RadixSortPlan

__all__ = ["KeyLayout", "KeySource", "RadixSort", "RadixSortPlan", "index_keys"]
