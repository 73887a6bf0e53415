// Gathering the operands of product.cuh into shared memory, in packs of 16 bytes.
//
// A pack holds neighbouring terms of a line (kDepthLast), or one term of neighbouring lines. Either
// way it must be aligned, and wholly inside or outside the padding.
#pragma once
#include "common/gemm/smem_tile.cuh"
#include "conv/product.cuh"

namespace ck {

// Which packs of a panel a thread copies. 8 neighbours take 128 bytes of a row, if it is as long.
template <class Config, int kLines, bool kDepthLast> struct Share {
  using T = typename Config::T;
  using Panel = ck::SmemTile<T, kLines, Config::kK, kDepthLast>;
  static constexpr int kAcross = Panel::kRowBytes == 64 ? 4 : 8, kWide = kAcross * Panel::kPack;
  static constexpr int kDown = Config::kThreads / kAcross;
  static constexpr int kRows = (Panel::kRows + kDown - 1) / kDown, kCols = Panel::kCols / kWide;
  static constexpr int kOwnLines = kDepthLast ? kRows : kCols;
  static constexpr int kOwnTerms = kDepthLast ? kCols : kRows;
  static constexpr int kLineStep = kDepthLast ? kDown : kWide;
  static_assert(kRows == 1 || kRows * kDown == Panel::kRows);

  static CK_DEVICE int row(int i) { return threadIdx.x / kAcross + i * kDown; }
  static CK_DEVICE int col(int j) { return threadIdx.x % kAcross * Panel::kPack + j * kWide; }
  static CK_DEVICE int term(int i) { return kDepthLast ? col(i) : row(i); }
  static CK_DEVICE int line(int i) { return kDepthLast ? row(i) : col(i); }

  // `locate(line, term, source)` sets a pack's source, and says whether it is read or is zeros.
  // It meets each term's lines in order.
  template <bool kThroughL1, class Locate> static CK_DEVICE void fill(Panel& panel, Locate locate) {
    if (kDown > Panel::kRows && row(0) >= Panel::kRows) return;
#pragma unroll
    for (int j = 0; j < kCols; ++j) {
      const T* sources[kRows];
      bool is_there[kRows];
#pragma unroll
      for (int i = 0; i < kRows; ++i) {
        is_there[i] = locate(kDepthLast ? i : j, kDepthLast ? j : i, sources[i]);
      }
      panel.template copy_async<kThroughL1, kDown>(sources, is_there, row(0), col(j));
    }
  }
};

// The image, as seen through the window.
template <class Config, class Index, bool kDepthLast, bool kThroughL1> class LeftOperand {
  using T = typename Config::T;
  using Own = Share<Config, Config::kM, kDepthLast>;
  using Word = Wrapping<Index>;

 public:
  CK_DEVICE LeftOperand(const T* image, const Phase& phase, Index first_row)
      : image_(image), phase_(phase) {
    const Side& rows = phase.rows;
    // Rows past the end repeat the last ones, since their results are dropped.
    const Index last = (rows.radix.count - 1) & (kDepthLast ? -1 : -Own::Panel::kPack);
#pragma unroll
    for (int i = 0; i < Own::kOwnLines; ++i) {
      const Digits<4, Index> row(min(first_row + Own::line(i), last), rows.radix);
      offsets_[i] = row[rows.left];
      cells_[i] = row[rows.cell];
    }
  }

  CK_DEVICE void fill(typename Own::Panel& panel, Index first_term) const {
    const Side& depth = phase_.depth;
    const T* starts[Own::kOwnTerms];
    Word cells[Own::kOwnTerms], past_the_end[Own::kOwnTerms];
#pragma unroll
    for (int k = 0; k < Own::kOwnTerms; ++k) {
      const Index index = first_term + Own::term(k);
      const Digits<4, Index> term(index, depth.radix);
      starts[k] = opaque(image_ + term[depth.left]);
      cells[k] = term[depth.cell];
      // A term past the end sees an image of no cells.
      past_the_end[k] = cells[k] - (index < Index(depth.radix.count) ? phase_.bounds.sizes : 0);
    }
    Own::template fill<kThroughL1>(panel, [&](int i, int k, const T*& source) {
      source = starts[k] + offsets_[i];
      const Word strays = ~(cells_[i] + cells[k]) | (cells_[i] + past_the_end[k]);
      return (strays & Word(phase_.bounds.guards)) == 0;
    });
  }

 private:
  const T* image_;
  const Phase& phase_;
  Index offsets_[Own::kOwnLines];
  Word cells_[Own::kOwnLines];
};

// The weights, or dy.
template <class Config, class Index, bool kDepthLast> class RightOperand {
  using T = typename Config::T;
  using Own = Share<Config, Config::kN, kDepthLast>;

 public:
  CK_DEVICE RightOperand(const T* matrix, const Side& depth, Index first_col, Index cols,
                         Index pitch)
      : depth_(depth), pitch_(pitch), cols_left_(cols - first_col - Own::line(0)) {
    first_ = opaque(matrix + int64(first_col + Own::line(0)) * pitch);
  }

  CK_DEVICE void fill(typename Own::Panel& panel, Index first_term) const {
    const T* starts[Own::kOwnTerms];
    Index cols_left[Own::kOwnTerms];
#pragma unroll
    for (int k = 0; k < Own::kOwnTerms; ++k) {
      const Index index = first_term + Own::term(k);
      starts[k] = opaque(first_ + Digits<4, Index>(index, depth_.radix)[depth_.other]);
      cols_left[k] = index < Index(depth_.radix.count) ? cols_left_ : 0;
    }
    Own::template fill<false>(panel, [&](int j, int k, const T*& source) {
      source = starts[k];
      starts[k] = kDepthLast ? opaque(source + Own::kLineStep * pitch_) : source + Own::kLineStep;
      return j * Own::kLineStep < cols_left[k];
    });
  }

 private:
  const Side& depth_;
  Index pitch_, cols_left_;
  const T* first_;
};

}  // namespace ck
