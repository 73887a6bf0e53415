"""PSA's forward and backward passes: our kernels around three matrix products.

    y = x @ P        dx^T = P @ dy^T        dP = x^T @ dy        where P is [source, target]

Batched `cupy.matmul` takes only row-major operands, so the small ones are transposed and P never
is. The functions write into their last arguments, whose last two axes merge without a copy.
"""

from typing import NamedTuple

from cupy_kernels._blocks import dense
from cupy_kernels._blocks.divisor import round_up
from cupy_kernels._blocks.tiles import copy
from cupy_kernels._ops.psa.cuda import kernels, split_k
from cupy_kernels._ops.psa.cuda.plan import CHANNEL_ALIGNMENT, Part, Plan, make_plan
from cupy_kernels._ops.psa.problem import Psa, flat
from cupy_kernels._runtime import memory
from cupy_kernels._runtime.device import Device, device_of
from cupy_kernels._types import Array, compute_dtype

_ALL = slice(None)


class Saved(NamedTuple):
    """What the forward pass leaves for the backward pass. Weights in parts are made again."""

    y: Array
    weights: Array | None


class _Pass:
    """The steps that the forward and backward passes share."""

    def __init__(self, problem: Psa, x: Array) -> None:
        self.problem = problem
        self.device: Device = device_of(x)
        self.plan: Plan = make_plan(problem, x.dtype, *x.shape[:2], self.device.arch)
        self.is_whole = self.plan.is_whole

    def empty(self, rows: int, cols: int) -> Array:
        """An operand for all the images."""
        return self.device.empty((self.plan.images, rows, cols), self.plan.dtype)

    def matrix_buffer(self) -> Array:
        """Room for the largest part's matrix."""
        plan = self.plan
        shape = plan.images_per_part, plan.pixels, plan.targets_per_part
        return self.device.empty(shape, plan.dtype)

    def matrix(self, buffer: Array, part: Part) -> Array:
        """The start of `buffer`, as this part's matrix."""
        if self.is_whole:
            return buffer
        images, targets = part
        shape = images.stop - images.start, self.plan.pixels, targets.stop - targets.start
        return dense.start_of(buffer, *shape)

    def cut(self, array: Array, *index: slice) -> Array:
        """A part of an array. Slicing would be a good share of a small call's host time."""
        return array if self.is_whole else array[index]

    def is_operand(self, array: Array) -> bool:
        """Whether a product can read or write a flat array where it is."""
        plan = self.plan
        fits = array.dtype == plan.dtype and array.shape[2] == plan.pixels
        return bool(fits and array.flags.c_contiguous)

    def expand(self, attention: Array, buffer: Array, part: Part) -> Array:
        weights = self.matrix(buffer, part)
        scale = self.plan.lift / self.problem.normalization
        attention = self.cut(attention, part.images)
        kernels.expand(self.device, self.problem, attention, weights, part.targets.start, scale)
        return weights

    def multiply(self, a: Array, b: Array, out: Array) -> None:
        """For a sum over pixels."""
        split_k.multiply(a, b, out, tf32=self.problem.tf32, splits=self.plan.splits)


def psa_mask(problem: Psa, attention: Array, matrix: Array) -> None:
    if matrix.size:
        kernels.expand(device_of(matrix), problem, attention, matrix, 0, 1.0)


def psa_mask_backward(problem: Psa, dy: Array, dattention: Array) -> None:
    if dattention.size:
        gradient = flat(dy)
        kernels.fold(device_of(dy), problem, gradient, None, None, dattention, 0)


def psa(problem: Psa, x: Array, attention: Array, y: Array) -> Saved:
    if x.size == 0:
        return Saved(y, None)
    work = _Pass(problem, x)
    plan, channels = work.plan, x.shape[1]
    features = flat(x)
    if plan.lift != 1 or not work.is_operand(features):
        features, source = work.empty(channels, plan.pixels), features
        copy(work.device, source, features, 1 / plan.lift)
    # Only the last launch writes `y`, so a failure on the way leaves it untouched.
    result = flat(y)
    is_direct = work.is_whole and not plan.splits and work.is_operand(result)
    product = result if is_direct else work.empty(channels, plan.pixels)

    buffer = work.matrix_buffer()
    for part in plan.parts():
        weights = work.expand(attention, buffer, part)
        out = work.cut(product, part.images, _ALL, part.targets)
        work.multiply(work.cut(features, part.images), weights, out)
    if not is_direct:
        copy(work.device, product, result)
    return Saved(y, buffer if work.is_whole else None)


class _FeatureGradient:
    """Builds `dx`, part by part, once `upstream` holds the transpose of `dy`."""

    def __init__(self, work: _Pass, dx: Array) -> None:
        plan, channels = work.plan, round_up(dx.shape[1], CHANNEL_ALIGNMENT)
        self.work, self.dx = work, flat(dx)
        self.upstream = work.empty(plan.pixels, channels)
        self.product = self.total = work.empty(plan.pixels, channels)
        if plan.targets_per_part < plan.pixels:
            self.total = work.device.empty(self.product.shape, compute_dtype(plan.dtype))

    def add(self, weights: Array, part: Part) -> None:
        work = self.work
        product = work.cut(self.product, part.images)
        work.multiply(weights, work.cut(self.upstream, part.images, part.targets), product)
        if self.total is not self.product:
            copy(work.device, product, self.total[part.images], add=part.targets.start > 0)

    def finish(self) -> None:
        copy(self.work.device, self.total.transpose(0, 2, 1), self.dx)


class _AttentionGradient:
    """Builds `dattention`, part by part. kernels_cu/psa/operands.cu explains the operands."""

    def __init__(
        self, work: _Pass, x: Array, dy: Array, y: Array, upstream: Array | None, dattention: Array
    ) -> None:
        plan, softmax, channels = work.plan, work.problem.softmax, x.shape[1]
        if dy.itemsize > 2 and channels % CHANNEL_ALIGNMENT == 0 and work.is_operand(dy):
            right, delta = None, work.empty(1, plan.pixels)
        else:
            channels = round_up(channels + 2 * softmax, CHANNEL_ALIGNMENT)
            right, delta = work.empty(channels, plan.pixels), None
        operands = kernels.Operands(work.empty(plan.pixels, channels), right, delta, upstream)
        kernels.prepare_operands(work.device, work.problem, x, dy, y, operands, 1 / plan.lift)
        self.work, self.dattention, self.buffer = work, dattention, work.matrix_buffer()
        self.left, self.right = operands.left, dy if right is None else right
        self.delta = delta if softmax else None
        self.splits = split_k.is_needed(work.problem, x.dtype, channels, over_pixels=False)

    def add(self, weights: Array, part: Part) -> None:
        work, (images, targets) = self.work, part
        gradient = work.matrix(self.buffer, part)
        left, right = work.cut(self.left, images), work.cut(self.right, images, _ALL, targets)
        split_k.multiply(left, right, gradient, tf32=work.problem.tf32, splits=self.splits)
        delta = None if self.delta is None else work.cut(self.delta, images)
        result = work.cut(self.dattention, images)
        kernels.fold(work.device, work.problem, gradient, weights, delta, result, targets.start)


def psa_backward(
    problem: Psa,
    dy: Array,
    x: Array,
    attention: Array,
    saved: Saved | None,
    dx: Array | None,
    dattention: Array | None,
) -> None:
    if x.size == 0:
        if dattention is not None:
            memory.fill(dattention, 0)
        return
    work = _Pass(problem, x)
    if saved is None and problem.softmax and dattention is not None:
        saved = psa(problem, x, attention, work.device.empty(x.shape, x.dtype))
    # Where nothing is saved, `y` is never read, and any array of its shape stands in.
    y, kept = saved or (x, None)
    x, dy, y = map(flat, (x, dy, y))
    features = None if dx is None else _FeatureGradient(work, dx)
    logits = None
    if dattention is not None:
        logits = _AttentionGradient(work, x, dy, y, features and features.upstream, dattention)
    elif features:
        copy(work.device, dy, features.upstream.transpose(0, 2, 1), 1 / work.plan.lift)

    buffer = work.matrix_buffer() if kept is None else kept
    for part in work.plan.parts():
        needs_weights = kept is None and (problem.softmax or features)
        weights = work.expand(attention, buffer, part) if needs_weights else buffer
        if features:
            features.add(weights, part)
        if logits:
            logits.add(weights, part)
    if features:
        features.finish()
