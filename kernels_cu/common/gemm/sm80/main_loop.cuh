// The multistage main loop, for any way of loading the operands and any epilogue.
//
// `load(stage)` starts the copies of the next k-tile. The returned accumulators have
// `for_each_pair`. The block must synchronize before it reuses the stages' memory.
#pragma once
#include "common/gemm/sm80/accumulators.cuh"
#include "common/gemm/sm80/pipeline.cuh"

namespace ck {

// A warp tile's fragments of A and B for one k-block, the K of one MMA.
template <class Config> struct WarpFragments {
  static constexpr int kMmasM = Config::kWarpM / 16, kMmasN = Config::kWarpN / 16;
  static constexpr int kMmaK = 32 / sizeof(typename Config::T), kKBlocks = Config::kK / kMmaK;
  unsigned a[kMmasM][4], b[kMmasN][4];

  template <class Stage> CK_DEVICE void load(const Stage& stage, int k_block) {
#pragma unroll
    for (int i = 0; i < kMmasM; ++i) {
      load_fragment<true>(a[i], stage.a, Config::warp_m(), 16 * i, k_block * kMmaK);
    }
#pragma unroll
    for (int j = 0; j < kMmasN; ++j) {
      load_fragment<false>(b[j], stage.b, Config::warp_n(), 16 * j, k_block * kMmaK);
    }
  }
};

// Unlike Accumulators, these are not promoted: the tensor cores add into them, and truncate. That
// costs up to an ulp of float32 for each k-block, so the caller limits K. 3xTF32 cannot afford it,
// and leaves only its correction terms to the tensor cores.
template <class Config> class MmaAccumulators {
  using T = typename Config::T;
  using Fragments = WarpFragments<Config>;
  static constexpr int kMmasM = Fragments::kMmasM, kMmasN = Fragments::kMmasN;
  static constexpr bool kIs3xTF32 = Config::kMath == MathMode::k3xTF32;

 public:
  CK_DEVICE void accumulate(Fragments& big) {
    Fragments small;
#pragma unroll
    for (int i = 0; i < kMmasM; ++i) convert_fragment<Config>(big.a[i], small.a[i]);
#pragma unroll
    for (int j = 0; j < kMmasN; ++j) {
      convert_fragment<Config>(big.b[j], small.b[j]);
#pragma unroll
      for (int i = 0; i < kMmasM; ++i) {
        if constexpr (kIs3xTF32) {
          AccumulatorFragment<float> c;
          mma<T>(corrections_[i][j], small.a[i], big.b[j]);
          mma<T>(c, big.a[i], big.b[j]);
          mma<T>(corrections_[i][j], big.a[i], small.b[j]);
#pragma unroll
          for (int n = 0; n < 8; ++n) {
            float& sum = fragments_[i][j].values[n / 4][n % 4];
            sum = ieee_add(sum, c.values[n / 4][n % 4]);
          }
        } else {
          mma<T>(fragments_[i][j], big.a[i], big.b[j]);
        }
      }
    }
  }

  template <class Visit> CK_DEVICE void for_each_pair(Visit visit) const {
#pragma unroll
    for (int i = 0; i < 2 * kMmasM * 2 * kMmasN; ++i) {
      const int m8 = i % (2 * kMmasM), n8 = i / (2 * kMmasM);
      const int m = Config::warp_m() + 8 * m8 + quad_index();
      const int n = Config::warp_n() + 8 * n8 + 2 * lane_in_quad();
      visit(m, n, total(m8, n8, 0), total(m8, n8, 1));
    }
  }

 private:
  // `m8` and `n8` count 8 x 8 blocks of the warp tile.
  CK_DEVICE Compute<T> total(int m8, int n8, int col) const {
    const int i = m8 / 2, j = n8 / 2, half = n8 % 2, n = m8 % 2 * 2 + col;
    Compute<T> sum = fragments_[i][j].values[half][n];
    if constexpr (kIs3xTF32) add_correction(sum, corrections_[i][j].values[half][n]);
    return sum;
  }

  AccumulatorFragment<Compute<T>> fragments_[kMmasM][kMmasN];
  AccumulatorFragment<Compute<T>> corrections_[kIs3xTF32 ? kMmasM : 1][kIs3xTF32 ? kMmasN : 1];
};

// Fragments are double-buffered: each k-block's are loaded during the MMAs of the one before, even
// across the barrier between k-tiles.
template <class Config, class Stage, class Load>
CK_DEVICE MmaAccumulators<Config> tensor_op_main_loop(Stage (&stages)[Config::kStages], int k_tiles,
                                                      Load load) {
  constexpr int kKBlocks = WarpFragments<Config>::kKBlocks;
  static_assert(kKBlocks % 2 == 0);
#pragma unroll 1
  for (int stage = 0; stage < Config::kStages; ++stage) {
    if (stage < k_tiles) load(stages[stage]);
    cp_async_commit();
  }
  cp_async_wait(Config::kStages - 1);
  __syncthreads();

  MmaAccumulators<Config> accumulators;
  WarpFragments<Config> fragments[2];
  fragments[0].load(stages[0], 0);
  int read_stage = 0;
  const auto consume_k_tile = [&](bool loads_before_mma, bool loads_after_mma) {
#pragma unroll
    for (int k_block = 0; k_block < kKBlocks - 1; ++k_block) {
      fragments[(k_block + 1) % 2].load(stages[read_stage], k_block + 1);
      accumulators.accumulate(fragments[k_block % 2]);
    }
    cp_async_wait(Config::kStages - 2);
    __syncthreads();
    Stage& consumed = stages[read_stage];
    read_stage = read_stage + 1 < Config::kStages ? read_stage + 1 : 0;
    fragments[0].load(stages[read_stage], 0);
    if (loads_before_mma) load(consumed);
    accumulators.accumulate(fragments[1]);
    if (loads_after_mma) load(consumed);
    cp_async_commit();
  };
  // With no branch around them, the copies interleave with the MMAs. That takes spare registers.
  constexpr bool kInterleaves = Config::kMath == MathMode::kTensorOp && Config::kWarpM < 64;
#pragma unroll 1
  for (; kInterleaves && k_tiles > Config::kStages; --k_tiles) consume_k_tile(true, false);
#pragma unroll 1
  for (; k_tiles > 0; --k_tiles) consume_k_tile(false, !kInterleaves && k_tiles > Config::kStages);
  return accumulators;
}

template <class Config, class Stage, class Load>
CK_DEVICE auto main_loop(Stage (&stages)[Config::kStages], int k_tiles, Load load) {
  if constexpr (Config::kMath == MathMode::kSimt) {
    int unloaded = k_tiles;
    auto pipeline = start_pipeline(stages, [&](Stage& stage) {
      if (unloaded-- > 0) load(stage);
    });
    Accumulators<Config> accumulators;
#pragma unroll 1
    for (; k_tiles > 0; --k_tiles) accumulators.accumulate(pipeline.next());
    return accumulators;
  } else {
    return tensor_op_main_loop<Config>(stages, k_tiles, load);
  }
}

}  // namespace ck
