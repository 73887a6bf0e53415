// Prefix and suffix sums of each column of some matrices, up to every patch's first and last rows:
//   sums[matrix, 0 for before or 1 for after, tile, column]
// One more tile, after the last, gets the whole column.
// With kWeighted the matrices are channels of dy, and each term has its target's outside weight.
//
// The total minus the patch would be less work, but one huge or infinite value inside the patch
// would spoil it. The terms are scaled down, so that a sum cannot overflow where a mean does not. A
// thread walks one column in one direction.
#include "common/reduce/warp.cuh"
#include "psa/windowed/target_weights.cuh"

namespace ck {

// How many rows lie before a tile's patch, or after it.
CK_DEVICE int margin(HaloAxis axis, int tile, bool is_after) {
  if (tile == axis.tiles) return axis.size;
  return is_after ? axis.size - axis.patch - patch_start(axis, tile) : patch_start(axis, tile);
}

template <class T, bool kSoftmax, bool kWeighted>
CK_KERNEL psa_margins(const T* matrices, const Compute<T>* stats, double* sums, MatrixBatch layout,
                      HaloAxis axis, int channels, double scale) {
  using Weights = TargetWeights<Compute<T>, kSoftmax>;
  const int64 tasks = layout.images * 2 * layout.cols;

  for (int64 task = grid_thread_index(); task < tasks; task += grid_thread_count()) {
    int64 index = task;
    const int col = take_digit(index, layout.cols);
    double* results = sums + index * (axis.tiles + 1) * layout.cols + col;
    const bool is_after = take_digit(index, 2);
    const T* column = matrices + index * layout.image_stride + col * layout.col_stride;
    const int64 first_target = index / channels * layout.rows * layout.cols + col;

    KahanSum<double> sum;
    for (int step = 0, start = 0; step <= axis.tiles; ++step) {
      const int tile = is_after && step < axis.tiles ? axis.tiles - 1 - step : step;
      const int stop = margin(axis, tile, is_after);
      for (int first = start; first < stop; first += kUnroll) {
        Loaded<T> stored[kUnroll] = {};
        Weights targets[kUnroll];
#pragma unroll
        for (int i = 0; i < kUnroll; ++i) {
          targets[i] = {0, 0};
          if (first + i >= stop) continue;
          const int row = is_after ? axis.size - 1 - (first + i) : first + i;
          stored[i] = as_loaded(column[row * layout.row_stride]);
          if (kWeighted) targets[i] = Weights::of(stats, first_target + row * layout.cols, 0);
        }
        double terms[kUnroll];
#pragma unroll
        for (int i = 0; i < kUnroll; ++i) {
          const double weight = kWeighted ? targets[i].outside_weight() * scale : scale;
          terms[i] = widen_loaded<T>(stored[i]) * weight;
        }
        sum.add(reduce(terms, Plus{}));
      }
      results[int64(tile) * layout.cols] = sum.total;
      start = stop;
    }
  }
}

}  // namespace ck
