// Horizontal fusion: several kernels in one launch, which costs about as much as a small kernel.
#pragma once
#include "common/types.cuh"

namespace ck {

// Replaces blockIdx and gridDim in a kernel that may be fused with others. It is that kernel's last
// parameter, and the entry point fills it in. See _runtime/fusion.py.
struct VirtualBlock {
  int index;
  int count;
};

CK_DEVICE int64 global_thread(VirtualBlock vblock) {
  return int64(vblock.index) * blockDim.x + threadIdx.x;
}

CK_DEVICE int64 grid_threads(VirtualBlock vblock) { return int64(vblock.count) * blockDim.x; }

}  // namespace ck
