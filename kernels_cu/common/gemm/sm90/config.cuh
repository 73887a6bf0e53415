// The compile-time shape of a warp-specialized TMA and wgmma GEMM.
// _blocks/gemm/sm90.py is the host's side.
#pragma once
#include "common/gemm/smem_tile.cuh"

namespace ck {

// A block has a producer warpgroup, and kConsumers consumer warpgroups that split the tile along M.
// Each of those issues kMmasM wgmmas of 64 rows. A k-tile is 128 bytes, the width of the swizzle.
template <class Element, int kMathMode, int kTileM, int kTileN, int kConsumerCount, int kStageCount>
struct Sm90Config {
  using T = Element;
  static constexpr MathMode kMath = MathMode(kMathMode);
  static constexpr int kM = kTileM, kN = kTileN, kK = 128 / sizeof(T), kStages = kStageCount;
  static constexpr int kConsumers = kConsumerCount, kMmasM = kM / 64 / kConsumers;
  // wgmma reads B from shared memory, so for 3xTF32 it arrives already split into big and small.
  static constexpr int kPartsOfB = kMath == MathMode::k3xTF32 ? 2 : 1;
  static constexpr int kProducerRegisters = kConsumers == 2 ? 56 : 32;
  static constexpr int kConsumerRegisters = kConsumers == 2 ? 224 : 160;
};

// kMN rows of 128 bytes, with TMA's 128-byte swizzle. In a K-major tile each row is one of MN.
// An MN-major tile is a sequence of kK x kK squares, in which each row is one of K.
template <class T, int kMN> using Swizzled128Tile = SmemTile<T, kMN, 128 / sizeof(T), true>;

// One k-tile of both operands.
template <class Config> struct Sm90Stage {
  Swizzled128Tile<typename Config::T, Config::kM> a;
  Swizzled128Tile<typename Config::T, Config::kN> b[Config::kPartsOfB];
};

}  // namespace ck
