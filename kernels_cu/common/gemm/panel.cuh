// The operands of a matrix product in shared memory, and how they get there.
#pragma once
#include "common/gemm/tiling.cuh"
#include "common/pack.cuh"

namespace ck {

// kDepth terms of each of kLines lines: the rows of a left operand, or the columns of a right one.
// It lies as its source does. kDepthLast says that a line's terms are next to each other.
template <class T, int kLines, int kDepth, bool kDepthLast> struct alignas(16) Panel {
  static constexpr int kRows = kDepthLast ? kLines : kDepth, kCols = kDepthLast ? kDepth : kLines;
  // The padding spreads what a warp reads at once over all the banks.
  T cells[kRows][kCols + (kDepthLast ? 16 / sizeof(T) : 8)];

  CK_DEVICE const T& at(int line, int k) const {
    return kDepthLast ? cells[line][k] : cells[k][line];
  }

  // Row r starts at column `first_col` of row `row_of(r)` of a dense matrix. Whatever lies past
  // its `cols`, or in a negative row, is zero. Requires rows that are aligned to kWidth elements.
  template <int kThreads, int kWidth, bool kRowsRepeat = false, class RowOf>
  CK_DEVICE void fill(const T* matrix, int cols, int first_col, RowOf row_of) {
    constexpr int kPacks = kCols / kWidth, kEach = kRows * kPacks / kThreads;
    constexpr int kBatch = kEach < 8 ? kEach : 8, kBytes = kWidth * sizeof(T);
    constexpr bool kIsAsync = kHasAsyncCopies && kBytes >= 4;
    static_assert(kThreads % kPacks == 0 && kEach * kThreads == kRows * kPacks);
    static_assert(kEach % kBatch == 0);
    const int col = threadIdx.x % kPacks * kWidth;
    const auto own_row = [](int i) { return threadIdx.x / kPacks + i * (kThreads / kPacks); };
    const T* column = opaque(matrix + first_col + col);
    const bool is_inside = first_col + col < cols;
#pragma unroll(kWidth * sizeof(T) == 16 ? kEach / kBatch : 1)
    for (int first = 0; first < kEach; first += kBatch) {
      int rows[kBatch];
      [[maybe_unused]] Held<T, kWidth> packs[kBatch] = {};
#pragma unroll
      for (int i = 0; i < kBatch; ++i) rows[i] = row_of(own_row(first + i));
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        const T* from = advance_bytes(column, int64(rows[i]) * int(cols * sizeof(T)));
        const bool is_there = is_inside && rows[i] >= 0;
        if constexpr (kIsAsync) {
          copy_async_or_clear<kBytes, kRowsRepeat>(&cells[own_row(first + i)][col], from, is_there);
        } else if (is_there) {
          packs[i].load(from);
        }
      }
      if constexpr (!kIsAsync) {
#pragma unroll
        for (int i = 0; i < kBatch; ++i) packs[i].store(&cells[own_row(first + i)][col]);
      }
    }
  }
};

template <class Tiling, bool kLeftDepthLast, bool kRightDepthLast> struct Panels {
  Panel<typename Tiling::T, Tiling::kRows, Tiling::kDepth, kLeftDepthLast> left;
  Panel<typename Tiling::T, Tiling::kCols, Tiling::kDepth, kRightDepthLast> right;
};

}  // namespace ck
