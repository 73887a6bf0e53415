"""Random calls go through the real planners for each card. The phantom checks every launch."""

import re

import numpy as np
import pytest

from cupy_kernels._blocks.gemm.math_mode import MathMode, math_mode_for
from cupy_kernels._runtime.kernel import HOPPER
from cupy_kernels._types import FLOAT32
from tests.conv.cases import conv, conv_transpose
from tests.hardening.drawn import FAMILIES, draw
from tests.hardening.phantom import planning
from tests.psa.cases import psa
from tests.support.cards import CARDS, card_of
from tests.support.cases import F64
from tests.support.compiler import compiler_log

CALLS = 40
COMPILED = 2
# Dilated windows of hundreds of cells, and blocks whose scratch passes a T4's shared memory.
EXTREME = [
    conv((1, 1, 1001), (1, 1, 3), dilation=128),
    conv((4, 512, 3199), (512, 1, 3), groups=512, dilation=128, padding=128),
    conv((8, 8, 4001), (8, 8, 2), dilation=256),
    conv_transpose((1, 1, 1001), (1, 1, 3), dilation=128),
    conv((2, 3, 900, 5), (3, 1, 8, 1), groups=3, dilation=(114, 1), padding=(399, 0)),
    psa((1, 8, 65, 65), 15, F64),
    psa((1, 256, 64, 64), 3, F64),
]


def modules_of(arch, cases):
    with planning(arch) as phantom:
        for case in cases:
            try:
                phantom.rehearse(case)
            except Exception as error:
                error.add_note(repr(case))
                raise
    return phantom.modules


def drawn_cases(family, arch):
    random = np.random.default_rng([arch, *family.encode()])
    return [draw(family, random) for _ in range(CALLS)]


def entry_point(module):
    return module["code"].rpartition("__launch_bounds__")[2]


def largest_template_value(module):
    return max(map(int, re.findall(r"\b\d+", entry_point(module).partition("{")[2])), default=0)


def assert_compile(nvrtc, arch, modules):
    for module in modules:
        target = [] if HOPPER in module["options"] else [f"-arch=sm_{arch}"]
        log = compiler_log(nvrtc, module["code"], (*module["options"], *target))
        assert log == "", entry_point(module)


@pytest.mark.parametrize("arch", CARDS)
@pytest.mark.parametrize("family", FAMILIES)
def test_every_launch_fits_the_card(family, arch):
    assert modules_of(arch, drawn_cases(family, arch))


@pytest.mark.parametrize("arch", CARDS)
def test_extreme_calls_fit_the_card(arch):
    assert modules_of(arch, EXTREME)


@pytest.mark.nvrtc
@pytest.mark.parametrize("arch", CARDS)
@pytest.mark.parametrize("family", FAMILIES)
def test_a_sample_compiles(nvrtc, family, arch):
    modules = modules_of(arch, drawn_cases(family, arch))
    sample = np.random.default_rng(0).permutation(modules)[:COMPILED]
    assert_compile(nvrtc, arch, [*sample, max(modules, key=largest_template_value)])


@pytest.mark.nvrtc
@pytest.mark.parametrize("case", EXTREME, ids=str)
def test_extreme_calls_compile(nvrtc, case):
    assert_compile(nvrtc, 75, modules_of(75, [case]))


@pytest.mark.parametrize("case", EXTREME[:-2], ids=str)
def test_extreme_calls_are_right(gpu, case):
    case.check(gpu)


def test_3xtf32_is_only_for_cards_where_it_beats_plain_float32():
    methods = {arch: math_mode_for(FLOAT32, False, card_of(arch)) for arch in CARDS}
    assert [arch for arch in CARDS if methods[arch] is MathMode.TF32X3] == [80, 90, 100]
    assert {methods[arch] for arch in (75, 86, 89, 120)} == {MathMode.SIMT}
