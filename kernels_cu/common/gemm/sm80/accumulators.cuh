// A warp tile's accumulators, for kernels that write their own main loop.
#pragma once
#include "common/gemm/sm80/config.cuh"
#include "common/gemm/sm80/mma.cuh"

namespace ck {

// Each k-tile's product is promoted: formed from zero, and then added on the CUDA cores. So long
// sums round to nearest, and rows can be masked.
template <class Config> class Accumulators {
  using Real = Compute<typename Config::T>;
  static constexpr int kMmasM = Config::kWarpM / 16, kMmasN = Config::kWarpN / 16;
  static constexpr int kThreadM = 2 * kMmasM, kThreadN = 4 * kMmasN;

 public:
  // The mask, for `accumulate`, of the block tile's rows for which `is_wanted(m)` holds.
  template <class IsWanted> static CK_DEVICE unsigned row_mask(IsWanted is_wanted) {
    unsigned mask = 0;
#pragma unroll
    for (int i = 0; i < kThreadM; ++i) mask |= unsigned(is_wanted(m_of(i))) << i;
    return mask;
  }

  // Adds a stage's A x B to the rows in `mask`. The others keep their values even beside NaN.
  template <class Stage> CK_DEVICE void accumulate(const Stage& stage, unsigned mask = ~0u) {
    if constexpr (Config::kMath == MathMode::kSimt) {
      accumulate_simt(stage, mask);
    } else {
      KTileFragments<Config, true> a[kMmasM];
#pragma unroll
      for (int i = 0; i < kMmasM; ++i) a[i].load(stage.a, Config::warp_m(), 16 * i);
#pragma unroll
      for (int j = 0; j < kMmasN; ++j) {
        KTileFragments<Config, false> b;
        b.load(stage.b, Config::warp_n(), 16 * j);
#pragma unroll
        for (int i = 0; i < kMmasM; ++i) promote(mma_k_tile(a[i], b), i, j, mask);
      }
    }
  }

  // Calls `visit(m, n, D[m][n], D[m][n + 1])` for each pair of columns that this thread holds.
  template <class Visit> CK_DEVICE void for_each_pair(Visit visit) const {
#pragma unroll
    for (int n = 0; n < kThreadM * kThreadN; n += 2) {
      const int i = n / kThreadN, j = n % kThreadN;
      visit(m_of(i), n_of(j), values_[i][j], values_[i][j + 1]);
    }
  }

  // Stores row m straight from registers to row `row_of(m)` of the matrix, from `first_col` on.
  // Whatever is out of bounds is dropped.
  template <class Out, class RowOf>
  CK_DEVICE void scatter(Matrix<Out> matrix, int first_col, RowOf row_of) const {
    // With 16-bit results, lanes exchange pairs so that a quad writes whole 32-byte sectors.
    constexpr bool kExchanges = sizeof(Out) == 2;
    constexpr int kPack = kExchanges ? 4 : 2;
#pragma unroll
    for (int i = 0; i < kThreadM; ++i) {
      const int row = row_of(m_of(i));
      Out* start = matrix.start + int64(row) * matrix.cols + first_col;
#pragma unroll
      for (int j = 0; j < kThreadN; j += kPack) {
        Pack<Out, kPack> pack;
#pragma unroll
        for (int k = 0; k < kPack; ++k) pack.values[k] = narrow<Out>(values_[i][j + k]);
        int col = n_of(j);
        if constexpr (kExchanges) col += exchange_with_neighbour(pack);
        if (matrix.has_row(row) && first_col + col < matrix.cols) store_vector(start + col, pack);
      }
    }
  }

 private:
  // Where this thread's values_[i][j] lies in the block tile.
  static CK_DEVICE int m_of(int i) { return Config::warp_m() + 8 * i + quad_index(); }

  static CK_DEVICE int n_of(int j) {
    return Config::warp_n() + j / 2 * 8 + 2 * lane_in_quad() + j % 2;
  }

  CK_DEVICE void promote(const AccumulatorFragment<float>& c, int mma_m, int mma_n, unsigned mask) {
#pragma unroll
    for (int n = 0; n < 8; ++n) {
      const int i = 2 * mma_m + n % 4 / 2, j = 4 * mma_n + n / 4 * 2 + n % 2;
      const float sum = ieee_add(values_[i][j], c.values[n / 4][n % 4]);
      if (mask >> i & 1) values_[i][j] = sum;
    }
  }

  template <class Stage> CK_DEVICE void accumulate_simt(const Stage& stage, unsigned mask) {
    constexpr int kStepK = 16 / sizeof(Real);
    Real c[kThreadM][kThreadN] = {};
    // float64 has no registers to spare for loading ahead. More than 8 steps compile slowly.
#pragma unroll(sizeof(Real) == 8 ? 2 : 8)
    for (int k = 0; k < Config::kK; k += kStepK) {
      Real a[kThreadM][kStepK], b[kThreadN][kStepK];
#pragma unroll
      for (int i = 0; i < kThreadM; ++i) stage.a.template read<1>(m_of(i), k, a + i);
#pragma unroll
      for (int j = 0; j < kThreadN; j += 2) stage.b.template read<2>(n_of(j), k, b + j);
#pragma unroll
      for (int n = 0; n < kStepK * kThreadM * kThreadN; ++n) {
        const int kk = n / (kThreadM * kThreadN), i = n / kThreadN % kThreadM, j = n % kThreadN;
        c[i][j] = ieee_fma(a[i][kk], b[j][kk], c[i][j]);
      }
    }
#pragma unroll
    for (int n = 0; n < kThreadM * kThreadN; ++n) {
      const int i = n / kThreadN, j = n % kThreadN;
      const Real sum = ieee_add(values_[i][j], c[i][j]);
      if (mask >> i & 1) values_[i][j] = sum;
    }
  }

  Real values_[kThreadM][kThreadN] = {};
};

}  // namespace ck
