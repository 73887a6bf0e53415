// Cross-entropy's targets: class indices, smoothed or not, or else probabilities.
#pragma once
#include "common/divisor.cuh"
#include "common/reduce/operation.cuh"
#include "common/softmax.cuh"

namespace ck {

enum TargetKind { kIndices, kSmoothedIndices, kProbabilities };

// The logits are (outer, classes, inner), and the indices (outer, inner). Smoothing leaves `kept`
// of each target probability, and adds `spread` to every class.
struct Classes {
  int64 count;
  int64 ignored;
  Divisor inner;
  double kept;
  double spread;
};

// Sentinels for a label's offset. No real one is negative.
enum LabelStatus { kIgnored = -1, kOutOfRange = -2, kNoIndex = -3 };

template <class Real, class Label, int kKind, bool kWeighted> struct Targets {
  // Whether every class has mass, and not only the label's.
  static constexpr bool kIsSpread = kKind != kIndices;
  static constexpr int kInputs = kKind == kProbabilities ? 2 : 1;

  const Label* labels;
  const Real* weights;
  const Classes& classes;

  // Where the label's logit lies, its mass, and what it adds to the divisor of a mean.
  struct OneHot {
    int64 offset;
    Real mass;
    Real count;
  };

  CK_DEVICE Real weight(int64 index) const { return kWeighted ? weights[index] : 1; }

  CK_DEVICE OneHot label(int64 slice) const {
    if (kKind == kProbabilities) return {kNoIndex, 0, 1};
    const int64 index = labels[slice];
    if (index == classes.ignored && (index >= 0 || !kSame<Label, uint64>)) return {kIgnored, 0, 0};
    if (index < 0 || index >= classes.count) return {kOutOfRange, 0, 1};
    const Division<int64> at = divide(slice, classes.inner);
    return {(at.quotient * classes.count + index) * classes.inner.value + at.remainder,
            weight(index) * Real(classes.kept), weight(index)};
  }

  // An element's mass, apart from that of an index.
  CK_DEVICE Real spread_mass(const Element<Real, kInputs>& element) const {
    Real smoothed = classes.spread;
    if (kKind == kProbabilities) smoothed += Real(classes.kept) * element.in[kInputs - 1];
    return element.valid * weight(element.position) * smoothed;
  }
};

}  // namespace ck
