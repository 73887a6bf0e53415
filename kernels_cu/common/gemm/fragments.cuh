// The product of 16 rows and 16 columns over the depth of one stage, by each method.
// Lane 4q + i gets rows q and q + 8 of columns 2i, 2i + 1, 2i + 8 and 2i + 9, as mma leaves them.
#pragma once
#include "common/gemm/panel.cuh"
#include "common/gemm/tf32.cuh"

namespace ck {

// [half of the columns][2 * half of the rows + column]
template <class Real> struct Square {
  Real sums[2][4] = {};
};

// A lane's share of 16 lines from `first + shift` on, 32 bytes deep from `k` on, in the order that
// mma takes a left or right operand. Only `first` should differ between warps.
template <bool kIsLeft, class T, int kLines, int kDepth, bool kDepthLast>
CK_DEVICE void load_fragment(unsigned (&words)[4],
                             const Panel<T, kLines, kDepth, kDepthLast>& panel, int first,
                             int shift, int k) {
  const auto at = [&](int word, int line, int term) {
    const int down = kIsLeft ? word % 2 : word / 2, deep = kIsLeft ? word / 2 : word % 2;
    return panel.at(first + down * 8 + line, deep * 16 / sizeof(T) + term, shift, k);
  };
  const int word = threadIdx.x % 32 / 8, row = threadIdx.x % 8;
  if constexpr (sizeof(T) == 8) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const T number = *panel.at(first + quad_index(), index_in_quad(), shift + 8 * half, k);
      memcpy(words + 2 * half, &number, sizeof number);
    }
  } else if constexpr (kDepthLast) {
    ldmatrix<false>(words, at(word, row, 0));
  } else if constexpr (sizeof(T) == 2) {
    ldmatrix<true>(words, at(word, 0, row));
  } else {
#pragma unroll
    for (int i = 0; i < 4; ++i) words[i] = __float_as_uint(*at(i, quad_index(), index_in_quad()));
  }
}

// Leaves in `high` what tensor cores should multiply. Only Method::kSplit needs the rest, `low`.
template <class Tiling> CK_DEVICE void prepare(unsigned (&high)[4], unsigned (&low)[4]) {
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    if constexpr (Tiling::kMethod == Method::kSplit) {
      low[i] = split_off_low(high[i]);
    } else if constexpr (sizeof(typename Tiling::T) == 4) {
      // On average half of TF32's last place, so that the errors have no bias.
      high[i] = grown(high[i], 0x1.63p-12f);
    }
  }
}

// 16 lines of a panel, ready to be multiplied.
template <class Tiling, bool kIsLeft> struct Strip {
  using T = typename Tiling::T;
  static constexpr int kStepDepth = 32 / sizeof(T), kSteps = Tiling::kDepth / kStepDepth;
  unsigned high[kSteps][4], low[kSteps][4];

  template <class Panel> CK_DEVICE void load(const Panel& panel, int first, int shift) {
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      load_fragment<kIsLeft>(high[step], panel, first, shift, step * kStepDepth);
      prepare<Tiling>(high[step], low[step]);
    }
  }
};

template <class T>
CK_DEVICE void mma(Square<Compute<T>>& square, const unsigned* a, const unsigned* b) {
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    if constexpr (kSame<T, Half>) {
      mma_float16(square.sums[half], a, b + 2 * half);
    } else if constexpr (kSame<T, BFloat16>) {
      mma_bfloat16(square.sums[half], a, b + 2 * half);
    } else if constexpr (kSame<T, float>) {
      mma_tf32(square.sums[half], a, b + 2 * half);
    } else {
      mma_float64(square.sums[half], a, b + 2 * half);
    }
  }
}

// Starts from zero, since tensor cores truncate as they add (Ootomo and Yokota, arXiv 2203.03341).
template <class Tiling>
CK_DEVICE Square<float> multiply(const Strip<Tiling, true>& a, const Strip<Tiling, false>& b) {
  using T = typename Tiling::T;
  Square<float> large;
  [[maybe_unused]] Square<float> small;
#pragma unroll
  for (int step = 0; step < Strip<Tiling, true>::kSteps; ++step) {
    if constexpr (Tiling::kMethod == Method::kSplit) mma<T>(small, a.low[step], b.high[step]);
    mma<T>(large, a.high[step], b.high[step]);
    if constexpr (Tiling::kMethod == Method::kSplit) mma<T>(small, a.high[step], b.low[step]);
  }
  if constexpr (Tiling::kMethod == Method::kSplit) {
#pragma unroll
    for (int i = 0; i < 8; ++i) add_correction(large.sums[i / 4][i % 4], small.sums[i / 4][i % 4]);
  }
  return large;
}

}  // namespace ck
