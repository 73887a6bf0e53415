"""The elementwise engine takes any number of operands, of different types."""

import numpy as np
import pytest

from cupy_kernels._blocks.elementwise import ElementwiseKernel
from tests.support.arrays import laid_out
from tests.support.compare import assert_same

SOURCE = """#include "common/elementwise/map.cuh"
namespace ck {
template <int kWidth, int kUnroll, int kRank, int kContiguous>
CK_KERNEL momentum(Half* weight, float* velocity, const Half* gradient, const float* rate,
                   const Iteration<4, kRank>& iteration, float decay) {
  const auto apply = [=](auto at, float* w, float* v, const float* g, const float* r) {
    for (int i = 0; i < at.kReals; ++i) w[i] -= r[i] * (v[i] = decay * v[i] + g[i]);
  };
  map_elements<1, kWidth, kUnroll, kContiguous>(iteration, apply, output<0, true>(weight),
      output<1, true>(velocity), input<2>(gradient), input<3>(rate));
}
}
"""


@pytest.mark.parametrize("layout", ["contiguous", "transposed"])
def test_two_outputs_and_mixed_types(device, use_sources, layout):
    use_sources({"momentum.cu": SOURCE})
    w, v, g = np.random.default_rng(0).integers(-9, 9, (3, 37, 45))
    rate = np.arange(45, dtype=np.float32)
    arrays = device.put_all(np.float16(w), laid_out(np.float32(v), layout), np.float16(g), rate)
    ElementwiseKernel("momentum.cu", "momentum", (), outputs=2).run(tuple(arrays), decay=2)
    assert_same(device.get(arrays[0]), np.float16(w - rate * (2 * v + g)))
    assert_same(device.get(arrays[1]), np.float32(2 * v + g))
