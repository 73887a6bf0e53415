// Zeroes the counters of l2_scheduler.cuh.
#include "common/types.cuh"

namespace ck {

template <int kThreads> CK_KERNEL clear_counters(void* counters, int count) {
  const int i = blockIdx.x * kThreads + threadIdx.x;
  if (i < count) static_cast<int*>(counters)[i] = 0;
}

}  // namespace ck
