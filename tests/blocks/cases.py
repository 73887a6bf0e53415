"""Cases of the shared blocks' kernels for the shared suites. See tests/support/families.py."""

from cupy_kernels._blocks.activations.reference import FORMULAS
from cupy_kernels._blocks.elementwise.kernels import functor
from cupy_kernels._blocks.reduce.steps import Bands, Columns, Rows, Stage
from tests.support.cases import BF16, F16, F32, F64
from tests.support.templates import FLAG, LONG, PACKED, SHORT, STAGED

PASSES = [
    (functor(name), stage)
    for name, formula in FORMULAS.items()
    for stage, curve in enumerate(formula)
    if curve
]
# A type, a layout and a stage. Only these go together.
SUMS = [
    (F16, Rows(SHORT, 8, 2, 2, False, True), Stage.IN_REGISTERS),
    (F64, Columns(LONG, 1, 4, 128, 1, False), Stage.IN_REGISTERS),
    (BF16, Rows(LONG, 1, 4, 256, True, False), Stage.PASSING),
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
        (BF16, Bands(LONG, 8, 1, 320, 4)),
    ]
]
RELAYS = [
    (F16, Rows(SHORT, 8, 2, 256, True, True), Stage.IN_CACHE),
    (BF16, Columns(LONG, 1, 4, 64, 4, False), Stage.IN_CACHE),
]
SWEEPS = [(t, layout, int(stage)) for t, layout, stage in SUMS + APPLIES + KEEPS + RELAYS]
TEMPLATES = {
    ("common/elementwise/activation.cu", "activation"): {
        "Function kPass": [*PASSES, ("Dropout", 0), ("AlphaDropout", 0), ("DropoutGradient", 0)],
        "T kWidth kUnroll kRank kPacked": PACKED,
        "kBlend kSeed": [(0, 1), (1, 2), (2, 0)],
    },
    ("common/reduce/clear.cu", "clear_counters"): {"kThreads": [128]},
    ("common/reduce/sum.cu", "sum_slices"): {"T Layout kStage": SWEEPS[: len(SUMS)]},
    ("common/elementwise/channels_last.cu", "random_channels_last"): {
        "Function kSlope": [("Dropout", False), ("AlphaDropout", False), ("LeakyRelu", True)],
        "T Index kWidth": [(F16, SHORT, 8), (F64, LONG, 1)],
    },
    ("common/copy.cu", "copy_matrices"): {
        "Source Dest": STAGED + [pair[::-1] for pair in STAGED[4:]],
        "kTranspose": FLAG,
        "kAdd": FLAG,
    },
}

# Summing runs little more than one tile ahead.
IN_CACHE = {
    "_blocks.reduce.plan.FEWEST_CACHEFULS": 0,
    "_blocks.reduce.plan.LEAD": 0,
    "_blocks.reduce.plan.MARGIN": 0.001,
}
