// The operands of a matrix product in shared memory, and how they get there.
#pragma once
#include "common/gemm/tiling.cuh"
#include "common/pack.cuh"

namespace ck {

// kDepth terms of each of kLines lines: the rows of a left operand, or the columns of a right one.
// It lies as its source does. kDepthLast says that a line's terms are next to each other.
template <class T, int kLines, int kDepth, bool kDepthLast> class alignas(16) Panel {
 public:
  static constexpr int kRows = kDepthLast ? kLines : kDepth, kCols = kDepthLast ? kDepth : kLines;
  static constexpr int kRowBytes = kCols * sizeof(T), kPack = 16 / sizeof(T);

  CK_DEVICE const T* at(unsigned line, unsigned k) const {
    return advance_bytes(cells_, kDepthLast ? offset(line, k) : offset(k, line));
  }

  // The same, a whole number of fragments further on. Their rows become part of the instruction.
  CK_DEVICE const T* at(unsigned line, unsigned k, int more_lines, int more_terms) const {
    const T* first = kDepthLast ? at(line, k + more_terms) : at(line + more_lines, k);
    return first + (kDepthLast ? more_lines : more_terms) * kCols;
  }

  // kTerms terms of kCount lines, in vector loads. `line` and `k` must be multiples of those.
  template <int kCount, int kTerms>
  CK_DEVICE void read(unsigned line, unsigned k, Compute<T> (*values)[kTerms]) const {
    constexpr int kWidth = kDepthLast ? kTerms : kCount;
#pragma unroll
    for (int n = 0; n < kCount * kTerms / kWidth; ++n) {
      RawPack<T, kWidth> held;
      held.load(kDepthLast ? at(line + n, k) : at(line, k + n));
#pragma unroll
      for (int i = 0; i < kWidth; ++i) (kDepthLast ? values[n][i] : values[i][n]) = widen(held[i]);
    }
  }

  // Row r starts at column `first_col` of row `row_of(r)`. Whatever is outside the matrix is zero.
  template <int kThreads, bool kRowsMayRepeat = false, class RowOf>
  CK_DEVICE void fill(Matrix<const T> matrix, int first_col, RowOf row_of) {
    constexpr int kAcross = kCols / kPack, kDown = kThreads / kAcross, kEach = kRows / kDown;
    static_assert(kAcross * kDown == kThreads && kEach * kDown == kRows);
    const unsigned top = threadIdx.x / kAcross, col = threadIdx.x % kAcross * kPack;
    const T* column = opaque(matrix.start + first_col + col);
    const bool is_inside = first_col + int(col) < matrix.cols;
    int rows[kEach];
    const T* sources[kEach];
    bool is_there[kEach];
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
      rows[i] = row_of(top + i * kDown);
      sources[i] = advance_bytes(column, int64(rows[i]) * int(matrix.cols * sizeof(T)));
      is_there[i] = is_inside && matrix.has_row(rows[i]);
    }
    // L1 is the slower way, except that it keeps many copies of one row from queueing in L2.
    if (kRowsMayRepeat && __any_sync(~0u, is_there[0] && rows[0] == rows[kEach - 1])) {
      copy<true, kDown>(sources, is_there, top, col);
    } else {
      copy<false, kDown>(sources, is_there, top, col);
    }
  }

  // Starts to fill the pack at `col` of kEach rows, which are kDown apart from `top` on.
  template <bool kThroughL1, int kDown, int kEach>
  CK_DEVICE void copy(const T* (&sources)[kEach], bool (&is_there)[kEach], unsigned top,
                      unsigned col) {
    // The shuffle repeats every 8 rows, which lets the compiler share most of the addresses.
    const auto place = [&](int i) {
      const int down = i * kDown;
      return advance_bytes(cells_, offset(top + down % 8, col) + down / 8 * 8 * kRowBytes);
    };
    if constexpr (kHasCpAsync) {
#pragma unroll
      for (int i = 0; i < kEach; ++i) {
        cp_async_zfill<kThroughL1>(place(i), sources[i], is_there[i]);
      }
    } else {
      RawPack<T, kPack> packs[kEach] = {};
#pragma unroll
      for (int i = 0; i < kEach; ++i) {
        if (is_there[i]) packs[i].load(sources[i]);
      }
#pragma unroll
      for (int i = 0; i < kEach; ++i) packs[i].store(place(i));
    }
  }

 private:
  // The 16-byte pieces of each row are shuffled, so that what a warp reads at once is spread over
  // all the banks. Padding would do that too, but makes cp.async read half as much again.
  static CK_DEVICE unsigned offset(unsigned row, unsigned col) {
    static_assert(kRowBytes == 64 || kRowBytes % 128 == 0);
    const bool is_read_by_elements = sizeof(T) == 8 || (!kDepthLast && sizeof(T) == 4);
    const unsigned shuffle =
        kRowBytes == 64 ? row / 2 % 4 : is_read_by_elements ? row % 4 * 2 : row % 8;
    return row * kRowBytes + (col * unsigned(sizeof(T)) ^ shuffle * 16);
  }

  T cells_[kRows * kCols];
};

template <class Tiling, bool kLeftDepthLast, bool kRightDepthLast> struct Panels {
  Panel<typename Tiling::T, Tiling::kRows, Tiling::kDepth, kLeftDepthLast> left;
  Panel<typename Tiling::T, Tiling::kCols, Tiling::kDepth, kRightDepthLast> right;
};

}  // namespace ck
