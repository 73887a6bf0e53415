// The compile-time shape of a cp.async and mma.sync GEMM. _blocks/gemm/sm80.py is the host's side.
#pragma once
#include "common/gemm/smem_tile.cuh"

namespace ck {

// A block tile of kM x kN x kK, warp tiles of kWarpM x kWarpN, and kStages shared-memory stages.
// Requires multiples of 16. Cards before sm_80 run the same code with SIMT math and plain loads.
template <class Element, int kMathMode, int kTileM, int kTileN, int kTileK, int kWarpTileM,
          int kWarpTileN, int kStageCount>
struct Sm80Config {
  using T = Element;
  static constexpr MathMode kMath = kHasTensorCores ? MathMode(kMathMode) : MathMode::kSimt;
  static constexpr int kM = kTileM, kN = kTileN, kK = kTileK;
  static constexpr int kWarpM = kWarpTileM, kWarpN = kWarpTileN, kStages = kStageCount;
  static constexpr int kThreads = 32 * (kM / kWarpM) * (kN / kWarpN);

  // Where this warp's tile starts in the block tile.
  static CK_DEVICE int warp_m() { return threadIdx.x / 32 / (kN / kWarpN) * kWarpM; }
  static CK_DEVICE int warp_n() { return threadIdx.x / 32 % (kN / kWarpN) * kWarpN; }
};

// One k-tile of both operands.
template <class Config, bool kKMajorA, bool kKMajorB> struct Sm80Stage {
  SmemTile<typename Config::T, Config::kM, Config::kK, kKMajorA> a;
  SmemTile<typename Config::T, Config::kN, Config::kK, kKMajorB> b;
};

}  // namespace ck
