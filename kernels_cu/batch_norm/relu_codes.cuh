// The ReluCode of each element, four to a byte and in the order of memory.
//
// With a residual, the backward pass reads these in its place, at an eighth of the bytes or less.
#pragma once
#include "common/pack.cuh"
#include "common/slopes.cuh"

namespace ck {

// Requires whole packs.
template <class Index, class Real, int kWidth>
CK_DEVICE void store_relu_codes(uint8* codes, Index offset, const Real (&y)[kWidth]) {
  static_assert(kWidth % 4 == 0);
  RawPack<uint8, kWidth / 4> pack{};
#pragma unroll
  for (int i = 0; i < kWidth; ++i) pack.words[0] |= relu_code(y[i]) << 2 * i;
  pack.store(codes + wrapping(offset) / 4);
}

// From the lowest bits on, those of the aligned pack at `offset`.
template <int kWidth, class Index>
CK_DEVICE unsigned load_relu_codes(const uint8* codes, Index offset) {
  RawPack<uint8, (kWidth + 3) / 4> pack;
  pack.fetch(codes + wrapping(offset) / 4);
  return pack.words[0] >> (kWidth < 4 ? 2 * (offset % 4) : 0);
}

}  // namespace ck
