// Each target's softmax statistics: its largest logit, and scale over the sum of its exponentials.
// The pixels outside the window all have logit 0, and are only counted.
//
// A block owns 32 targets, and its warps divide the cells among them. attention is read once.
#include "common/softmax.cuh"
#include "psa/block_reduce.cuh"
#include "psa/windowed/target_weights.cuh"

namespace ck {

// How many of `count` places from `first` on lie in [0, size).
CK_DEVICE int overlap(int first, int count, int size) {
  return min(first + count, size) - max(first, 0);
}

template <bool kDistribute> CK_DEVICE int pixels_outside(MaskGeometry w, Point target) {
  const Point last_cell{w.mask.rows - 1, w.mask.cols - 1};
  const Point first = target - (kDistribute ? last_cell - w.centre : w.centre);
  return point_count(w.image) - overlap(first.row, w.mask.rows, w.image.rows) *
                                    overlap(first.col, w.mask.cols, w.image.cols);
}

template <class T, bool kDistribute>
CK_KERNEL psa_softmax_stats(const T* attention, Compute<T>* stats, AttentionStrides strides,
                            MaskGeometry window, int64 images, Compute<T> scale) {
  using Real = Compute<T>;
  const int pixels = point_count(window.image), across = tile_count(pixels);
  const int step = warp_count() * kUnroll;

  for (int64 task = blockIdx.x; task < images * across; task += gridDim.x) {
    const int64 image = task / across;
    const int pixel = int(task % across) * kWarpTile + lane_index();
    const Point target = point_at(window.image, min(pixel, pixels - 1));
    OnlineSoftmax<Real> state;

    for (int first = warp_index() * kUnroll; first < point_count(window.mask); first += step) {
      Loaded<T> stored[kUnroll];
#pragma unroll
      for (int i = 0; i < kUnroll; ++i) {
        const Point cell = point_at(window.mask, first + i), reach = cell - window.centre;
        const Point source = kDistribute ? target - reach : target + reach;
        const Point owner = kDistribute ? source : target;
        stored[i] = as_loaded(minus_infinity<T>());
        if (cell.row < window.mask.rows && holds(window.image, source)) {
          stored[i] = as_loaded(attention[cell_offset(window, strides, image, owner, cell)]);
        }
      }
      Real logits[kUnroll];
#pragma unroll
      for (int i = 0; i < kUnroll; ++i) logits[i] = widen_loaded<T>(stored[i]);
      state.add(logits);
    }

    state.update_max(reduce_across_warps(state.maximum, -largest<Real>(), Maximum{}));
    state.total = reduce_across_warps(state.total, Real(0), Plus{});
    if (const int outside = pixels_outside<kDistribute>(window, target))
      state.add_repeated(0, outside);
    if (warp_index() == 0 && pixel < pixels) {
      const TargetWeights<Real, true> weights{state.maximum, scale / state.total};
      store_vector(stats + 2 * (image * pixels + pixel), weights);
    }
  }
}

}  // namespace ck
