// A consumer warpgroup's accumulators, and the wgmmas that add one stage to them.
//
// A consumer waits for its own wgmmas, since the others keep the tensor cores busy meanwhile.
#pragma once
#include "common/gemm/fragments.cuh"
#include "common/gemm/sm90/config.cuh"
#include "common/gemm/sm90/descriptor.cuh"
#include "common/gemm/sm90/wgmma.cuh"

namespace ck {

template <class Config, bool kKMajorA, bool kKMajorB> class WgmmaAccumulators {
  using T = typename Config::T;
  using Stage = Sm90Stage<Config>;
  // A thread holds kPerMma accumulators of each 64 x kN wgmma. A k-block is the K of one wgmma.
  static constexpr int kN = Config::kN, kPerMma = kN / 2, kKBlocks = 4;
  // wgmma cannot read M-major TF32 from shared memory, so such an A goes through registers.
  static constexpr bool kTransposesA = sizeof(T) == 4 && !kKMajorA;
  static_assert(sizeof(T) == 2 || kKMajorB);

 public:
  // This thread's two rows of a wgmma's 64. Transposed A fragments are permuted across lanes to
  // avoid bank conflicts.
  static CK_DEVICE int m_of(int half) {
    const int warp = threadIdx.x / 32 % 4, quad = quad_index();
    if constexpr (!kTransposesA) return 16 * warp + 8 * half + quad;
    return warp / 2 * 32 + quad / 2 % 2 * 16 + warp % 2 * 8 + quad / 4 * 4 + quad % 2 * 2 + half;
  }

  // `first_m` is where this consumer's rows start in the block tile.
  CK_DEVICE explicit WgmmaAccumulators(int first_m) : first_m_(first_m) {}

  CK_DEVICE void accumulate(const Stage& stage) {
    if constexpr (Config::kMath == MathMode::k3xTF32) {
      accumulate_3xtf32(stage);
    } else if constexpr (kTransposesA) {
      accumulate_rs(stage);
    } else {
      accumulate_ss(stage);
    }
  }

  // The values from column n on. For each 8 columns, a thread has a pair in each of its two rows.
  CK_DEVICE float* from(int mma_m, int n) { return values_ + mma_m * kPerMma + n / 2; }

 private:
  CK_DEVICE void load_a(unsigned (&a)[kKBlocks][4], const Stage& stage, int mma_m) {
    const int first = first_m_ + 64 * mma_m;
#pragma unroll
    for (int k_block = 0; k_block < kKBlocks; ++k_block) {
      if constexpr (kTransposesA) {
#pragma unroll
        for (int half = 0; half < 2; ++half) {
          const int m = m_of(0), k = 4 * half + lane_in_quad();
          RawPack<float, 2> pair;
          pair.load(stage.a.at(m / 32 * 32 + k, m % 32, first + 8 * k_block, 0));
          memcpy(a[k_block] + 2 * half, pair.words, sizeof pair);
        }
      } else {
        load_fragment<true>(a[k_block], stage.a, threadIdx.x / 32 % 4 * 16, first, 8 * k_block);
      }
    }
  }

  // Both operands from shared memory.
  CK_DEVICE void accumulate_ss(const Stage& stage) {
    warpgroup_arrive(values_);
#pragma unroll
    for (int i = 0; i < kKBlocks * Config::kMmasM; ++i) {
      const int k_block = i / Config::kMmasM, mma_m = i % Config::kMmasM;
      const T* a = stage.a.at(0, 0, first_m_ + 64 * mma_m, 0);
      wgmma_ss<T, kN, kKMajorA, kKMajorB>(values_ + mma_m * kPerMma,
                                          matrix_descriptor<kKMajorA>(a, k_block),
                                          matrix_descriptor<kKMajorB>(stage.b, k_block));
    }
    warpgroup_commit_and_wait(values_);
  }

  // A from registers.
  CK_DEVICE void accumulate_rs(const Stage& stage) {
    unsigned a[Config::kMmasM][kKBlocks][4];
#pragma unroll
    for (int mma_m = 0; mma_m < Config::kMmasM; ++mma_m) load_a(a[mma_m], stage, mma_m);
    warpgroup_arrive(values_);
#pragma unroll
    for (int i = 0; i < kKBlocks * Config::kMmasM; ++i) {
      const int k_block = i / Config::kMmasM, mma_m = i % Config::kMmasM;
      wgmma_rs<T, kN, true>(values_ + mma_m * kPerMma, a[mma_m][k_block],
                            matrix_descriptor<true>(stage.b, k_block));
    }
    warpgroup_commit_and_wait(values_);
  }

  // Tensor cores truncate as they add. So a stage's correction terms, and then its big x big
  // products, each start from zero and are promoted on the CUDA cores.
  CK_DEVICE void accumulate_3xtf32(const Stage& stage) {
    const auto b_big = [&](int k_block) { return matrix_descriptor<true>(&stage.b[0], k_block); };
    const auto b_small = [&](int k_block) { return matrix_descriptor<true>(&stage.b[1], k_block); };
#pragma unroll
    for (int mma_m = 0; mma_m < Config::kMmasM; ++mma_m) {
      unsigned a_big[kKBlocks][4], a_small[kKBlocks][4];
      load_a(a_big, stage, mma_m);
#pragma unroll
      for (int k = 0; k < kKBlocks; ++k) convert_fragment<Config>(a_big[k], a_small[k]);

      float partial[kPerMma], *sums = values_ + mma_m * kPerMma;
      warpgroup_arrive(partial);
      wgmma_rs<T, kN, true, false>(partial, a_small[0], b_big(0));
#pragma unroll
      for (int k = 0; k < kKBlocks; ++k) {
        if (k > 0) wgmma_rs<T, kN, true>(partial, a_small[k], b_big(k));
        wgmma_rs<T, kN, true>(partial, a_big[k], b_small(k));
      }
      warpgroup_commit_and_wait(partial);
#pragma unroll
      for (int i = 0; i < kPerMma; ++i) add_correction(sums[i], partial[i]);

      warpgroup_arrive(partial);
      wgmma_rs<T, kN, true, false>(partial, a_big[0], b_big(0));
#pragma unroll
      for (int k = 1; k < kKBlocks; ++k) wgmma_rs<T, kN, true>(partial, a_big[k], b_big(k));
      warpgroup_commit_and_wait(partial);
#pragma unroll
      for (int i = 0; i < kPerMma; ++i) sums[i] = ieee_add(sums[i], partial[i]);
    }
  }

  int first_m_;
  float values_[Config::kMmasM * kPerMma] = {};
};

}  // namespace ck
