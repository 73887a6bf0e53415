// What a collective has of Sm90Collective's interface if its products finish before they return.
#pragma once
#include "common/types.cuh"

namespace ck {

struct SynchronousCollective {
  static constexpr bool kIsAsynchronous = false;

  template <int kPending, class Values> CK_DEVICE void wait(Values&) {}
  template <class Values> CK_DEVICE void finish_computing(Values&) {}
  CK_DEVICE void release() {}
  CK_DEVICE void acquire_resident() {}
  CK_DEVICE void release_resident() {}

  // These are read in place. Other blocks hide the latency.
  template <class Pair> CK_DEVICE const Pair* nearest_copy(const Pair* pairs) { return pairs; }
};

}  // namespace ck
