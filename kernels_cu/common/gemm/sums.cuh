// A warp's part of a tile of a matrix product, in registers.
#pragma once
#include "common/gemm/fragments.cuh"

namespace ck {

template <class Tiling> class Sums {
  using Real = Compute<typename Tiling::T>;
  static constexpr int kDown = Tiling::kWarpRows / 16, kAcross = Tiling::kWarpCols / 16;
  static constexpr int kOwnRows = 2 * kDown, kOwnCols = 4 * kAcross;

 public:
  // The rows of the tile for which `is_wanted(row)` holds, in the form that `add` takes.
  template <class IsWanted> static CK_DEVICE unsigned rows_where(IsWanted is_wanted) {
    unsigned rows = 0;
#pragma unroll
    for (int i = 0; i < kOwnRows; ++i) rows |= unsigned(is_wanted(own_row(i))) << i;
    return rows;
  }

  // Adds the product of two panels to some rows. The others keep their values even beside NaN.
  template <class Panels> CK_DEVICE void add(const Panels& panels, unsigned rows = ~0u) {
    if constexpr (Tiling::kMethod == Method::kPlain) {
      add_plainly(panels, rows);
    } else {
      Strip<Tiling, true> left[kDown];
#pragma unroll
      for (int i = 0; i < kDown; ++i) left[i].load(panels.left, Tiling::warp_row(), 16 * i);
#pragma unroll
      for (int j = 0; j < kAcross; ++j) {
        Strip<Tiling, false> right;
        right.load(panels.right, Tiling::warp_col(), 16 * j);
#pragma unroll
        for (int i = 0; i < kDown; ++i) add_square(multiply(left[i], right), i, j, rows);
      }
    }
  }

  // Calls `visit(row, col, sum, next_sum)` for this lane's pairs of neighbouring columns.
  template <class Visit> CK_DEVICE void for_each_pair(Visit visit) const {
#pragma unroll
    for (int n = 0; n < kOwnRows * kOwnCols; n += 2) {
      const int i = n / kOwnCols, j = n % kOwnCols;
      visit(own_row(i), own_col(j), sums_[i][j], sums_[i][j + 1]);
    }
  }

  // Row r goes to row `row_of(r)`, from `first_col` on. Whatever is outside the matrix is dropped.
  template <class Out, class RowOf>
  CK_DEVICE void store(Matrix<Out> matrix, int first_col, RowOf row_of) const {
    // A quad then writes whole sectors of 32 bytes.
    constexpr bool kTrades = sizeof(Out) == 2;
    constexpr int kPack = kTrades ? 4 : 2;
#pragma unroll
    for (int i = 0; i < kOwnRows; ++i) {
      const int row = row_of(own_row(i));
      Out* start = matrix.start + int64(row) * matrix.cols + first_col;
#pragma unroll
      for (int j = 0; j < kOwnCols; j += kPack) {
        Pack<Out, kPack> pack;
#pragma unroll
        for (int k = 0; k < kPack; ++k) pack.values[k] = narrow<Out>(sums_[i][j + k]);
        int col = own_col(j);
        if constexpr (kTrades) col += trade_with_neighbour(pack);
        if (matrix.has_row(row) && first_col + col < matrix.cols) store_vector(start + col, pack);
      }
    }
  }

 private:
  static CK_DEVICE int own_row(int i) { return Tiling::warp_row() + 8 * i + quad_index(); }

  static CK_DEVICE int own_col(int j) {
    return Tiling::warp_col() + j / 2 * 8 + 2 * index_in_quad() + j % 2;
  }

  // Turns two pairs of columns that are 8 apart into 4 in a row. Returns how far the first moved.
  template <class Out> static CK_DEVICE int trade_with_neighbour(Pack<Out, 4>& pack) {
    const bool is_odd = threadIdx.x % 2;
    const auto own = RawPack<Out, 4>::of(pack);
    const unsigned got = __shfl_xor_sync(~0u, is_odd ? own.words[0] : own.words[1], 1);
    const unsigned words[] = {is_odd ? got : own.words[0], is_odd ? own.words[1] : got};
    memcpy(&pack, words, sizeof pack);
    return is_odd ? 6 : 0;
  }

  CK_DEVICE void add_square(const Square<float>& square, int down, int across, unsigned rows) {
#pragma unroll
    for (int n = 0; n < 8; ++n) {
      const int i = 2 * down + n % 4 / 2, j = 4 * across + n / 4 * 2 + n % 2;
      const float sum = ieee_add(sums_[i][j], square.sums[n / 4][n % 4]);
      if (rows >> i & 1) sums_[i][j] = sum;
    }
  }

  template <class Panels> CK_DEVICE void add_plainly(const Panels& panels, unsigned rows) {
    constexpr int kTerms = 16 / sizeof(Real);
    Real part[kOwnRows][kOwnCols] = {};
    // float64 has no registers to spare for loading ahead.
#pragma unroll(sizeof(Real) == 8 ? 2 : Tiling::kDepth)
    for (int k = 0; k < Tiling::kDepth; k += kTerms) {
      Real a[kOwnRows][kTerms], b[kOwnCols][kTerms];
#pragma unroll
      for (int i = 0; i < kOwnRows; ++i) panels.left.template read<1>(own_row(i), k, a + i);
#pragma unroll
      for (int j = 0; j < kOwnCols; j += 2) panels.right.template read<2>(own_col(j), k, b + j);
#pragma unroll
      for (int n = 0; n < kTerms * kOwnRows * kOwnCols; ++n) {
        const int term = n / (kOwnRows * kOwnCols), i = n / kOwnCols % kOwnRows, j = n % kOwnCols;
        part[i][j] = ieee_fma(a[i][term], b[j][term], part[i][j]);
      }
    }
#pragma unroll
    for (int n = 0; n < kOwnRows * kOwnCols; ++n) {
      const int i = n / kOwnCols, j = n % kOwnCols;
      const Real sum = ieee_add(sums_[i][j], part[i][j]);
      if (rows >> i & 1) sums_[i][j] = sum;
    }
  }

  Real sums_[kOwnRows][kOwnCols] = {};
};

}  // namespace ck
