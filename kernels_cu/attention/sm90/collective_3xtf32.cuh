// Products by wgmma for float32. A is split in registers, and B arrives in Tf32x3Tiles.
//
// A consumer waits for its own wgmmas, since the other keeps the tensor cores busy meanwhile.
#pragma once
#include "attention/fragment.cuh"
#include "attention/sm90/tile_3xtf32.cuh"
#include "attention/sm90/tma.cuh"
#include "attention/synchronous.cuh"
#include "common/gemm/sm90/descriptor.cuh"
#include "common/gemm/sm90/wgmma.cuh"

namespace ck {

template <class Config> struct Tf32x3AttentionShared {
  ResidentPipeline<Config> resident;
  alignas(1024) TmaPipeline<Tf32x3Tile, Config::kStages> streamed;
};

template <class Config> class Tf32x3Collective : public SynchronousCollective {
  static constexpr int kSize = Tf32x3Tile::kSize, kTileK = 32, kKBlocks = kTileK / 8;
  static_assert(Config::kN == kSize);

 public:
  CK_DEVICE explicit Tf32x3Collective(Tf32x3AttentionShared<Config>& shared)
      : resident_(shared.resident), streamed_(shared.streamed) {}

  CK_DEVICE void acquire_resident() { resident_.acquire(); }
  CK_DEVICE void release_resident() { resident_.release(); }

  // Each product takes its own tiles, in the order of produce_step.
  CK_DEVICE void acquire(Step) {}

  // s = resident x streamed^T
  template <int kOperand> CK_DEVICE void multiply(Fragment<float, kSize>& s) {
    const auto& resident = resident_.stage().template tile<kOperand>();
#pragma unroll
    for (int col = 0; col < Config::kDims[kOperand]; col += kSize) {
      add_product(s, col > 0, [&](unsigned (&a)[4], int k) {
        load_fragment<true>(a, resident.panels[(col + k) / kTileK], warp_row(), 0, k % kTileK);
      });
    }
  }

  // sums += p x streamed
  template <int kOperand>
  CK_DEVICE void accumulate(Fragment<float, Config::kDims[kOperand]>& sums,
                            const Fragment<float, kSize>& p) {
#pragma unroll
    for (int col = 0; col < Config::kDims[kOperand]; col += kSize) {
      add_product(sums + col / 2, true,
                  [&](unsigned (&a)[4], int k) { as_a_operand<float>(a, p + k / 2); });
    }
  }

 private:
  // Tensor cores truncate as they add. So each k-tile starts from zero, takes its correction terms
  // while its sum is still small, and is then promoted on the CUDA cores.
  template <class LoadA> CK_DEVICE void add_product(float* sums, bool adds, LoadA load_a) {
    streamed_.acquire();
    const uint64 b_big = matrix_descriptor<true>(&streamed_.stage().big, 0);
    const uint64 b_small = matrix_descriptor<true>(&streamed_.stage().small, 0);
#pragma unroll
    for (int first_k = 0; first_k < kSize; first_k += kTileK) {
      unsigned a_big[kKBlocks][4], a_small[kKBlocks][4];
#pragma unroll
      for (int i = 0; i < kKBlocks; ++i) {
        load_a(a_big[i], first_k + 8 * i);
#pragma unroll
        for (int j = 0; j < 4; ++j) a_small[i][j] = split_tf32(a_big[i][j]);
        warpgroup_fence_operands(a_big[i]);
        warpgroup_fence_operands(a_small[i]);
      }

      Fragment<float, kSize> partial;
      const auto k_block = [&](uint64 b, int i) {
        return advance_descriptor(b, first_k * kSize * sizeof(float) + 32 * i);
      };
      warpgroup_arrive();
      wgmma_rs<float, kSize, true, false>(partial, a_small[0], k_block(b_big, 0));
#pragma unroll
      for (int i = 0; i < kKBlocks; ++i) {
        if (i > 0) wgmma_rs<float, kSize, true>(partial, a_small[i], k_block(b_big, i));
        wgmma_rs<float, kSize, true>(partial, a_big[i], k_block(b_small, i));
      }
#pragma unroll
      for (int i = 0; i < kKBlocks; ++i) {
        wgmma_rs<float, kSize, true>(partial, a_big[i], k_block(b_big, i));
      }
      warpgroup_commit_and_wait(partial);
#pragma unroll
      for (int i = 0; i < kSize / 2; ++i) {
        sums[i] = adds || first_k > 0 ? sums[i] + partial[i] : partial[i];
      }
    }
    streamed_.release();
  }

  ResidentState<Config> resident_;
  PipelineState<Tf32x3Tile, Config::kStages> streamed_;
};

}  // namespace ck
