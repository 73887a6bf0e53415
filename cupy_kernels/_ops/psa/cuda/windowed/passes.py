"""The windowed path's passes. Masks link each tile only to its patch: the tile plus a halo.

    y[tile of targets] = x[patch] @ P[patch, tile] + outside weight * sum of the other x
    dx[tile of sources] = dy[patch] @ P[tile, patch]^T + sum of the other outside weight * dy
    dP[tile of owners, patch] = dy[tile]^T @ x[patch], or x[tile]^T @ dy[patch] to distribute

So every tile writes results of its own, and nothing is added up across tiles. Each line is one
batched GEMM, or one for each chunk of the tiles. The functions require a non-empty `x`.
"""

from cupy_kernels._blocks import dense
from cupy_kernels._ops.psa.cuda import split_k
from cupy_kernels._ops.psa.cuda.windowed import kernels
from cupy_kernels._ops.psa.cuda.windowed.plan import HaloTiling, make_plan
from cupy_kernels._ops.psa.problem import Kept, Psa
from cupy_kernels._runtime.device import device_of
from cupy_kernels._types import FLOAT64, Array


class _WindowedPass:
    """The steps of both passes. They take contiguous features, and attention of any strides."""

    def __init__(self, problem: Psa, x: Array, attention: Array, saved: Kept | None) -> None:
        self.problem, self.attention, self.device = problem, attention, device_of(x)
        self.images, self.channels = x.shape[:2]
        self.plan = plan = make_plan(problem, x.dtype, self.images, self.channels)
        self.patches = self.empty(plan.tiles_per_chunk * self.channels * plan.split.padded_k)
        self.matrices = self.empty(plan.tiles_per_chunk * plan.split.padded_k * plan.tile_pixels)
        self.stats = saved.statistics if saved else None
        if problem.softmax and not saved:
            self.stats = self.empty(self.images, problem.window.pixels, 2)
            kernels.find_softmax_stats(problem, attention, self.stats)

    def empty(self, *shape: int) -> Array:
        return self.device.empty(shape, self.plan.dtype)

    def sum_margins(
        self, tiling: HaloTiling, features: Array, weighted: bool
    ) -> tuple[Array, Array]:
        """The sums above and below the patches, and those to their left and right."""
        (rows, cols), planes = tiling, self.images * self.channels
        ends = self.device.empty((planes, 2, rows.tiles + 1, cols.size), FLOAT64)
        sides = self.device.empty((planes, 2, cols.tiles + 1), FLOAT64)
        matrices = features.reshape(planes, rows.size, cols.size)
        scale = 1 / self.problem.window.headroom
        kernels.sum_margins(
            rows, matrices, self.stats, ends, self.channels, weighted=weighted, scale=scale
        )
        whole_columns = ends[:, 0, -1:].transpose(0, 2, 1)
        kernels.sum_margins(cols, whole_columns, None, sides, self.channels, weighted=False)
        return ends, sides

    def attend(self, features: Array, result: Array, *, to_targets: bool) -> None:
        """y from x, or dx from dy. Only the last launch writes `result`."""
        problem, plan, stats = self.problem, self.plan, self.stats
        tiling = HaloTiling.of(
            problem.window, plan.tile, tiles_own=to_targets != problem.distribute
        )
        slices, length = plan.split
        products = self.empty(plan.tiles, self.channels, plan.tile_pixels)
        for chunk in plan.chunks():
            patches = dense.start_of(self.patches, chunk.length, slices, self.channels, length)
            weights = dense.start_of(
                self.matrices, chunk.length, plan.split.padded_k, plan.tile_pixels
            )
            kernels.expand(
                problem, tiling, chunk, self.attention, stats, weights, tiles_are_targets=to_targets
            )
            kernels.pack(tiling, chunk, features, patches, patches=True)
            out = products[chunk.first : chunk.first + chunk.length]
            split_k.multiply_slices(patches, weights, out, tf32=problem.tf32)
        # The outside weight is a target's, so it comes after the sums for y and before for dx.
        margins = self.sum_margins(tiling, features, weighted=not to_targets)
        scale = problem.window.headroom
        with dense.written(result) as written:
            kernels.assemble(
                tiling, products, margins, stats, written, weighted=to_targets, scale=scale
            )

    def find_deltas(self, x: Array, dy: Array, saved: Kept | None) -> Array:
        y = dense.read(saved.y) if saved else self.device.empty(x.shape, x.dtype)
        if not saved:
            self.attend(x, y, to_targets=True)
        deltas = self.empty(self.images, self.problem.window.pixels)
        kernels.find_deltas(self.problem, dy, y, deltas)
        return deltas

    def fold(self, x: Array, dy: Array, deltas: Array | None, dattention: Array) -> None:
        problem, plan = self.problem, self.plan
        tiling = HaloTiling.of(problem.window, plan.tile, tiles_own=True)
        of_owners, of_others = (x, dy) if problem.distribute else (dy, x)
        splits = split_k.is_needed(problem, x.dtype, self.channels, over_pixels=False)
        buffer = self.empty(plan.tiles_per_chunk, plan.tile_pixels, self.channels)
        for chunk in plan.chunks():
            tiles = buffer[: chunk.length]
            patches = dense.start_of(self.patches, chunk.length, self.channels, plan.patch_pixels)
            gradient = dense.start_of(
                self.matrices, chunk.length, plan.tile_pixels, plan.patch_pixels
            )
            kernels.pack(tiling, chunk, of_owners, tiles, patches=False)
            kernels.pack(tiling, chunk, of_others, patches, patches=True)
            split_k.multiply(tiles, patches, gradient, tf32=problem.tf32, splits=splits)
            kernels.fold(
                problem, tiling, chunk, gradient, self.attention, self.stats, deltas, dattention
            )


def psa(problem: Psa, x: Array, attention: Array, y: Array) -> Kept:
    work = _WindowedPass(problem, x, attention, None)
    work.attend(dense.read(x), y, to_targets=True)
    return Kept(y, statistics=work.stats)


def psa_backward(
    problem: Psa,
    dy: Array,
    x: Array,
    attention: Array,
    saved: Kept | None,
    dx: Array | None,
    dattention: Array | None,
) -> None:
    work, dy = _WindowedPass(problem, x, attention, saved), dense.read(dy)
    if dx is not None:
        work.attend(dy, dx, to_targets=False)
    if dattention is not None:
        x = dense.read(x)
        deltas = work.find_deltas(x, dy, saved) if problem.softmax else None
        work.fold(x, dy, deltas, dattention)
