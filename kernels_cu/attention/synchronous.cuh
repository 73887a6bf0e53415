// The base of the collectives whose products are complete when they return, so no wait is needed.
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

  // The statistics are not staged in shared memory. Other warps hide the latency.
  template <class Pair> CK_DEVICE const Pair* statistics_at(const Pair* pairs) { return pairs; }
};

}  // namespace ck
