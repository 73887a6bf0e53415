"""grid_sample on the GPU. No array may be empty."""

from math import gcd, prod
from typing import Any, NamedTuple

from cupy_kernels._blocks import dense, pairs
from cupy_kernels._blocks.divisor import Divisor, ceil_div, floor_power_of_two, index_type
from cupy_kernels._blocks.sort import RadixSort, index_keys
from cupy_kernels._ops.grid_sample.problem import (
    MOST_KEYS,
    MOST_POINTS,
    PADDINGS,
    Sampling,
    key_count,
)
from cupy_kernels._runtime.device import device_of
from cupy_kernels._runtime.kernel import Kernel
from cupy_kernels._types import INT32, Array, compute_dtype

THREADS = 128
# With fewer points than this for each SM, several lanes share a point of dgrid.
THREADS_PER_SM = 1024
# A thread holds this many values of a point's corners at once.
CORNER_VALUES = 32
# From this many points for each cell, a warp takes one cell of dx.
DENSE_POINTS = 16


class SampleParams(NamedTuple):
    sizes: list[Divisor]
    cells: Divisor
    points: Divisor
    vectors: Divisor
    channels: int
    count: int  # type: ignore[assignment]
    padding: int
    aligns_corners: int


class _Images(NamedTuple):
    """Two dense arrays in one order, with the shapes of x and y."""

    problem: Sampling
    cells: Array
    points: Array
    is_last: bool

    @property
    def vector(self) -> int:
        if self.is_last:
            return gcd(self.cells.shape[1], dense.widest_pack(self.cells, self.points))
        most = CORNER_VALUES * 4 // max(self.cells.itemsize, 4) >> self.cells.ndim - 2
        return min(floor_power_of_two(self.cells.shape[1]), most)

    @property
    def vectors(self) -> int:
        return ceil_div(self.cells.shape[1], self.vector)

    @property
    def point_count(self) -> int:
        return int(self.points.size // self.points.shape[1])

    @property
    def template(self) -> dict[str, Any]:
        rank = self.cells.ndim - 2
        return {
            "T": self.cells.dtype,
            "Index": index_type(max(self.cells.size, self.points.size, rank * self.point_count)),
            "kRank": rank,
            "kVector": self.vector,
            "kChannelsLast": self.is_last,
        }

    def params(self, count: int) -> SampleParams:
        _, channels, *sizes = self.cells.shape
        return SampleParams(
            list(map(Divisor.of, (*sizes[::-1], 1)[:3])),
            Divisor.of(prod(sizes)),
            Divisor.of(prod(self.points.shape[2:])),
            Divisor.of(self.vectors),
            channels,
            count,
            PADDINGS.index(self.problem.padding),
            self.problem.aligns_corners,
        )


def _order(x: Array) -> list[int]:
    """Complex images are real ones with twice the channels, which must then be last."""
    return dense.channels_last(x) if x.dtype.kind == "c" else dense.image_order(x)


def sample(problem: Sampling, x: Array, grid: Array, y: Array) -> None:
    with pairs.written(y, order := _order(x)) as result:
        images = _Images(problem, pairs.read(x, order), result, order[-1] == 1)
        params = images.params(images.point_count * images.vectors)
        template = images.template | {"Grid": grid.dtype, "kLinear": problem.is_linear}
        kernel = Kernel("grid_sample/sample.cu", "grid_sample", THREADS, **template)
        launch = kernel.bind(device_of(y), ceil_div(params.count, THREADS), THREADS, params=params)
        launch(images.cells, dense.read(grid), result)


def grid_gradient(problem: Sampling, dy: Array, x: Array, grid: Array, dgrid: Array) -> None:
    device, order = device_of(x), _order(x)
    images = _Images(problem, pairs.read(x, order), pairs.read(dy, order), order[-1] == 1)
    params = images.params(images.point_count)
    wanted = 32 if images.is_last else max(THREADS_PER_SM * device.sm_count // params.count, 1)
    lanes = floor_power_of_two(min(wanted, images.vectors, 32))
    template: dict[str, Any] = images.template | {"Grid": grid.dtype, "kLanes": lanes}
    kernel = Kernel("grid_sample/sample.cu", "grid_sample_dgrid", THREADS, **template)
    with dense.written(dgrid) as result:
        launch = kernel.bind(
            device, ceil_div(params.count * lanes, THREADS), THREADS, params=params
        )
        launch(images.points, images.cells, dense.read(grid), result)


def _sorted_points(images: _Images, grid: Array) -> tuple[Array, Array, Array | None]:
    """The points in order of their first corner, where each corner's start, and the fractions."""
    device, count, rank = device_of(grid), images.point_count, grid.shape[-1]
    keys, is_linear = device.empty((count,), INT32), images.problem.is_linear
    fractions = device.empty((count, rank), compute_dtype(grid.dtype)) if is_linear else None
    Kernel(
        "grid_sample/dx.cu",
        "grid_sample_keys",
        THREADS,
        Grid=grid.dtype,
        kRank=rank,
        kLinear=is_linear,
    ).bind(device, ceil_div(count, THREADS), THREADS, params=images.params(count))(
        grid, keys, fractions
    )
    corners = len(grid) * key_count(images.cells.shape[2:])
    points, offsets = device.empty((1 + count,), INT32), device.empty((1 + corners,), INT32)
    RadixSort(index_keys(keys, corners), points, offsets).run()
    return points, offsets, fractions


def _gather_dx(images: _Images, grid: Array) -> None:
    cell_count = images.cells.size // images.cells.shape[1]
    params = images.params(cell_count * images.vectors)
    per_warp = 1 if images.point_count >= DENSE_POINTS * cell_count else 32
    template = images.template | {"kLinear": images.problem.is_linear}
    Kernel("grid_sample/dx.cu", "grid_sample_dx", THREADS, **template).bind(
        device_of(grid),
        ceil_div(params.count, per_warp * THREADS // 32),
        THREADS,
        params=params,
        items_per_warp=per_warp,
    )(images.points, *_sorted_points(images, grid), images.cells)


def image_gradient(problem: Sampling, dy: Array, grid: Array, dx: Array) -> None:
    batch = min(MOST_POINTS // prod(dy.shape[2:]), MOST_KEYS // key_count(dx.shape[2:]))
    with pairs.written(dx, order := _order(dx)) as result:
        dy, grid = pairs.read(dy, order), dense.read(grid)
        for part in (slice(first, first + batch) for first in range(0, len(dx), batch)):
            _gather_dx(_Images(problem, result[part], dy[part], order[-1] == 1), grid[part])
