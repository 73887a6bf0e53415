"""Planning and launching the passes of the radix sort."""

from collections.abc import Sequence
from math import isqrt
from typing import Any, NamedTuple

from cupy_kernels._blocks.divisor import ceil_div
from cupy_kernels._blocks.sort.keys import KeyLayout, KeySource
from cupy_kernels._runtime.device import Device, device_of
from cupy_kernels._runtime.fusion import PendingLaunch, launch
from cupy_kernels._runtime.kernel import Kernel
from cupy_kernels._types import INT32, Array

THREADS = 128
MAX_DIGIT_BITS = 8
MIN_PARTITION_ITEMS = 512
# From this many items, a launch of its own for the scan pays, since it allows more partitions.
MIN_SCANNED_ITEMS = 2**19
# Such a sort also stages its stores, in tiles of this many items.
TILE_ITEMS = 16 * THREADS


class RadixDigit(NamedTuple):
    shift: int
    bins: int
    is_scanned: int


class RadixSortPlan(NamedTuple):
    passes: int
    digit_bits: int
    partitions: int

    @classmethod
    def of(cls, layout: KeyLayout, device: Device, sm_share: int = 1) -> "RadixSortPlan":
        """A sort that is fused with other kernels aims for one SM in `sm_share`."""
        key_bits = max(2, (layout.key_count - 1).bit_length())
        passes = ceil_div(key_bits, MAX_DIGIT_BITS)
        bits = ceil_div(key_bits, passes)
        # Every partition scans all the histograms, a cost that is quadratic in their number.
        wanted = max(device.sm_count // sm_share, 1, isqrt(layout.items >> bits))
        most = min(ceil_div(layout.items, MIN_PARTITION_ITEMS), 4 * device.sm_count)
        return cls(passes, bits, min(wanted, most))

    @property
    def histogram_size(self) -> int:
        """Of all the partitions together."""
        return self.partitions << self.digit_bits


class RadixSort:
    """Sorts 1 to 2^30 items. Both results are int32.

    `result` has room for 1 + items: how many have a valid key, and then those in order.
    If it has two columns, each item's key is put beside it.
    `offsets` has room for 1 + key_count: where each key starts among them, and then their number.

    `run` does it all. To fuse the first pass with other kernels, give an `sm_share`, launch
    `histogram()`, then `scatter()`, and then call `run(first_pass=1)`.
    """

    def __init__(
        self, source: KeySource, result: Array, offsets: Array | None = None, *, sm_share: int = 0
    ) -> None:
        self._source, self._result, self._offsets = source, result, offsets
        self._device = device_of(result)
        self._plan = RadixSortPlan.of(source.layout, self._device, sm_share or 1)
        self._scans = not sm_share and source.layout.items >= MIN_SCANNED_ITEMS
        if self._scans:
            most = ceil_div(source.layout.items, TILE_ITEMS)
            self._plan = self._plan._replace(partitions=min(most, 16 * self._device.sm_count))
        totals = self._scans << self._plan.digit_bits
        self._histograms = self._device.empty((self._plan.histogram_size + totals,), INT32)
        spare = self._device.empty(result.shape, INT32) if self._plan.passes > 1 else None
        # Pass i reads list i and writes list i + 1. They ping-pong so as to end in `result`.
        self._lists = [None, *(spare if i % 2 else result for i in range(self._plan.passes)[::-1])]

    def histogram(self, index: int = 0, *, threads: int = THREADS) -> PendingLaunch:
        return PendingLaunch(
            self._kernel("radix_sort.cu", "radix_histogram", threads),
            self._plan.partitions,
            4 << self._plan.digit_bits,
            (self._source.data, self._lists[index], self._histograms),
            self._values(index),
        )

    def scatter(self, index: int = 0) -> PendingLaunch:
        source, dest = self._lists[index : index + 2]
        # With one pass, the bins are the keys.
        offsets = self._offsets if self._plan.passes == 1 else None
        return PendingLaunch(
            self._kernel("radix_sort.cu", "radix_scatter", THREADS, kStaged=self._scans),
            self._plan.partitions,
            4 * ((2 + THREADS // 32) * 2**self._plan.digit_bits + 1) + 8 * TILE_ITEMS * self._scans,
            (self._source.data, source, self._histograms, dest, offsets),
            self._values(index) | {"offset_count": 0 if offsets is None else len(offsets)},
        )

    def run(self, first_pass: int = 0, *, then: Sequence[PendingLaunch] = ()) -> None:
        """`then` read the sorted list, and share a launch with the search for its offsets."""
        for index in range(first_pass, self._plan.passes):
            launch(self._device, self.histogram(index))
            if self._scans:
                self._scan()
            launch(self._device, self.scatter(index))
        if self._offsets is not None and self._plan.passes > 1:
            search = PendingLaunch(
                self._kernel("offsets.cu", "segment_offsets", THREADS),
                ceil_div(len(self._offsets), THREADS),
                0,
                (self._source.data, self._result, self._offsets),
                {"layout": self._source.layout},
            )
            then = search, *then
        launch(self._device, *then)

    def _scan(self) -> None:
        bins, partitions = 2**self._plan.digit_bits, self._plan.partitions
        # A block for each bin spreads the strided accesses over more SMs.
        kernel = Kernel("common/sort/scan.cu", "radix_scan", 32)
        kernel.bind(self._device, bins, 32, partitions=partitions, bins=bins)(self._histograms)

    def _kernel(self, file: str, name: str, threads: int, **flags: Any) -> Kernel:
        header, keys, data, _ = self._source
        files, is_keyed = f"{header} common/sort/{file}", self._result.ndim == 2
        return Kernel(files, name, threads, Element=data.dtype, Keys=keys, kKeyed=is_keyed, **flags)

    def _values(self, index: int) -> dict[str, object]:
        bits = self._plan.digit_bits
        return {
            "layout": self._source.layout,
            "digit": RadixDigit(index * bits, 2**bits, self._scans),
        }
