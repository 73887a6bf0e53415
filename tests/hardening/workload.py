"""Small calls that between them take every kernel down each of its paths on an H100.

test_workload.py holds them to that.
"""

from dataclasses import replace

import cupy_kernels as ck
from cupy_kernels._ops.conv.cuda.hopper.choice import Least
from cupy_kernels._ops.conv.cuda.hopper.tilings import TILES
from tests.hardening.case import Case
from tests.rank import tables
from tests.support.arrays import BFLOAT16 as BF16

F16, F32, F64 = "float16", "float32", "float64"
LAST = "channels_last"
RANDOM = {"training": True, "seed": 0}
FUSED_RANDOM = "rrelu", RANDOM


def batch_norm(shape, dtype=F32, layout="contiguous", training=True, **options):
    channels = dict.fromkeys(["weight", "bias", "running_mean", "running_var"], shape[1:2])
    options = {"training": training, **options}
    return Case(ck.batch_norm, {"x": shape, **channels}, options, dtype, layout)


def cross_entropy(shape, dtype=F32, layout="contiguous", **options):
    shapes = {"logits": shape, "labels": shape[:1] + shape[2:]}
    return Case(ck.cross_entropy, shapes, {"ignore_index": 1, **options}, dtype, {"logits": layout})


def conv(x, w, dtype=F32, layout="contiguous", **options):
    return Case(ck.conv, {"x": x, "w": w, "bias": w[:1]}, options, dtype, layout)


def conv_transpose(x, w, dtype=F32, layout="contiguous", **options):
    bias = (w[1] * options.get("groups", 1),)
    return Case(ck.conv_transpose, {"x": x, "w": w, "bias": bias}, options, dtype, layout)


def rank_attention(rows, ranks, features, outputs, dtype=F32, table=tables.pages, **options):
    shapes = {
        "x": (rows, features),
        "rank_offset": (rows, 2 * ranks + 1),
        "param": (ranks**2 * features, outputs),
    }
    return Case(ck.rank_attention, shapes, options, dtype, table=table)


def psa(shape, mask, dtype=F32, layout="contiguous", **options):
    shapes = {"x": shape, "attention": (shape[0], mask**2, *shape[2:])}
    return Case(ck.psa, shapes, {"mask_size": mask, **options}, dtype, layout)


def of_x(function, shape, dtype=F32, layout="contiguous", **options):
    return Case(function, {"x": shape}, options, dtype, layout)


ELEMENTWISE = [
    of_x(ck.gelu, (3, 1001), BF16),
    of_x(ck.selu, (5, 7, 33), F32, "stepped"),
    of_x(ck.relu, (5, 7, 33), F16, {"x": "offset", "dy": "reversed"}),
    of_x(ck.tanh, (2, 3, 2, 3, 5), F64, "cropped"),
    of_x(ck.activation, (9, 31), F32, "unaligned", mode="silu", alpha=2),
    of_x(ck.rrelu, (3, 1001), F16, **RANDOM),
    of_x(ck.rrelu, (3, 8, 6, 6), F16, LAST, **RANDOM),
    of_x(ck.dropout, (3, 24, 6, 6), F16, LAST, seed=0),
    of_x(ck.alpha_dropout, (3, 5, 7), F32, LAST, seed=0),
    Case(ck.dropout, {"x": (5, 77), "seed": (1,)}),
    Case(ck.selu_backward, {"dy": (5, 77), "y": (5, 77)}),
    Case(ck.add_tensor, {"dest": (3, 5, 7, 7), "src": (5, 1, 1)}, {"alpha": 2}),
    Case(ck.exp_log_pow, {"z": (7, 143)}, {"p": 1.5}, "complex64"),
    Case(ck.complex_log, {"z": (7, 9)}, {}, "complex128", "transposed"),
    Case(ck.complex_pow, {"z": (7, 9, 2)}, {"p": 3}, F32, "stepped"),
]
SOFTMAX = [
    of_x(ck.softmax, (37, 10)),
    of_x(ck.log_softmax, (5, 1001), F16),
    of_x(ck.softmax, (3, 9001)),
    of_x(ck.softmax, (2, 100_003), BF16),
    of_x(ck.softmax, (1, 300_001)),
    of_x(ck.softmax, (3, 5, 37), F64, axis=1),
    of_x(ck.softmax, (2, 300, 40), F16, axis=1),
    of_x(ck.log_softmax, (2000, 36), axis=0),
    of_x(ck.softmax, (30_001, 9), axis=0),
    Case(ck.softmax_backward, {"dy": (9, 77), "y": (9, 77)}),
    cross_entropy((37, 10)),
    cross_entropy((3, 9001), F16, reduction="none"),
    cross_entropy((3, 5, 41, 43), F32, LAST, reduction="sum"),
    cross_entropy((3, 150, 7, 9), F64),
    cross_entropy((2, 70_001)),
]
BATCH_NORM = [
    batch_norm((4, 5, 9, 9), activation="relu"),
    batch_norm((32, 13, 7, 7), F16, activation="gelu"),
    batch_norm((600, 6, 7, 7)),
    batch_norm((20, 3, 56, 56), F16),
    batch_norm((9, 3, 181, 181)),
    batch_norm((8, 24, 14, 14), BF16, LAST),
    batch_norm((30_001, 3, 3)),
    batch_norm((5, 6, 7, 7), F64, activation=FUSED_RANDOM),
    batch_norm((4, 5, 41, 41), training=False),
    batch_norm((4, 12, 9, 9), F16, LAST, training=False, activation="silu"),
]
POOLING = [
    of_x(ck.max_pool, (2, 3, 23, 23), F32, window=3, stride=2, padding=1),
    of_x(ck.max_pool, (2, 8, 12, 12), F16, LAST, window=2),
    of_x(ck.avg_pool, (2, 3, 24, 24), F16, window=2),
    of_x(ck.avg_pool, (2, 6, 5, 6, 7), F64, LAST, window=2, padding=1, count_include_pad=False),
    of_x(ck.max_pool, (2, 3, 40, 40), BF16, window=(17, 19), stride=9, ceil_mode=True),
    of_x(ck.avg_pool, (2, 4, 401), F32, LAST, window=150, padding=20, count_include_pad=False),
    of_x(ck.avg_pool, (1, 2, 9, 8, 14), F16, window=(6, 5, 7), stride=2),
    of_x(ck.adaptive_avg_pool, (2, 3, 17, 20), F32, output_size=(5, 7)),
    of_x(ck.adaptive_avg_pool, (3, 20, 7, 7), F16, output_size=1),
    of_x(ck.resize, (3, 3, 7, 9), F32, size=(30, 41)),
    of_x(ck.resize, (2, 8, 17, 9), F16, LAST, size=(5, 20), align_corners=True),
    of_x(ck.resize, (2, 3, 5, 4, 7), F64, size=(3, 9, 8), mode="nearest"),
]
CONV = [
    conv((2, 3, 33, 33), (20, 3, 7, 7), F16, stride=2, padding=3, activation="relu"),
    conv((2, 3, 32, 32), (16, 3, 8, 8), BF16, stride=8),
    conv((3, 19, 9, 11), (21, 19, 3, 3), F32, padding=1, activation="gelu"),
    conv((2, 18, 4, 5, 6), (20, 9, 2, 2, 3), F64, LAST, groups=2, dilation=(1, 2, 1)),
    conv((2, 9, 30), (10, 9, 3), "complex64", flip=True),
    conv((8, 102, 13, 13), (102, 1, 3, 3), F32, groups=102, padding=1, activation=FUSED_RANDOM),
    conv((2, 16, 14, 14), (16, 1, 5, 5), F16, LAST, groups=16, padding=2, stride=2),
    conv((2, 6, 16, 16), (9, 2, 3, 3), F16, groups=3, padding=1),
    conv((2, 5, 9, 9), (7, 5, 3, 3), F32, "stepped", stride=2, algo="direct"),
    conv_transpose((2, 24, 7, 7), (24, 10, 4, 4), F16, stride=2, padding=1),
    conv_transpose((2, 6, 7, 7), (6, 1, 3, 3), F32, LAST, stride=2, groups=6),
]
# Wide enough for every kind of tensor-core kernel.
WIDE_CONV = [
    conv((3, channels, size, size), (outputs, channels, k, k), dtype, layout, **options | geometry)
    for dtype, options in [(F16, {}), (F32, {}), (F32, {"tf32": True})]
    for layout in ("contiguous", LAST)
    for channels, outputs, size, k, geometry in [
        (128, 192, 12, 1, {}),
        (64, 64, 15, 3, {"padding": 1}),
        (72, 136, 17, 3, {"padding": 1, "stride": 2}),
    ]
]
RANK = [
    rank_attention(300, 3, 72, 40),
    rank_attention(1500, 3, 128, 128, F16, tables.arbitrary),
    rank_attention(200, 34, 5, 3, F64, tables.holes),
    rank_attention(700, 2, 16, 24, F32, tables.one_row, tf32=True),
    Case(ck.rank_expand_input, {"x": (400, 6), "rank_offset": (400, 7)}, table=tables.arbitrary),
    Case(ck.rank_expand_param, {"param": (36, 8), "rank_offset": (99, 7)}, {}, F16),
    Case(ck.make_rank_offset, {"page_view": (300,), "rank": (300,)}, {"max_rank": 8}),
]
PSA = [
    psa((2, 8, 7, 9), 5),
    psa((1, 5, 6, 7), 13, F16, mode="distribute"),
    psa((2, 9, 5, 7), 9, F32, LAST, mode="distribute"),
    psa((2, 6, 5, 7), 3, F64, LAST, softmax=False, normalization_factor=3),
    Case(ck.psa_mask, {"attention": (2, 25, 6, 7)}, {"mask_size": 5}, F16),
    Case(
        ck.psa_backward,
        {"dy": (2, 3, 4, 5), "x": (2, 3, 4, 5), "attention": (2, 63, 4, 5)},
        {"wrt": "attention"},
    ),
]
USUAL = ELEMENTWISE + SOFTMAX + BATCH_NORM + POOLING + CONV + RANK + PSA


def forced(limits, *cases):
    """Plans are cached, so a shape that gets another one by this must be used nowhere else."""
    return [replace(case, limits=case.limits | limits) for case in cases]


def one_tile(number, tile):
    shapes = {"dy": (2, 64, 9, 20 + number), "w": (64, 128, 3, 3)}
    options = {"x_shape": (2, 128, 9, 20 + number), "padding": 1}
    case = Case(ck.conv_backward_input, shapes, options, F32 if tile.cols < 64 else F16, LAST)
    return replace(case, limits={"_ops.conv.cuda.hopper.tilings.TILES": [tile]})


WINDOWED = {"_ops.psa.cuda.windowed.plan.DENSE_BYTE_COST": 2**60}
# Summing runs little more than one tile ahead.
IN_CACHE = {
    "_blocks.reduce.plan.FEWEST_CACHEFULS": 0,
    "_blocks.reduce.plan.LEAD": 0,
    "_blocks.reduce.plan.MARGIN": 0.001,
}
FORCED = [
    *forced(
        IN_CACHE,
        batch_norm((9, 3, 179, 183), activation="relu"),
        of_x(ck.softmax, (7001, 96), axis=0),
    ),
    *forced(
        {"_ops.psa.cuda.plan.MATRIX_BYTES": 0, "_ops.psa.cuda.plan.PART_BYTES": 2**14},
        psa((2, 5, 9, 11), 7),
    ),
    *forced(
        WINDOWED,
        psa((2, 5, 19, 21), 5),
        psa((1, 9, 17, 23), 4, F16, LAST, mode="distribute"),
        psa((1, 3, 18, 20), 3, F64, softmax=False),
    ),
    *forced({"_ops.psa.cuda.split_k.PARTIAL_BYTES": 2**15}, psa((2, 9, 17, 19), 3)),
    *forced(WINDOWED, psa((1, 3, 23, 29), 21)),
    *forced(WINDOWED | {"_ops.psa.cuda.windowed.plan.PART_BYTES": 2**17}, psa((2, 4, 21, 19), 3)),
    *forced(
        {"_blocks.divisor.MOST_SHORT_INDEX": 0},
        of_x(ck.softmax, (3, 1013), F16),
        batch_norm((23, 17, 7, 7)),
        batch_norm((1013, 24), F16),
        of_x(ck.max_pool, (3, 3, 19, 21), window=3, stride=2),
        of_x(ck.adaptive_avg_pool, (3, 3, 19, 21), output_size=4),
        of_x(ck.resize, (3, 3, 19, 21), size=8),
        conv((3, 17, 7, 13), (23, 17, 3, 3), F16, padding=1),
        conv((3, 17, 7, 13), (17, 1, 3, 3), groups=17, padding=1),
    ),
]
HOPPER = forced(
    dict.fromkeys(
        ["_ops.conv.cuda.hopper.choice.WHOLE", "_ops.conv.cuda.hopper.choice.SPLIT"], Least(0, 0, 0)
    ),
    *WIDE_CONV,
    *(one_tile(*numbered) for numbered in enumerate(TILES)),
    conv((2, 64, 4, 5, 6), (64, 64, 2, 3, 3), BF16, LAST, padding=1, activation="relu"),
    # More tiles than blocks, and planes that are read where they lie.
    conv((18, 64, 56, 56), (64, 64, 1, 1), F16),
)
WORKLOAD = USUAL + WIDE_CONV[::4] + FORCED + HOPPER
