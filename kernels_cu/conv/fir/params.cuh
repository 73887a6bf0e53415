// Where the FIR kernel's operands lie. _ops/conv/cuda/fir/params.py is the host's side.
//
// A block's result tile, and each stage of its reduction, is an index over some modes: images,
// channels, tiles, and the phases of a stride or a dilation. Each mode moves every operand along
// one axis, so that one loop serves fprop, dgrad and wgrad of any rank.
#pragma once
#include "common/boundary/boundary.cuh"

namespace ck {

enum FirOperand { kSignal, kFilter, kResult, kBias, kFirOperands };
// A tile spans rows and columns. Moves along kOffset are in elements, and have no bounds.
enum FirAxis { kDepth, kRow, kCol, kOffset, kFirAxes };

struct FirMode {
  Divisor extent;
  int64 axis;
  int64 steps[4];  // For each operand.
};

// Consecutive threads follow the axis that is faster in global memory.
struct ThreadLayout {
  Divisor fast_threads;
  int64 rows_are_fast;
};

struct TilePlace {
  int row;
  int col;
};

CK_DEVICE TilePlace place_of(int thread, const ThreadLayout& layout) {
  const auto [slow, fast] = divide(thread, layout.fast_threads);
  return layout.rows_are_fast ? TilePlace{fast, slow} : TilePlace{slow, fast};
}

// Element (row, col) of a tile lies `row * steps[kRow]` and `col * steps[kCol]` from its origin.
// In shared memory, rows are `pitch` apart. A copy walks lines along `line_axis`.
struct FirTile {
  int64 start[3];
  int64 sizes[3];
  int64 strides[3];
  int64 steps[3];
  ThreadLayout threads;
  Divisor line_threads;
  int lines_at_once;
  int line_axis;
  int extents[3];
  int pitch;
};

struct FirParams {
  FirMode modes[16];  // Those of the grid, from the fastest on, and then those of the stages.
  int grid_modes;
  int mode_count;
  int64 stages;
  int64 stages_per_slice;
  Divisor slices;  // Split-K across blocks.
  int64 slice_stride;
  FirTile tiles[3];
  Divisor filter_steps[3];
  Boundary boundaries[3];  // Of the signal.
  // Each thread takes a run of the result tile, and a split of the stage's rows and columns.
  Divisor runs;
  ThreadLayout run_layout;
  Divisor col_splits;
  int row_splits;
  int taps_per_split;
  int skips_padding;
};

// The origin of each operand's tile.
template <class Index> struct FirOrigins {
  Index at[kFirOperands][kFirAxes] = {};

  CK_DEVICE explicit FirOrigins(const FirParams& params) {
#pragma unroll
    for (int n = 0; n < kBias * kOffset; ++n) {
      at[n / kOffset][n % kOffset] = params.tiles[n / kOffset].start[n % kOffset];
    }
  }

  CK_DEVICE FirOrigins moved(const FirParams& params, int first, int stop, Index index) const {
    FirOrigins result = *this;
#pragma unroll 1
    for (int m = first; m < stop; ++m) {
      const FirMode& mode = params.modes[m];
      const Index digit = take_digit(index, mode.extent);
#pragma unroll
      for (int axis = 0; axis < kFirAxes; ++axis) {
        const Index moves = int(mode.axis) == axis ? digit : 0;
#pragma unroll
        for (int o = 0; o < kFirOperands; ++o) result.at[o][axis] += moves * Index(mode.steps[o]);
      }
    }
    return result;
  }
};

}  // namespace ck
