// Run-time layouts, as in CuTe: a shape turns an index into coordinates, such as a pixel's image,
// row and column, and strides turn those into an offset. _blocks/layout.py is the host's side.
#pragma once
#include "common/divisor.cuh"

namespace ck {

// Up to five modes. `divisors` are the running products of their extents, from the fastest on.
struct LayoutShape {
  int64 size;
  Divisor divisors[4];
};

// The host rewrites the strides as factors of the index's quotients, so that no remainder is
// needed. The products may wrap around, and their sum is right all the same.
struct LayoutStrides {
  uint64 start;
  uint64 factors[5];
};

// An index in a shape of kModes modes. One set of divisions serves any number of strides.
template <int kModes, class Index> class LayoutCoord {
 public:
  CK_DEVICE LayoutCoord(Index index, const LayoutShape& shape) {
    quotients_[0] = index;
#pragma unroll
    for (int i = 1; i < kModes; ++i) quotients_[i] = divide(index, shape.divisors[i - 1]).quotient;
  }

  CK_DEVICE Index offset(const LayoutStrides& strides) const {
    Wrapping<Index> sum = strides.start;
#pragma unroll
    for (int i = 0; i < kModes; ++i) sum += quotients_[i] * Wrapping<Index>(strides.factors[i]);
    return sum;
  }

 private:
  Wrapping<Index> quotients_[kModes];
};

}  // namespace ck
