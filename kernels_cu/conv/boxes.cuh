// The operands of product.cuh as boxes of the copy engine, which gathers and pads them.
// _ops/conv/cuda/hopper/boxes.py works out the numbers.
#pragma once
#include "common/divisor.cuh"
#include "common/gemm/sm90/ring.cuh"

namespace ck {

// Each digit of an index, from the fastest on, gives a coordinate.
struct Numbering {
  Divisor bases[3];
  int starts[4];
  int steps[4];
};

struct Operand {
  Numbering lines;
  Numbering terms;
};

struct Coordinates {
  int values[4];

  CK_DEVICE Coordinates(int index, const Numbering& numbering) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int digit = i < 3 ? take_digit(index, numbering.bases[i]) : index;
      values[i] = numbering.starts[i] + digit * numbering.steps[i];
    }
  }
};

// The inner side of an operand is the one that is contiguous: its terms if kLast, or its lines.
// With kAxes, it is the channels and taps of windows over as many axes. Otherwise it has the first
// kInner of a box's five coordinates.
template <bool kLast, int kInner, int kAxes> struct Boxes {
  static constexpr bool kDepthLast = kLast;

  // The lines in one box, which has at most 256 rows.
  template <class Config, int kLines>
  static constexpr int kHeight = !kLast ? Config::kK : kLines <= 256 ? kLines : kLines / 2;

  static CK_DEVICE void copy(void* shared, const TensorMap& map, Barrier& done,
                             const Coordinates& line, const Coordinates& term) {
    const auto &inner = (kLast ? term : line).values, &outer = (kLast ? line : term).values;
    if constexpr (kAxes > 0) {
      copy_windows<kAxes>(shared, map, done, outer, inner);
    } else {
      int corner[5];
#pragma unroll
      for (int i = 0; i < 5; ++i) corner[i] = i < kInner ? inner[i] : outer[i - kInner];
      copy_box(shared, map, done, corner);
    }
  }
};

}  // namespace ck
