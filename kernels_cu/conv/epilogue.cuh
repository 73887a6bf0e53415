// From a block's sums to the result, through shared memory, so that any layout is written in order.
//
// The result's rows (kRowsFirst) or its columns are the nearer in memory. kWidth of them go in one
// access, which must be aligned, and may pass the last one only into padding.
#pragma once
#include "common/gemm/types.cuh"
#include "common/pack.cuh"
#include "conv/product.cuh"

namespace ck {

// It lives in shared memory. _ops/conv/cuda/tilings.py knows the size.
template <class Config, class Index, bool kRowsFirst, int kWidth> class Epilogue {
  using T = typename Config::T;
  using Real = Compute<T>;
  // A line runs along the nearer direction. The padding spreads a warp's sums over the banks.
  static constexpr int kLength = kRowsFirst ? Config::kM : Config::kN;
  static constexpr int kLines = kRowsFirst ? Config::kN : Config::kM;
  static constexpr int kPitch = kLength + (kRowsFirst ? 4 : 8);

 public:
  // Where the tile lies in the result.
  struct Corner {
    Index row;
    Index col;
  };

  template <class Sums>
  CK_DEVICE void take(const Sums& sums, const T* bias, const Product& product, const Side& rows,
                      Corner corner) {
    if (bias) {
      const Index last = product.cols - 1;
      const auto of = [&](int col) { return widen(bias[min(corner.col + col, last)]); };
      sums.for_each_pair([&](int row, int col, Real sum, Real next) {
        put(row, col, sum + of(col), next + of(col + 1));
      });
    } else {
      sums.for_each_pair([&](int row, int col, Real sum, Real next) { put(row, col, sum, next); });
    }
    for (int i = threadIdx.x; i < Config::kM; i += Config::kThreads) {
      row_offsets_[i] = Digits<4, Index>(corner.row + i, rows.radix)[rows.other];
    }
    __syncthreads();
  }

  template <class Out, class Function>
  CK_DEVICE void write(Out* out, Function function, const Product& product, const Side& rows,
                       Corner corner) const {
    constexpr int kAcross = across(kLength / kWidth), kDown = Config::kThreads / kAcross;
    const Index row_count = rows.radix.count - corner.row, col_count = product.cols - corner.col;
    const int length = min(kRowsFirst ? row_count : col_count, Index(kLength));
    const int lines = min(kRowsFirst ? col_count : row_count, Index(kLines));
    const auto offset = [&](bool is_row, int i) {
      return is_row ? row_offsets_[i] : (corner.col + i) * Index(product.pitches.out_col);
    };
#pragma unroll 1
    for (int along = threadIdx.x % kAcross * kWidth; along < length; along += kAcross * kWidth) {
      Out* start = opaque(out + offset(kRowsFirst, along));
#pragma unroll 4
      for (int line = threadIdx.x / kAcross; line < lines; line += kDown) {
        const auto sums = load_vector<Pack<Real, kWidth>>(&sums_[line][along]);
        Pack<Out, kWidth> pack;
#pragma unroll
        for (int i = 0; i < kWidth; ++i) {
          pack.values[i] = narrow<Out>(function.value(sums.values[i]));
        }
        store_vector(start + offset(!kRowsFirst, line), pack);
      }
    }
  }

 private:
  // The largest power of two, up to a warp, that divides `packs`.
  static CK_DEVICE constexpr int across(int packs) { return (packs | 32) & -(packs | 32); }

  CK_DEVICE void put(int row, int col, Real sum, Real next) {
    if constexpr (kRowsFirst) {
      sums_[col][row] = sum;
      sums_[col + 1][row] = next;
    } else {
      store_vector(&sums_[row][col], Pack<Real, 2>{sum, next});
    }
  }

  alignas(16) Real sums_[kLines][kPitch];
  Index row_offsets_[Config::kM];
};

}  // namespace ck
