"""Every kernel compiles with NVRTC, for each architecture and each pair of template values.

A template that is never instantiated compiles even when it is broken.
"""

import re
from itertools import combinations, product

import numpy as np
import pytest

from cupy_kernels._blocks.activations.reference import FORMULAS
from cupy_kernels._blocks.elementwise.kernels import functor
from cupy_kernels._blocks.gemm.tiling import Method, Tiling
from cupy_kernels._blocks.reduce.steps import Bands, Columns, Rows, Stage
from cupy_kernels._blocks.taps import Taps
from cupy_kernels._ops.conv.cuda.hopper.boxes import Boxes
from cupy_kernels._ops.conv.cuda.hopper.tilings import tilings as ring_tilings
from cupy_kernels._ops.conv.cuda.parts import Job
from cupy_kernels._ops.conv.cuda.roles import Layouts
from cupy_kernels._ops.conv.cuda.units import Unit
from cupy_kernels._ops.pooling.cuda.stencils import Stencil
from cupy_kernels._runtime.device import HOPPER_NVRTC
from cupy_kernels._runtime.kernel import COMPILE_OPTIONS, HOPPER, Kernel
from cupy_kernels._runtime.sources import ROOT, load_source
from tests.support.arrays import BFLOAT16, FLOATS
from tests.support.cards import card_of
from tests.support.compiler import compiler_log

pytestmark = pytest.mark.nvrtc

HOPPER_GEMM = "conv/hopper_gemm.cu", "conv_hopper_gemm"
FLAG = [False, True]
OFFSETS = [np.dtype(np.int32), np.dtype(np.int64)]
# An array's type, and that of the operand which is made from it.
STAGED = [(t, t) for t in FLOATS] + [(t, FLOATS[0]) for t in (np.dtype(np.float16), BFLOAT16)]
WINDOW = {"T Weight": STAGED, "Offset": OFFSETS, "kSoftmax": FLAG, "kDistribute": FLAG}

WALKS = [(4, 2, 1, 15), (2, 1, 3, 5), (1, 4, 6, 0), (1, 4, 2, 1)]
# A pack of the widest type is at most 16 bytes.
PACKED = [
    (dtype, min(w, 16 // dtype.itemsize), *rest)
    for dtype, (w, *rest) in zip(FLOATS, WALKS, strict=True)
]
PASSES = [
    (functor(name), stage)
    for name, formula in FORMULAS.items()
    for stage, curve in enumerate(formula)
    if curve
]

SHORT, LONG = OFFSETS
F32, F64, F16, _ = FLOATS
# A type, a layout and a stage. Only these go together.
SUMS = [
    (F16, Rows(SHORT, 8, 2, 2, False, True), Stage.IN_REGISTERS),
    (F64, Columns(LONG, 1, 4, 128, 1, False), Stage.IN_REGISTERS),
    (BFLOAT16, Rows(LONG, 1, 4, 256, True, False), Stage.PASSING),
    (F32, Columns(SHORT, 4, 2, 16, 16, True), Stage.SUM),
    (F64, Rows(SHORT, 1, 1, 256, False, False), Stage.FINISH),
]
APPLIES = [
    (F16, Columns(SHORT, 4, 2, 64, 2, True), Stage.APPLY),
    (F64, Rows(LONG, 2, 2, 128, True, True), Stage.APPLY),
]
KEEPS = [
    (dtype, layout, stage)
    for stage in (Stage.IN_SHARED, Stage.IN_CLUSTER)
    for dtype, layout in [
        (F32, Rows(SHORT, 4, 2, 256, True, True)),
        (F16, Columns(SHORT, 1, 4, 16, 16, False)),
        (BFLOAT16, Bands(LONG, 8, 1, 320, 4)),
    ]
]
RELAYS = [
    (F16, Rows(SHORT, 8, 2, 256, True, True), Stage.IN_CACHE),
    (BFLOAT16, Columns(LONG, 1, 4, 64, 4, False), Stage.IN_CACHE),
]
SWEEPS = [(t, layout, int(stage)) for t, layout, stage in SUMS + APPLIES + KEEPS + RELAYS]
FUSED = {"Function kRandom": [("Identity", False), ("LeakyRelu", True)]}
POOL_TYPES = list(zip(FLOATS, OFFSETS * 2, strict=True))
ANY_WINDOW = {"T Index": POOL_TYPES, "kRank kChannels": [(1, 0), (2, 2), (3, 1)]}
TAPS = [np.dtype(np.uint8), SHORT, LONG, SHORT, SHORT]
TILINGS = {
    "T Cell Tiling": [
        (dtype, np.dtype(cell), Tiling(dtype, method, 64, cols, 128 // dtype.itemsize, *warp, 2))
        for dtype, cell, method, cols, warp in [
            (F32, "int32", Method.SPLIT, 64, (32, 32)),
            (F32, "uint32", Method.TENSOR, 32, (16, 32)),
            (F16, "int64", Method.TENSOR, 128, (32, 64)),
            (BFLOAT16, "uint64", Method.TENSOR, 32, (16, 32)),
            (F64, "int32", Method.PLAIN, 64, (32, 32)),
            (F32, "int32", Method.PLAIN, 32, (16, 32)),
        ]
    ]
}
# The two directions differ in loads that no type changes, so they need not meet every type.
DIRECTED_TILINGS = {
    f"{names} kBackward": [(*values, i % 2 == 0) for i, values in enumerate(tilings)]
    for names, tilings in TILINGS.items()
}
CELLS = {"Cell": [SHORT, np.dtype(np.uint64)]}
SUMMED = {"T kWidth": [(F16, 4), (F64, 1)]}


def stencil(is_backward, channels):
    axes = [(2, 1, 2, 0, 1), (3, 2, 1, 1, 2), (3, 2, 1, 1, 4)]
    cells = 1 if channels else 2
    return Stencil(*(Taps(*axis, is_backward) for axis in axes), 3, channels, cells, cells)


def unit(is_backward, channels, is_channels_last, cells):
    axes = (Taps(3, 2, 1, 1, tile, is_backward) for tile in (2, 4))
    return Unit(*axes, *channels, is_channels_last, cells, cells)


ENDINGS = [(F16, F16, "Gelu"), (BFLOAT16, F32, "Identity"), (F32, F32, "Relu"), (F64, F64, "Selu")]
PRODUCTS = [
    (
        t,
        out,
        index,
        Tiling(t, method, 64, 64, 128 // t.itemsize, 32, 32, 3),
        Layouts(*lay),
        function,
    )
    for (t, out, function), index, method, lay in [
        (ENDINGS[0], SHORT, Method.TENSOR, (True, True, False, False, 4)),
        (ENDINGS[1], LONG, Method.TENSOR, (False, False, True, True, 4)),
        (ENDINGS[2], SHORT, Method.SPLIT, (False, True, False, True, 1)),
        (ENDINGS[2], SHORT, Method.TENSOR, (True, False, False, False, 1)),
        (ENDINGS[2], SHORT, Method.PLAIN, (True, False, False, False, 1)),
        (ENDINGS[3], LONG, Method.TENSOR, (True, True, True, True, 2)),
    ]
]
# A unit's groups, sources and targets, whether it is channels-last, and the cells in its packs.
UNITS = [((1, 1, 1), False, 4), ((4, 1, 1), True, 1), ((1, 1, 3), False, 2), ((1, 2, 2), True, 1)]

RESIZES = {
    "T Index kLayers": [(F16, SHORT, 8), (F64, LONG, 1)],
    "kChannelsLast": FLAG,
    "kLinear": FLAG,
}


def labelled(sweeps):
    return [(*sweep, CELLS["Cell"][i % 2]) for i, sweep in enumerate(sweeps)]


# Names that are joined by a space take their values together.
OPTIONS = {
    ("common/elementwise/activation.cu", "activation"): {
        "Function kPass": [*PASSES, ("Dropout", 0), ("AlphaDropout", 0), ("DropoutGradient", 0)],
        "T kWidth kUnroll kRank kPacked": PACKED,
        "kBlend kSeed": [(0, 1), (1, 2), (2, 0)],
    },
    ("complex/complex.cu", "complex_function"): {
        "Function": ["Exp", "Log", "WholePower", "Power"],
        "T kWidth kUnroll kRank kPacked": [(t, max(1, w // 2), *rest) for t, w, *rest in PACKED],
        "kWrap": FLAG,
        "kGradient": FLAG,
    },
    ("softmax/softmax.cu", "softmax"): {
        "T Layout kStage": SWEEPS,
        "kPass kLog": [(0, False), (1, True), (2, False)],
    },
    ("batch_norm/forward.cu", "batch_norm"): FUSED
    | {"T Layout kStage kTraining": [(*s, s[2] != Stage.APPLY or s[0] == F16) for s in SWEEPS]},
    ("batch_norm/backward.cu", "batch_norm_backward"): FUSED
    | {"T Layout kStage kTraining": [(*s, s[2] not in (Stage.PASSING, Stage.SUM)) for s in SWEEPS]},
    ("common/reduce/clear.cu", "clear_counters"): {"kThreads": [128]},
    ("common/reduce/sum.cu", "sum_slices"): {"T Layout kStage": SWEEPS[: len(SUMS)]},
    ("pooling/tiles.cu", "pool_tiles"): {
        "T Index": POOL_TYPES,
        "Stencil kBackward kStaged": [
            (stencil(is_backward, channels), is_backward, is_backward and not channels)
            for is_backward, channels in product(FLAG, (0, 2))
        ],
        "kPool": [0, 1, 2, 3],
    },
    ("pooling/any_window.cu", "pool_any_window"): ANY_WINDOW
    | {"kPool Tap": list(enumerate(TAPS)), "kTeam": [1, 8]},
    ("pooling/any_window_backward.cu", "pool_any_window_backward"): ANY_WINDOW
    | {"kPool Tap": list(enumerate(TAPS))[1:], "kCells": [1]},
    ("rank/tiles.cu", "rank_multiply_tiles"): DIRECTED_TILINGS,
    ("rank/scatter.cu", "rank_scatter_rows"): TILINGS,
    ("rank/mirrors.cu", "rank_find_unmirrored"): CELLS,
    ("rank/param_gradient.cu", "rank_multiply_pieces"): TILINGS,
    ("rank/param_gradient.cu", "rank_sum_pieces"): {"T": [F16, F64]},
    ("rank/resize.cu", "rank_resize"): SUMMED,
    ("rank/check.cu", "rank_find_bad_row"): CELLS,
    ("rank/group.cu", "rank_group_rows"): {"Cell kChunk": [(SHORT, 1024), (LONG, 2048)]},
    ("rank/sort.cu", "rank_count_digits"): {"Cell kKey": [(SHORT, 0), (LONG, 1)]},
    ("rank/sort.cu", "rank_move_slots"): {"Cell kKey": [(SHORT, 0), (LONG, 1)]},
    ("rank/starts.cu", "rank_find_starts"): CELLS,
    ("rank/sums.cu", "rank_sum_spans"): SUMMED | {"Cell kKey": [(SHORT, 0), (LONG, 1)]},
    ("rank/sums.cu", "rank_sum_carries"): SUMMED,
    ("rank/expand.cu", "rank_expand"): SUMMED | {"Cell kKey": [(SHORT, 0), (LONG, 1)]},
    ("rank/page_views.cu", "rank_join_page_views"): {"Id Rank": [(SHORT, LONG), (LONG, SHORT)]},
    ("rank/page_views.cu", "rank_write_table"): {"Rank": OFFSETS},
    ("conv/implicit_gemm.cu", "conv_implicit_gemm"): {"T Out Index Tiling L Function": PRODUCTS},
    ("conv/depthwise.cu", "conv_depthwise"): {
        "T Out Function Index U kTransposed kSingle": [
            (*ENDINGS[i], OFFSETS[i % 2], unit(i > 1, *UNITS[i]), i > 1, i < 2) for i in range(4)
        ]
    },
    ("conv/depthwise_weights.cu", "conv_depthwise_weights"): {
        "T Index U kSets kRagged": [
            (ENDINGS[i][0], OFFSETS[i % 2], unit(False, *UNITS[i]), 32 ** (i % 2), i > 1)
            for i in range(4)
        ]
    },
    ("conv/direct.cu", "conv_direct"): {"T Out Function": ENDINGS, "kTransposed": FLAG},
    ("conv/direct.cu", "conv_direct_weights"): {"T": [F16, F64]},
    ("conv/pack.cu", "conv_pack"): {
        "T kPixels kSplits": [(F16, 8, False), (F64, 1, False), (F32, 4, True)],
        "Index": OFFSETS,
    },
    ("conv/pack_planes.cu", "conv_pack_planes"): {
        "Index kLanes kSplits": [(SHORT, 1, True), (LONG, 8, False)]
    },
    ("conv/sum_parts.cu", "conv_sum_parts"): {
        "T Out Function": ENDINGS,
        "Index kTeam kWhole": [(SHORT, 1, True), (LONG, 16, False)],
    },
    ("conv/activate.cu", "conv_activate"): FUSED
    | {"T Sum kWidth": [(F16, F32, 4), (F16, F16, 8), (F64, F64, 1)], "kSlope": FLAG},
    ("common/elementwise/channels_last.cu", "random_channels_last"): {
        "Function kSlope": [("Dropout", False), ("AlphaDropout", False), ("LeakyRelu", True)],
        "T Index kWidth": [(F16, SHORT, 8), (F64, LONG, 1)],
    },
    ("cross_entropy/cross_entropy.cu", "cross_entropy"): {
        "T Layout kStage Label": labelled(SWEEPS[: len(SUMS)])
    },
    ("cross_entropy/cross_entropy.cu", "cross_entropy_total"): {
        "T Layout kStage Out": [
            (F32, Rows(SHORT, 4, 2, 32, False, True), 0, F16),
            (*SWEEPS[4], F64),
        ]
    },
    ("cross_entropy/cross_entropy.cu", "cross_entropy_backward"): {
        "T Layout kStage Label": labelled(SWEEPS[len(SUMS) :][: len(APPLIES)])
    },
    ("resize/forward.cu", "resize"): RESIZES,
    ("resize/backward.cu", "resize_backward"): RESIZES | {"kTeam": [4]},
    ("common/copy.cu", "copy_matrices"): {
        "Source Dest": STAGED + [pair[::-1] for pair in STAGED[4:]],
        "kTranspose": FLAG,
        "kAdd": FLAG,
    },
    ("psa/weights.cu", "psa_weights"): WINDOW
    | {"kCellsFastest": FLAG, "kSkew": [0, 1], "kBlocks": [1, 4]},
    ("psa/fold.cu", "psa_fold"): WINDOW
    | {"kCellsFastest": FLAG, "kSkew": [0, -1], "kDelta": FLAG, "kFirstPart": FLAG},
    ("psa/operands.cu", "psa_operands"): {"T Operand": STAGED}
    | dict.fromkeys(
        ["kSoftmax", "kCopyDy", "kUpstream", "kXColumnMajor", "kDyColumnMajor", "kYColumnMajor"],
        FLAG,
    ),
    ("psa/windowed/shares.cu", "psa_shares"): {"T": FLOATS, "kDistribute": FLAG},
    ("psa/windowed/weights.cu", "psa_patch_weights"): {"T": FLOATS}
    | dict.fromkeys(["kSoftmax", "kTilesOwn", "kTilesAreTargets"], FLAG),
    ("psa/windowed/cut.cu", "psa_cut"): {"T": FLOATS, "kPatches": FLAG},
    ("psa/windowed/margins.cu", "psa_margins"): {"T": FLOATS, "kSoftmax": FLAG, "kWeighs": FLAG},
    ("psa/windowed/assemble.cu", "psa_assemble"): {"T": FLOATS, "kSoftmax": FLAG, "kWeighs": FLAG},
    ("psa/windowed/deltas.cu", "psa_deltas"): {"T": FLOATS},
    ("psa/windowed/fold.cu", "psa_patch_fold"): {"T": FLOATS}
    | dict.fromkeys(["kSoftmax", "kDistribute"], FLAG),
}


def pairwise(options):
    """A few templates that between them hold every pair of values."""
    choices = product(*([(name, i) for i in range(len(v))] for name, v in options.items()))
    pairs = {choice: set(combinations(choice, 2)) or {choice} for choice in choices}
    missing = set().union(*pairs.values())
    while missing:
        best = max(pairs, key=lambda choice: len(pairs[choice] & missing))
        missing -= pairs[best]
        template = {}
        for names, index in best:
            value = options[names][index]
            template |= zip(names.split(), value if " " in names else [value], strict=True)
        yield template


def test_every_kernel_is_listed():
    found = {
        (path.relative_to(ROOT).as_posix(), name)
        for path in ROOT.rglob("*.cu")
        for name in re.findall(r"CK_KERNEL (\w+)", path.read_text())
    }
    assert found == {*OPTIONS, HOPPER_GEMM}


def assert_compiles(nvrtc, file, kernels, *more_options):
    code = load_source(file) + "".join(k.entry_point(f"k{i}") for i, k in enumerate(kernels))
    assert compiler_log(nvrtc, code, (*COMPILE_OPTIONS, *more_options)) == ""


@pytest.mark.parametrize("arch", [75, 80, 90])
@pytest.mark.parametrize(("file", "name"), OPTIONS)
def test_compiles_without_warnings(nvrtc, file, name, arch):
    kernels = []
    for template in pairwise(OPTIONS[file, name]):
        cluster = 8 if template.get("kStage") == Stage.IN_CLUSTER else template.get("kBlocks", 1)
        if cluster == 1 or arch >= 90:
            kernels.append(Kernel(file, name, 128, cluster=cluster, **template))
    # Optimising takes most of the time, and seldom fails for one architecture alone.
    is_quick = arch < 90 and nvrtc.nvrtcVersion()[1:] >= (12, 9)
    assert_compiles(nvrtc, file, kernels, f"-arch=sm_{arch}", *["--Ofast-compile=max"] * is_quick)


@pytest.mark.parametrize(
    ("dtype", "tf32", "is_for_weights"),
    [(F16, False, False), (BFLOAT16, False, True), *product([F32], FLAG, FLAG)],
)
def test_each_tile_for_hopper_fits_its_registers(nvrtc, dtype, tf32, is_for_weights):
    """Where one does not, the log says that its products no longer overlap."""
    if nvrtc.nvrtcVersion()[1:] < HOPPER_NVRTC:
        pytest.skip("the library does not use sm_90a with this NVRTC")
    turns_right = is_for_weights and dtype != F32
    job = Job((), 0, 1, dtype, tf32, is_for_weights, not is_for_weights, not turns_right, 1, False)
    card = card_of(90)
    kernels = [
        Kernel(
            *HOPPER_GEMM,
            tiling.threads,
            T=dtype,
            Out=F32 if is_for_weights else dtype,
            Index=OFFSETS[i % 2],
            Tiling=tiling,
            Left=Boxes(job.left_depth_last, 4, (2, 3, 0)[i % 3]),
            Right=Boxes(job.right_depth_last, 1 if turns_right else 4, 0),
            kRowsFirst=i % 4 < 2,
            kWidth=1 if i % 5 == 4 else 4,
            Function=functor("identity" if is_for_weights else "relu"),
        )
        for i, tiling in enumerate(ring_tilings(job, card))
    ]
    assert_compiles(nvrtc, HOPPER_GEMM[0], kernels, HOPPER)
