// The main loop of a long product, for any operands and any epilogue.
//
// `fill(stage)` starts the copies of the next stage's panels. The result has `for_each_pair`, as in
// sums.cuh. The block must meet at a barrier before it uses the ring for something else.
#pragma once
#include "common/gemm/pipeline.cuh"
#include "common/gemm/sums.cuh"

namespace ck {

// A warp's operands for 32 bytes of depth.
template <class Tiling> struct Fragments {
  static constexpr int kDown = Tiling::kWarpRows / 16, kAcross = Tiling::kWarpCols / 16;
  static constexpr int kDepth = 32 / sizeof(typename Tiling::T), kInStage = Tiling::kDepth / kDepth;
  unsigned left[kDown][4], right[kAcross][4];

  template <class Panels> CK_DEVICE void load(const Panels& panels, int step) {
#pragma unroll
    for (int i = 0; i < kDown; ++i) {
      load_fragment<true>(left[i], panels.left, Tiling::warp_row(), 16 * i, step * kDepth);
    }
#pragma unroll
    for (int j = 0; j < kAcross; ++j) {
      load_fragment<false>(right[j], panels.right, Tiling::warp_col(), 16 * j, step * kDepth);
    }
  }
};

// Unlike Sums, these stay in the tensor cores, which truncate as they add. That costs up to a unit
// in the last place of float32 for each step, so the caller limits the depth. Method::kSplit cannot
// afford it, and keeps only the products of low parts there.
template <class Tiling> class TensorSums {
  using T = typename Tiling::T;
  static constexpr int kDown = Fragments<Tiling>::kDown, kAcross = Fragments<Tiling>::kAcross;
  static constexpr bool kIsSplit = Tiling::kMethod == Method::kSplit;

 public:
  CK_DEVICE void add(Fragments<Tiling>& high) {
    Fragments<Tiling> low;
#pragma unroll
    for (int i = 0; i < kDown; ++i) prepare<Tiling>(high.left[i], low.left[i]);
#pragma unroll
    for (int j = 0; j < kAcross; ++j) {
      prepare<Tiling>(high.right[j], low.right[j]);
#pragma unroll
      for (int i = 0; i < kDown; ++i) {
        if constexpr (kIsSplit) {
          Square<float> large;
          mma<T>(corrections_[i][j], low.left[i], high.right[j]);
          mma<T>(large, high.left[i], high.right[j]);
          mma<T>(corrections_[i][j], high.left[i], low.right[j]);
#pragma unroll
          for (int n = 0; n < 8; ++n) {
            float& sum = squares_[i][j].sums[n / 4][n % 4];
            sum = ieee_add(sum, large.sums[n / 4][n % 4]);
          }
        } else {
          mma<T>(squares_[i][j], high.left[i], high.right[j]);
        }
      }
    }
  }

  template <class Visit> CK_DEVICE void for_each_pair(Visit visit) const {
#pragma unroll
    for (int n = 0; n < 2 * kDown * 2 * kAcross; ++n) {
      const int down = n % (2 * kDown), across = n / (2 * kDown);
      const int row = Tiling::warp_row() + 8 * down + quad_index();
      const int col = Tiling::warp_col() + 8 * across + 2 * index_in_quad();
      visit(row, col, total(down, across, 0), total(down, across, 1));
    }
  }

 private:
  // `down` and `across` count by 8.
  CK_DEVICE Compute<T> total(int down, int across, int col) const {
    const int i = down / 2, j = across / 2, half = across % 2, n = down % 2 * 2 + col;
    Compute<T> sum = squares_[i][j].sums[half][n];
    if constexpr (kIsSplit) add_correction(sum, corrections_[i][j].sums[half][n]);
    return sum;
  }

  Square<Compute<T>> squares_[kDown][kAcross];
  Square<Compute<T>> corrections_[kIsSplit ? kDown : 1][kIsSplit ? kAcross : 1];
};

// Each step's fragments are read while the step before is multiplied, across barriers too.
template <class Tiling, class Panels, class Fill>
CK_DEVICE TensorSums<Tiling> multiply_on_tensor_cores(Panels (&ring)[Tiling::kStages], int stages,
                                                      Fill fill) {
  constexpr int kSteps = Fragments<Tiling>::kInStage;
  static_assert(kSteps % 2 == 0);
#pragma unroll 1
  for (int place = 0; place < Tiling::kStages; ++place) {
    if (place < stages) fill(ring[place]);
    cp_async_commit();
  }
  cp_async_wait(Tiling::kStages - 1);
  __syncthreads();

  TensorSums<Tiling> sums;
  Fragments<Tiling> fragments[2];
  fragments[0].load(ring[0], 0);
  int place = 0;
  const auto take_stage = [&](bool fills_early, bool fills_late) {
#pragma unroll
    for (int step = 0; step < kSteps - 1; ++step) {
      fragments[(step + 1) % 2].load(ring[place], step + 1);
      sums.add(fragments[step % 2]);
    }
    cp_async_wait(Tiling::kStages - 2);
    __syncthreads();
    Panels& used = ring[place];
    place = place + 1 < Tiling::kStages ? place + 1 : 0;
    fragments[0].load(ring[place], 0);
    if (fills_early) fill(used);
    sums.add(fragments[1]);
    if (fills_late) fill(used);
    cp_async_commit();
  };
  // With no branch around them, the copies mix with the products. That takes spare registers.
  constexpr bool kMixes = Tiling::kMethod == Method::kTensor && Tiling::kWarpRows < 64;
#pragma unroll 1
  for (; kMixes && stages > Tiling::kStages; --stages) take_stage(true, false);
#pragma unroll 1
  for (; stages > 0; --stages) take_stage(false, !kMixes && stages > Tiling::kStages);
  return sums;
}

template <class Tiling, class Panels, class Fill>
CK_DEVICE auto multiply_stages(Panels (&ring)[Tiling::kStages], int stages, Fill fill) {
  if constexpr (Tiling::kMethod == Method::kPlain) {
    int unfilled = stages;
    auto pipeline = start_pipeline(ring, [&](Panels& panels) {
      if (unfilled-- > 0) fill(panels);
    });
    Sums<Tiling> sums;
#pragma unroll 1
    for (; stages > 0; --stages) sums.add(pipeline.next());
    return sums;
  } else {
    return multiply_on_tensor_cores<Tiling>(ring, stages, fill);
  }
}

}  // namespace ck
