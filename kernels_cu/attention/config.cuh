// The compile-time shape of an attention kernel. _ops/attention/cuda/config.py is the host's side.
//
// Every pass has one structure. A block keeps kM rows of its resident operands in shared memory,
// and streams tiles of kN rows of the others past them:
//
//   pass      resident   streamed   logits        accumulates
//   forward   q          k, v       S = q k^T     y += P v
//   dq        q, dy      k, v       S, dP         dq += dS k
//   dk, dv    k, v       q, dy      S^T, dP^T     dk += dS^T q, dv += P^T dy
//
// So each result has one owner, and no sum needs atomics. "Row" and "column" are those of the
// logits' tile: a row is a query, or a key in the transposed passes.
#pragma once
#include "attention/params.cuh"

namespace ck {

enum class AttentionPass { kForward, kDq, kDk, kDv, kDkDv, kDbias };

// The head dimensions are padded. A warp has 16 rows.
template <class Element, int kMathMode, int kPassNumber, int kTileM, int kTileN, int kQkDim,
          int kVoDim, int kResidentStageCount, int kStageCount>
struct AttentionConfig {
  using T = Element;
  using Real = Compute<T>;
  static constexpr MathMode kMath = MathMode(kMathMode);
  static constexpr AttentionPass kPass = AttentionPass(kPassNumber);
  static constexpr int kM = kTileM, kN = kTileN, kThreads = 2 * kM;
  static constexpr int kDims[] = {kQkDim, kVoDim};
  static constexpr int kResidentStages = kResidentStageCount, kStages = kStageCount;

  static constexpr bool kHasDk = kPass == AttentionPass::kDk || kPass == AttentionPass::kDkDv;
  static constexpr bool kHasDv = kPass == AttentionPass::kDv || kPass == AttentionPass::kDkDv;
  static constexpr bool kIsTransposed = kHasDk || kHasDv;
  // Only these passes have a resident v or dy.
  static constexpr bool kNeedsDp = kPass != AttentionPass::kForward && kPass != AttentionPass::kDv;
};

// A width is the number of elements in one load, or 0 if the array is absent.
template <int kMaskLoadWidth, int kBiasLoadWidth, bool kHasDropout> struct AttentionFeatures {
  static constexpr int kMaskWidth = kMaskLoadWidth, kBiasWidth = kBiasLoadWidth;
  static constexpr bool kDropout = kHasDropout;
};

}  // namespace ck
