// Loading MMA operand fragments from shared memory into registers.
#pragma once
#include "common/gemm/smem_tile.cuh"
#include "common/gemm/tf32.cuh"

namespace ck {

// The fragment of A (kIsA) or B that covers 16 of MN from `mn + mn_offset` on, and 32 bytes of K
// from `k` on. Only `mn` should differ between warps.
template <bool kIsA, class T, int kMN, int kK, bool kKMajor>
CK_DEVICE void load_fragment(unsigned (&words)[4], const SmemTile<T, kMN, kK, kKMajor>& tile,
                             int mn, int mn_offset, int k) {
  // Element (i, j) of the 8-row matrix that a word comes from.
  const auto at = [&](int word, int i, int j) {
    const int mn_half = kIsA ? word % 2 : word / 2, k_half = kIsA ? word / 2 : word % 2;
    return tile.at(mn + mn_half * 8 + i, k_half * 16 / sizeof(T) + j, mn_offset, k);
  };
  const int word = threadIdx.x % 32 / 8, row = threadIdx.x % 8;
  if constexpr (sizeof(T) == 8) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const T number = *tile.at(mn + quad_index(), lane_in_quad(), mn_offset + 8 * half, k);
      memcpy(words + 2 * half, &number, sizeof number);
    }
  } else if constexpr (kKMajor) {
    ldmatrix<false>(words, at(word, row, 0));
  } else if constexpr (sizeof(T) == 2) {
    ldmatrix<true>(words, at(word, 0, row));
  } else {
#pragma unroll
    for (int i = 0; i < 4; ++i) words[i] = __float_as_uint(*at(i, quad_index(), lane_in_quad()));
  }
}

// Rounds a float32 fragment to TF32 in place. Only 3xTF32 writes `small`.
template <class Config> CK_DEVICE void convert_fragment(unsigned (&big)[4], unsigned (&small)[4]) {
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    if constexpr (Config::kMath == MathMode::k3xTF32) {
      small[i] = split_3xtf32(big[i]);
    } else if constexpr (sizeof(typename Config::T) == 4) {
      // On average half of TF32's last place, so that the errors have zero mean.
      big[i] = add_rounding_bias(big[i], 0x1.63p-12f);
    }
  }
}

// Turns two pairs of an accumulator's columns, 8 apart, into 4 consecutive ones. Returns how far
// the first moved.
template <class Out> CK_DEVICE int exchange_with_neighbour(Pack<Out, 4>& pack) {
  const bool is_odd = threadIdx.x % 2;
  const auto own = RawPack<Out, 4>::of(pack);
  const unsigned got = __shfl_xor_sync(~0u, is_odd ? own.words[0] : own.words[1], 1);
  const unsigned words[] = {is_odd ? got : own.words[0], is_odd ? own.words[1] : got};
  memcpy(&pack, words, sizeof pack);
  return is_odd ? 6 : 0;
}

}  // namespace ck
