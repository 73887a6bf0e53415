// A warpgroup's part of a tile, and how each method adds a stage to it.
//
// A team waits for its own products, since the other teams keep the tensor cores busy meanwhile.
#pragma once
#include "common/gemm/fragments.cuh"
#include "common/gemm/sm90/ring.cuh"
#include "common/gemm/sm90/wgmma.cuh"

namespace ck {

template <class Config, bool kLeftDepthLast, bool kRightDepthLast> class TeamSums {
  using T = typename Config::T;
  static constexpr int kCols = Config::kN, kInStrip = kCols / 2, kSteps = 4;
  // wgmma cannot read float32 whose depth is first, so such rows go through registers.
  static constexpr bool kTurnsLeft = sizeof(T) == 4 && !kLeftDepthLast;
  static_assert(sizeof(T) == 2 || kRightDepthLast);

 public:
  // A lane's two rows of a strip. Turned ones are dealt out so that their loads meet in no bank.
  static CK_DEVICE int own_row(int half) {
    const int warp = threadIdx.x / 32 % 4, quad = quad_index();
    if constexpr (!kTurnsLeft) return 16 * warp + 8 * half + quad;
    return warp / 2 * 32 + quad / 2 % 2 * 16 + warp % 2 * 8 + quad / 4 * 4 + quad % 2 * 2 + half;
  }

  CK_DEVICE explicit TeamSums(int first_row) : first_row_(first_row) {}

  CK_DEVICE void add(const RingStage<Config>& stage) {
    if constexpr (Config::kMath == MathMode::k3xTF32) {
      add_split(stage);
    } else if constexpr (kTurnsLeft) {
      add_held(stage);
    } else {
      add_in_place(stage);
    }
  }

  // `of(col)` gives what is added to a column.
  template <class Of> CK_DEVICE void add_to_columns(Of of) {
#pragma unroll
    for (int n = 0; n < kCols / 4; ++n) {
      const float term = of(n / 2 * 8 + 2 * lane_in_quad() + n % 2);
#pragma unroll
      for (int i = 0; i < 2 * Config::kDown; ++i) {
        sums_[i / 2 * kInStrip + n / 2 * 4 + i % 2 * 2 + n % 2] += term;
      }
    }
  }

  // For each 8 columns from `col` on, a lane has two neighbours in each of its rows.
  CK_DEVICE const float* from(int strip, int col) const {
    return sums_ + strip * kInStrip + col / 2;
  }

 private:
  // Tells wgmma where 32 bytes of depth lie. Its fields count 16 bytes: the start, the distance
  // between squares, and that between groups of 8 rows. The last names the shuffle.
  template <bool kDepthLast> static CK_DEVICE uint64 descriptor(const void* lines, int step) {
    constexpr uint64 kLayout = 8192 / 16 << 16 | uint64(1024 / 16) << 32 | uint64(1) << 62;
    return kLayout | ((shared_address(lines) & 0x3ffff) / 16 + step * (kDepthLast ? 2 : 128));
  }

  CK_DEVICE void hold(unsigned (&words)[kSteps][4], const RingStage<Config>& stage, int strip) {
    const int top = first_row_ + 64 * strip;
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      if constexpr (kTurnsLeft) {
#pragma unroll
        for (int half = 0; half < 2; ++half) {
          const int row = own_row(0), term = 4 * half + lane_in_quad();
          RawPack<float, 2> pair;
          pair.load(stage.a.at(row / 32 * 32 + term, row % 32, top + 8 * step, 0));
          memcpy(words[step] + 2 * half, pair.words, sizeof pair);
        }
      } else {
        load_fragment<true>(words[step], stage.a, threadIdx.x / 32 % 4 * 16, top, 8 * step);
      }
    }
  }

  CK_DEVICE void add_in_place(const RingStage<Config>& stage) {
    begin_products(sums_);
#pragma unroll
    for (int n = 0; n < kSteps * Config::kDown; ++n) {
      const int step = n / Config::kDown, strip = n % Config::kDown;
      const T* left = stage.a.at(0, 0, first_row_ + 64 * strip, 0);
      wgmma<T, kCols, kLeftDepthLast, kRightDepthLast>(
          sums_ + strip * kInStrip, descriptor<kLeftDepthLast>(left, step),
          descriptor<kRightDepthLast>(stage.b, step));
    }
    finish_products(sums_);
  }

  CK_DEVICE void add_held(const RingStage<Config>& stage) {
    unsigned left[Config::kDown][kSteps][4];
#pragma unroll
    for (int strip = 0; strip < Config::kDown; ++strip) hold(left[strip], stage, strip);
    begin_products(sums_);
#pragma unroll
    for (int n = 0; n < kSteps * Config::kDown; ++n) {
      const int step = n / Config::kDown, strip = n % Config::kDown;
      wgmma_held<kCols>(sums_ + strip * kInStrip, left[strip][step],
                        descriptor<true>(stage.b, step));
    }
    finish_products(sums_);
  }

  // Tensor cores truncate as they add, so a stage's low and high products each start from zero.
  CK_DEVICE void add_split(const RingStage<Config>& stage) {
    const auto high_right = [&](int step) { return descriptor<true>(&stage.b[0], step); };
    const auto low_right = [&](int step) { return descriptor<true>(&stage.b[1], step); };
#pragma unroll
    for (int strip = 0; strip < Config::kDown; ++strip) {
      unsigned high[kSteps][4], low[kSteps][4];
      hold(high, stage, strip);
#pragma unroll
      for (int step = 0; step < kSteps; ++step) convert_fragment<Config>(high[step], low[step]);

      float fresh[kInStrip], *sums = sums_ + strip * kInStrip;
      begin_products(fresh);
      wgmma_held<kCols, false>(fresh, low[0], high_right(0));
#pragma unroll
      for (int step = 0; step < kSteps; ++step) {
        if (step > 0) wgmma_held<kCols>(fresh, low[step], high_right(step));
        wgmma_held<kCols>(fresh, high[step], low_right(step));
      }
      finish_products(fresh);
#pragma unroll
      for (int i = 0; i < kInStrip; ++i) add_correction(sums[i], fresh[i]);

      begin_products(fresh);
      wgmma_held<kCols, false>(fresh, high[0], high_right(0));
#pragma unroll
      for (int step = 1; step < kSteps; ++step) {
        wgmma_held<kCols>(fresh, high[step], high_right(step));
      }
      finish_products(fresh);
#pragma unroll
      for (int i = 0; i < kInStrip; ++i) sums[i] = ieee_add(sums[i], fresh[i]);
    }
  }

  int first_row_;
  float sums_[Config::kDown * kInStrip] = {};
};

}  // namespace ck
