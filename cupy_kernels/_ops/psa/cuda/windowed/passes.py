"""PSA's passes, tile by tile. A mask links each tile only to the patch around it.

    y[tile of targets] = x[patch] @ P[patch, tile] + outside weight * sum of the other x
    dx[tile of sources] = dy[patch] @ P[tile, patch]^T + sum of the other outside weight * dy
    dP[tile of owners, patch] = dy[tile]^T @ x[patch], or x[tile]^T @ dy[patch] to distribute

So every tile writes results of its own, and nothing is added up across tiles. Each line is one
batched product, or one for each part of the tiles. The functions require a non-empty `x`.
"""

from typing import NamedTuple

from cupy_kernels._blocks import dense
from cupy_kernels._ops.psa.cuda import split_k
from cupy_kernels._ops.psa.cuda.windowed import kernels
from cupy_kernels._ops.psa.cuda.windowed.plan import Cover, make_plan
from cupy_kernels._ops.psa.problem import Psa
from cupy_kernels._runtime.device import device_of
from cupy_kernels._types import FLOAT64, Array


class Saved(NamedTuple):
    """What the forward pass leaves for the backward pass: two numbers a pixel, for a softmax."""

    y: Array
    shares: Array | None


class _Pass:
    """The steps of both passes. They take contiguous features, and attention of any strides."""

    def __init__(self, problem: Psa, x: Array, attention: Array, saved: Saved | None) -> None:
        self.problem, self.attention, self.device = problem, attention, device_of(x)
        self.images, self.channels = x.shape[:2]
        self.plan = plan = make_plan(problem, x.dtype, self.images, self.channels)
        self.patches = self.empty(plan.tiles_per_part * self.channels * plan.split.depth)
        self.matrices = self.empty(plan.tiles_per_part * plan.split.depth * plan.tile_pixels)
        self.shares = saved.shares if saved else None
        if problem.softmax and not saved:
            self.shares = self.empty(self.images, problem.window.pixels, 2)
            kernels.find_shares(problem, attention, self.shares)

    def empty(self, *shape: int) -> Array:
        return self.device.empty(shape, self.plan.dtype)

    def sum_margins(self, cover: Cover, features: Array, weighs: bool) -> tuple[Array, Array]:
        """The sums above and below the patches, and those to their left and right."""
        (rows, cols), planes = cover, self.images * self.channels
        ends = self.device.empty((planes, 2, rows.tiles + 1, cols.size), FLOAT64)
        sides = self.device.empty((planes, 2, cols.tiles + 1), FLOAT64)
        matrices = features.reshape(planes, rows.size, cols.size)
        scale = 1 / self.problem.window.headroom
        kernels.sum_margins(
            rows, matrices, self.shares, ends, self.channels, weighs=weighs, scale=scale
        )
        whole_columns = ends[:, 0, -1:].transpose(0, 2, 1)
        kernels.sum_margins(cols, whole_columns, None, sides, self.channels, weighs=False)
        return ends, sides

    def attend(self, features: Array, result: Array, *, to_targets: bool) -> None:
        """y from x, or dx from dy. Only the last launch writes `result`."""
        problem, plan, shares = self.problem, self.plan, self.shares
        cover = Cover.of(problem.window, plan.tile, tiles_own=to_targets != problem.distribute)
        slices, length = plan.split
        products = self.empty(plan.tiles, self.channels, plan.tile_pixels)
        for part in plan.parts():
            patches = dense.start_of(self.patches, part.length, slices, self.channels, length)
            weights = dense.start_of(self.matrices, part.length, plan.split.depth, plan.tile_pixels)
            kernels.expand(
                problem, cover, part, self.attention, shares, weights, tiles_are_targets=to_targets
            )
            kernels.cut(cover, part, features, patches, patches=True)
            out = products[part.first : part.first + part.length]
            split_k.multiply_slices(patches, weights, out, tf32=problem.tf32)
        # The outside weight is a target's, so it comes after the sums for y and before for dx.
        margins = self.sum_margins(cover, features, weighs=not to_targets)
        scale = problem.window.headroom
        with dense.written(result) as written:
            kernels.assemble(
                cover, products, margins, shares, written, weighs=to_targets, scale=scale
            )

    def find_deltas(self, x: Array, dy: Array, saved: Saved | None) -> Array:
        y = dense.read(saved.y) if saved else self.device.empty(x.shape, x.dtype)
        if not saved:
            self.attend(x, y, to_targets=True)
        deltas = self.empty(self.images, self.problem.window.pixels)
        kernels.find_deltas(self.problem, dy, y, deltas)
        return deltas

    def fold(self, x: Array, dy: Array, deltas: Array | None, dattention: Array) -> None:
        problem, plan = self.problem, self.plan
        cover = Cover.of(problem.window, plan.tile, tiles_own=True)
        of_owners, of_others = (x, dy) if problem.distribute else (dy, x)
        splits = split_k.is_needed(problem, x.dtype, self.channels, over_pixels=False)
        buffer = self.empty(plan.tiles_per_part, plan.tile_pixels, self.channels)
        for part in plan.parts():
            tiles = buffer[: part.length]
            patches = dense.start_of(self.patches, part.length, self.channels, plan.patch_pixels)
            gradient = dense.start_of(
                self.matrices, part.length, plan.tile_pixels, plan.patch_pixels
            )
            kernels.cut(cover, part, of_owners, tiles, patches=False)
            kernels.cut(cover, part, of_others, patches, patches=True)
            split_k.multiply(tiles, patches, gradient, tf32=problem.tf32, splits=splits)
            kernels.fold(
                problem, cover, part, gradient, self.attention, self.shares, deltas, dattention
            )


def psa(problem: Psa, x: Array, attention: Array, y: Array) -> Saved:
    work = _Pass(problem, x, attention, None)
    work.attend(dense.read(x), y, to_targets=True)
    return Saved(y, work.shares)


def psa_backward(
    problem: Psa,
    dy: Array,
    x: Array,
    attention: Array,
    saved: Saved | None,
    dx: Array | None,
    dattention: Array | None,
) -> None:
    work, dy = _Pass(problem, x, attention, saved), dense.read(dy)
    if dx is not None:
        work.attend(dy, dx, to_targets=False)
    if dattention is not None:
        x = dense.read(x)
        deltas = work.find_deltas(x, dy, saved) if problem.softmax else None
        work.fold(x, dy, deltas, dattention)
