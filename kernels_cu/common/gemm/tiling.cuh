// How a block shares out one tile of a matrix product. _blocks/gemm/tiling.py is the host's side.
#pragma once
#include "common/types.cuh"

namespace ck {

enum class Method {
  kPlain,   // Fused multiply-adds, in any type and on any card.
  kTensor,  // Tensor cores, which round float32 to TF32.
  kSplit,   // Three TF32 products of high and low parts, for the accuracy of float32.
};

// A tile of kRows x kCols takes its terms kDepth at a time, through kStages places in shared
// memory. Each warp has kWarpRows x kWarpCols of it. Requires multiples of 16.
template <class Element, int kMethodNumber, int kTileRows, int kTileCols, int kStageDepth,
          int kRowsOfWarp, int kColsOfWarp, int kStageCount>
struct Tiling {
  using T = Element;
  static constexpr Method kMethod = kHasTensorCores ? Method(kMethodNumber) : Method::kPlain;
  static constexpr int kRows = kTileRows, kCols = kTileCols, kDepth = kStageDepth;
  static constexpr int kWarpRows = kRowsOfWarp, kWarpCols = kColsOfWarp, kStages = kStageCount;
  static constexpr int kThreads = 32 * (kRows / kWarpRows) * (kCols / kWarpCols);

  static CK_DEVICE int warp_row() { return threadIdx.x / 32 / (kCols / kWarpCols) * kWarpRows; }
  static CK_DEVICE int warp_col() { return threadIdx.x / 32 % (kCols / kWarpCols) * kWarpCols; }
};

// Dense, with rows that are aligned to 16 bytes and shorter than 2^31.
template <class T> struct Matrix {
  T* start;
  int cols;
  // Where rows are gathered or scattered, only a negative number is outside.
  unsigned rows = 1u << 31;

  CK_DEVICE bool has_row(int row) const { return unsigned(row) < rows; }
};

// Tensor cores see a warp as 8 quads of 4 lanes.
CK_DEVICE int quad_index() { return threadIdx.x % 32 / 4; }
CK_DEVICE int index_in_quad() { return threadIdx.x % 4; }

}  // namespace ck
