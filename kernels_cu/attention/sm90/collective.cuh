// Products by wgmma for the half types, on tiles that TMA has loaded.
#pragma once
#include "attention/fragment.cuh"
#include "attention/sm90/tma.cuh"
#include "attention/statistics.cuh"
#include "common/gemm/sm90/descriptor.cuh"
#include "common/gemm/sm90/wgmma.cuh"

namespace ck {

// A streamed q comes with its statistics.
template <class Config, int kOperand, bool kHasPairs = Config::kIsTransposed && kOperand == kQk>
struct alignas(1024) Sm90AttentionStage {
  StreamedTile<Config, kOperand> tile;
};

template <class Config> struct alignas(1024) Sm90AttentionStage<Config, kQk, true> {
  StreamedTile<Config, kQk> tile;
  QueryPair<float> pairs[Config::kN / 2];
};

template <class Config> struct Sm90AttentionShared {
  static constexpr int kConsumers = Config::kM / 64;
  // Every lane reads the statistics, and racecheck needs each to arrive for itself.
  static constexpr int kQkLanes = Config::kIsTransposed ? 32 : 1;
  ResidentPipeline<Config> resident;
  MBarrier turns[kConsumers];
  TmaPipeline<Sm90AttentionStage<Config, kQk>, Config::kStages> qk;
  TmaPipeline<Sm90AttentionStage<Config, kVo>, Config::kStages> vo;

  CK_DEVICE void init() {
    if (threadIdx.x < kConsumers) turns[threadIdx.x].init(4);
    resident.init(1, 4 * kConsumers);
    qk.init(1, 4 * kConsumers * kQkLanes);
    vo.init(1, 4 * kConsumers);
  }
};

// A consumer's side. Its products run asynchronously, in the order in which they were started.
template <class Config> class Sm90Collective {
  using T = typename Config::T;
  using Shared = Sm90AttentionShared<Config>;
  static constexpr int kN = Config::kN;

 public:
  static constexpr bool kIsAsynchronous = true;

  struct AOperand {
    unsigned k_blocks[kN / 16][4];
  };

  // The first consumer has the first turn.
  CK_DEVICE Sm90Collective(Shared& shared, int consumer)
      : shared_(shared),
        resident_(shared.resident),
        qk_(shared.qk),
        vo_(shared.vo),
        consumer_(consumer),
        turn_phase_(consumer == 0) {}

  CK_DEVICE void acquire_resident() { resident_.acquire(); }
  CK_DEVICE void release_resident() { resident_.release(); }

  // A tile may be released once its products have been waited for.
  template <int kOperand> CK_DEVICE void acquire() { streamed<kOperand>().acquire(); }
  template <int kOperand> CK_DEVICE void release() { streamed<kOperand>().release(); }
  CK_DEVICE void acquire(Step) { qk_.acquire(), vo_.acquire(); }
  CK_DEVICE void release() { qk_.template release<Shared::kQkLanes>(), vo_.release(); }

  CK_DEVICE const QueryPair<float>* statistics_at(const QueryPair<float>*) {
    return qk_.stage().pairs;
  }

  // Starts s = resident x streamed^T.
  template <int kOperand> CK_DEVICE void multiply(Fragment<float, kN>& s) {
    const auto& resident = resident_.stage().template tile<kOperand>();
    const uint64 a = matrix_descriptor<true>(resident.panels->at(0, 0, 64 * consumer_, 0), 0);
    const uint64 b = matrix_descriptor<true>(&streamed<kOperand>().stage().tile, 0);
    const auto k_block = [](uint64 tile, int rows, int i) {
      return advance_descriptor(tile, i / 4 * rows * 128 + i % 4 * 32);
    };
    warpgroup_arrive();
    wgmma_ss<T, kN, true, true, false>(s, a, b);
#pragma unroll
    for (int i = 1; i < Config::kDims[kOperand] / 16; ++i) {
      wgmma_ss<T, kN, true, true>(s, k_block(a, Config::kM, i), k_block(b, kN, i));
    }
    warpgroup_commit();
  }

  static CK_DEVICE AOperand a_operand(const Fragment<float, kN>& p) {
    AOperand a;
#pragma unroll
    for (int i = 0; i < kN / 16; ++i) as_a_operand<T>(a.k_blocks[i], p + 8 * i);
    return a;
  }

  // Starts sums += p x streamed.
  template <int kOperand>
  CK_DEVICE void accumulate(Fragment<float, Config::kDims[kOperand]>& sums, AOperand p) {
    const uint64 b = matrix_descriptor<false, kN * 128>(&streamed<kOperand>().stage().tile, 0);
#pragma unroll
    for (int i = 0; i < kN / 16; ++i) warpgroup_fence_operands(p.k_blocks[i]);
    warpgroup_arrive(sums);
#pragma unroll
    for (int i = 0; i < kN / 16; ++i) {
      wgmma_rs<T, Config::kDims[kOperand], false>(sums, p.k_blocks[i],
                                                  advance_descriptor(b, i * 16 * 128));
    }
    warpgroup_commit();
  }

  template <int kOperand>
  CK_DEVICE void accumulate(Fragment<float, Config::kDims[kOperand]>& sums,
                            const Fragment<float, kN>& p) {
    accumulate<kOperand>(sums, a_operand(p));
  }

  // Waits for all products but the kPending latest. `values` is the result that is needed.
  template <int kPending, int kCount> CK_DEVICE void wait(float (&values)[kCount]) {
    warpgroup_wait<kPending>(values);
  }

  // Keeps the computing of `values` ahead of the next wait, which ptxas would move to the top of
  // its basic block. Polling a barrier that has already completed ends that block.
  template <int kCount> CK_DEVICE void finish_computing(float (&values)[kCount]) {
    warpgroup_fence_operands(values);
    resident_.acquire();
  }

  // The consumers take turns in a ring.
  CK_DEVICE void wait_for_turn() {
    shared_.turns[consumer_].wait(turn_phase_);
    turn_phase_ ^= 1;
  }

  CK_DEVICE void pass_turn() {
    const int next = consumer_ + 1 < Shared::kConsumers ? consumer_ + 1 : 0;
    if (threadIdx.x % 32 == 0) shared_.turns[next].arrive();
  }

 private:
  template <int kOperand> CK_DEVICE auto& streamed() {
    if constexpr (kOperand == kQk) {
      return qk_;
    } else {
      return vo_;
    }
  }

  Shared& shared_;
  ResidentState<Config> resident_;
  PipelineState<Sm90AttentionStage<Config, kQk>, Config::kStages> qk_;
  PipelineState<Sm90AttentionStage<Config, kVo>, Config::kStages> vo_;
  int consumer_;
  unsigned turn_phase_;
};

}  // namespace ck
