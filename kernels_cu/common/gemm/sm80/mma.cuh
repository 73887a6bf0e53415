// A warp's 16 x 16 product, as two m16n8 mma.sync instructions.
#pragma once
#include "common/gemm/fragments.cuh"

namespace ck {

// Lane 4q + i holds rows q and q + 8 of columns 2i, 2i + 1, 2i + 8 and 2i + 9, indexed as
// [half of the columns][2 * half of the rows + column].
template <class Real> struct AccumulatorFragment {
  Real values[2][4] = {};
};

template <class T> CK_DEVICE void mma_m16n8(Compute<T>* c, const unsigned* a, const unsigned* b) {
  if constexpr (kSame<T, Half>) {
    mma_float16(c, a, b);
  } else if constexpr (kSame<T, BFloat16>) {
    mma_bfloat16(c, a, b);
  } else if constexpr (kSame<T, float>) {
    mma_tf32(c, a, b);
  } else {
    mma_float64(c, a, b);
  }
}

template <class T>
CK_DEVICE void mma(AccumulatorFragment<Compute<T>>& c, const unsigned* a, const unsigned* b) {
#pragma unroll
  for (int half = 0; half < 2; ++half) mma_m16n8<T>(c.values[half], a, b + 2 * half);
}

// The fragments of A or B for 16 of MN and a whole k-tile.
template <class Config, bool kIsA> struct KTileFragments {
  using T = typename Config::T;
  static constexpr int kMmaK = 32 / sizeof(T), kKBlocks = Config::kK / kMmaK;
  unsigned big[kKBlocks][4], small[kKBlocks][4];

  template <class Tile> CK_DEVICE void load(const Tile& tile, int mn, int mn_offset) {
#pragma unroll
    for (int k_block = 0; k_block < kKBlocks; ++k_block) {
      load_fragment<kIsA>(big[k_block], tile, mn, mn_offset, k_block * kMmaK);
      convert_fragment<Config>(big[k_block], small[k_block]);
    }
  }
};

// Starts from zero, since tensor cores truncate as they add (Ootomo and Yokota, arXiv 2203.03341).
template <class Config>
CK_DEVICE AccumulatorFragment<float> mma_k_tile(const KTileFragments<Config, true>& a,
                                                const KTileFragments<Config, false>& b) {
  using T = typename Config::T;
  constexpr bool kIs3xTF32 = Config::kMath == MathMode::k3xTF32;
  AccumulatorFragment<float> c;
  [[maybe_unused]] AccumulatorFragment<float> correction;
#pragma unroll
  for (int k_block = 0; k_block < KTileFragments<Config, true>::kKBlocks; ++k_block) {
    if constexpr (kIs3xTF32) mma<T>(correction, a.small[k_block], b.big[k_block]);
    mma<T>(c, a.big[k_block], b.big[k_block]);
    if constexpr (kIs3xTF32) mma<T>(correction, a.big[k_block], b.small[k_block]);
  }
  if constexpr (kIs3xTF32) {
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      add_correction(c.values[i / 4][i % 4], correction.values[i / 4][i % 4]);
    }
  }
  return c;
}

}  // namespace ck
