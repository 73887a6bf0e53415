// Some rows of one head in shared memory.
#pragma once
#include "attention/scheduler.cuh"
#include "common/gemm/smem_tile.cuh"

namespace ck {

// Rows of one head in global memory, from `start` on.
template <class T> struct HeadRows {
  const T* start;
  int64 stride;
  int rows, cols;

  CK_DEVICE HeadRows from_col(int col) const { return {start + col, stride, rows, cols - col}; }
};

template <int kOperand, class Config, class T>
CK_DEVICE HeadRows<T> resident_rows(const Operands<T>& operands, const AttentionParams& params,
                                    const WorkTile<Config>& work) {
  const HeadStrides& strides = params.resident[kOperand];
  return {operands.resident[kOperand] + row_offset(strides, work.batch, work.head, work.first_row),
          strides.row, row_count<Config>(params.shape) - work.first_row,
          params.shape.dims[kOperand]};
}

template <int kOperand, class Config, class T>
CK_DEVICE HeadRows<T> streamed_rows(const Operands<T>& operands, const AttentionParams& params,
                                    const WorkTile<Config>& work, Step step) {
  const HeadStrides& strides = params.streamed[kOperand];
  return {operands.streamed[kOperand] + row_offset(strides, work.batch, step.head, step.first_col),
          strides.row, col_count<Config>(params.shape) - step.first_col,
          params.shape.dims[kOperand]};
}

// Swizzled panels of at most 128 bytes of each row, which is how TMA writes and wgmma reads them.
// One layout serves as a K-major operand of q k^T, and as an N-major one of P v.
template <class T, int kRows, int kCols> struct HeadTile {
  static constexpr int kPanelCols = kCols * sizeof(T) < 128 ? kCols : 128 / sizeof(T);
  static constexpr int kPanels = kCols / kPanelCols;
  using Panel = SmemTile<T, kRows, kPanelCols, true>;
  Panel panels[kPanels];

  // Starts the cp.async copies. Whatever is out of bounds is zero-filled.
  template <int kThreads> CK_DEVICE void load(HeadRows<T> source) {
    constexpr int kThreadsPerRow = kPanelCols / Panel::kPack, kRowStep = kThreads / kThreadsPerRow;
    constexpr int kCopies = (kRows + kRowStep - 1) / kRowStep;
    const int row = threadIdx.x / kThreadsPerRow, col = threadIdx.x % kThreadsPerRow * Panel::kPack;
    if (kRowStep > kRows && row >= kRows) return;
    const T* first = opaque(source.start + row * source.stride + col);
#pragma unroll
    for (int panel = 0; panel < kPanels; ++panel) {
      const T* sources[kCopies];
      bool is_valid[kCopies];
#pragma unroll
      for (int i = 0; i < kCopies; ++i) {
        sources[i] = first + i * kRowStep * source.stride + panel * kPanelCols;
        is_valid[i] = row + i * kRowStep < source.rows && col + panel * kPanelCols < source.cols;
      }
      panels[panel].template copy_async<false, kRowStep>(sources, is_valid, row, col);
    }
  }
};

template <class Config, int kOperand>
using StreamedTile = HeadTile<typename Config::T, Config::kN, Config::kDims[kOperand]>;

// Both resident operands side by side, or only the first in a pass that needs no dP.
template <class Config> struct ResidentTiles {
  template <int kOperand>
  using Tile = HeadTile<typename Config::T, Config::kM, Config::kDims[kOperand]>;
  alignas(16) uint8 bytes[sizeof(Tile<kQk>) + Config::kNeedsDp * sizeof(Tile<kVo>)];

  template <int kOperand> CK_DEVICE Tile<kOperand>& tile() {
    return *reinterpret_cast<Tile<kOperand>*>(bytes + kOperand * sizeof(Tile<kQk>));
  }
};

}  // namespace ck
