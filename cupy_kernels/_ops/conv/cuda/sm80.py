"""Launching kernels_cu/conv/sm80/implicit_gemm.cu, after packing its operands if need be."""

from dataclasses import dataclass
from functools import partial
from math import prod
from typing import NamedTuple

from cupy_kernels._blocks.divisor import Divisor, ceil_div, index_type
from cupy_kernels._blocks.gemm import sm80_heuristics
from cupy_kernels._blocks.gemm.epilogue import Epilogue
from cupy_kernels._blocks.gemm.sm80_heuristics import Sm80Plan
from cupy_kernels._ops.conv.cuda import packing, partials
from cupy_kernels._ops.conv.cuda.im2col import Im2colMode, PaddingMask
from cupy_kernels._ops.conv.cuda.implicit_gemm import Im2colStrides, ImplicitGemm
from cupy_kernels._ops.conv.cuda.subconvs import SubConv, is_pointwise, position_bits
from cupy_kernels._ops.conv.problem import Convolution
from cupy_kernels._runtime import recording
from cupy_kernels._runtime.device import device_of
from cupy_kernels._runtime.extent import PACK_BYTES
from cupy_kernels._runtime.kernel import MAX_BLOCKS, Kernel
from cupy_kernels._runtime.signature import Instance
from cupy_kernels._types import Array, DType, compute_dtype

MAX_SUBPROBLEMS = 4


@dataclass(frozen=True)
class Im2colLayouts(Instance):
    a_k_major: bool
    b_k_major: bool
    through_l1: bool
    d_m_major: bool
    store_width: int


class Im2colSubproblem(NamedTuple):
    m: Im2colMode
    k: Im2colMode
    padding: PaddingMask
    k_tiles_per_slice: int


class Im2colParams(NamedTuple):
    subproblems: list[Im2colSubproblem]
    strides: Im2colStrides
    n_size: int
    n_tiles: Divisor
    groups: Divisor
    subproblem_count: Divisor
    m_tiles: Divisor


def _can_implement(gemm: ImplicitGemm) -> bool:
    """Whether a position fits 64 bits, and the smallest tiles fit a grid."""
    d = gemm.d
    m = (d.channels + 7 if gemm.is_wgrad else d.shape[0]) * d.pixels
    blocks = gemm.groups * MAX_SUBPROBLEMS * ceil_div(m, 64) * ceil_div(gemm.n, 16)
    return blocks <= MAX_BLOCKS and max(map(position_bits, gemm.subconvs), default=0) <= 64


def _index_type(gemm: ImplicitGemm) -> DType:
    """It holds every offset, those into the padding too, and a position."""
    input = gemm.input
    padding = sum(
        abs(stride) * max(-axis.inputs.start, axis.inputs.stop - axis.input_size, 0)
        for subconv in gemm.subconvs
        for stride, axis in zip(input.strides[3:], subconv, strict=True)
    )
    spans = [max(view.span, prod(view.shape)) for view in gemm.views]
    positions = 2 ** max(map(position_bits, gemm.subconvs)) // 4
    return index_type(max(*spans, input.span + padding, positions))


def _layouts(gemm: ImplicitGemm) -> Im2colLayouts:
    d_m_major, width = gemm.store_layout(PACK_BYTES // compute_dtype(gemm.d.array.dtype).itemsize)
    a_k_major, b_k_major = (
        view.has_channel_packs(view.pack) != gemm.is_wgrad for view in (gemm.input, gemm.b)
    )
    # With few channels, neighbouring taps share cache lines.
    through_l1 = gemm.input.channels <= 4 * gemm.input.pack
    return Im2colLayouts(a_k_major, b_k_major, through_l1, d_m_major, width)


def _subproblem(gemm: ImplicitGemm, subconv: SubConv, plan: Sm80Plan) -> Im2colSubproblem:
    m, k, padding = gemm.modes(subconv)
    k_tiles = ceil_div(k.shape.size, plan.config.k)
    return Im2colSubproblem(m, k, padding, ceil_div(k_tiles, plan.slices))


def _launch(plan: Sm80Plan, gemm: ImplicitGemm, epilogue: Epilogue) -> None:
    config, a, d = plan.config, gemm.input.array, gemm.d.array
    kernel = Kernel(
        "conv/sm80/implicit_gemm.cu",
        "conv_implicit_gemm_sm80",
        config.threads,
        plan.occupancy(device_of(d)),
        **epilogue.template(a.dtype, d.dtype),
        Fused=epilogue.fusions,
        Index=_index_type(gemm),
        Config=config,
        Layouts=_layouts(gemm),
    )
    n_tiles = ceil_div(gemm.n, config.n)
    recording.allow(steps=len(gemm.subconvs))
    for first in range(0, len(gemm.subconvs), MAX_SUBPROBLEMS):
        subconvs = gemm.subconvs[first : first + MAX_SUBPROBLEMS]
        problems = [_subproblem(gemm, subconv, plan) for subconv in subconvs]
        m_tiles = max(ceil_div(problem.m.shape.size, config.m) for problem in problems)
        grid = n_tiles, gemm.groups, len(problems), m_tiles
        padded = (problems * MAX_SUBPROBLEMS)[:MAX_SUBPROBLEMS]
        kernel.bind(
            device_of(d),
            prod(grid) * plan.slices,
            config.threads,
            config.shared_bytes,
            params=Im2colParams(padded, gemm.strides, gemm.n, *map(Divisor.of, grid)),
            **epilogue.values,
        )(a, gemm.b.array, d, *epilogue.arrays)


def _run(gemm: ImplicitGemm, tf32: bool, epilogue: Epilogue, needs_reduction: bool) -> None:
    layouts = _layouts(gemm)
    problem = gemm.gemm_problem(tf32, layouts.a_k_major, layouts.b_k_major, needs_reduction)
    plan = sm80_heuristics.choose(problem, device_of(gemm.input.array))
    gemm.run(partial(_launch, plan), epilogue, plan.slices, needs_reduction)


def convolve(
    problem: Convolution, input: Array, w: Array, epilogue: Epilogue, output: Array
) -> bool:
    gemm = ImplicitGemm.of(problem, input, w, output, is_wgrad=False)
    if not _can_implement(gemm):
        return False
    if not gemm.subconvs:
        partials.fill(epilogue, gemm.d)
        return True
    a, b = packing.pack_if_needed((gemm.input, is_pointwise(problem)), (gemm.weights, False))
    _run(gemm._replace(input=a, weights=b), problem.tf32, epilogue, needs_reduction=False)
    return True


def weight_gradient(problem: Convolution, dy: Array, x: Array, dw: Array) -> bool:
    gemm = ImplicitGemm.of(problem, x, dw, dy, is_wgrad=True)
    if not _can_implement(gemm):
        return False
    a, b = packing.pack_if_needed((gemm.input, is_pointwise(problem)), (gemm.output, True))
    # D comes out packed, so the reduction also converts it to any other layout of dw.
    needs_reduction = not gemm.d.has_channel_packs(a.pack)
    _run(gemm._replace(input=a, output=b), problem.tf32, Epilogue(), needs_reduction)
    return True
