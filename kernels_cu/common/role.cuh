// Kernels that share a launch, which costs about as much as a small kernel does.
#pragma once
#include "common/types.cuh"

namespace ck {

// Stands for blockIdx and gridDim in a kernel that may be one of several. It is that kernel's last
// parameter, and the entry point fills it in. See _runtime/together.py.
struct Role {
  int block;
  int blocks;
};

CK_DEVICE int64 thread_in(Role role) { return int64(role.block) * blockDim.x + threadIdx.x; }
CK_DEVICE int64 threads_in(Role role) { return int64(role.blocks) * blockDim.x; }

// The block's next number. It borrows the first word of shared memory, until the block next meets.
CK_DEVICE int draw_ticket(int* drawn) {
  int* shared = static_cast<int*>(dynamic_shared_memory());
  if (threadIdx.x == 0) *shared = atomicAdd(drawn, 1);
  __syncthreads();
  return *shared;
}

// Runs kernels one after another. A thread block draws their blocks by number, and so waits only
// for work that a running one has taken: the grid need not be resident all at once.
// Requires two counters that start as zero. It borrows the first word of shared memory.
class Phases {
 public:
  CK_DEVICE explicit Phases(int* counters) : drawn_(counters), done_(counters + 1) { draw(); }

  template <class Kernel> CK_DEVICE void run(int blocks, Kernel kernel) {
    for (; ticket_ < first_ + blocks; draw()) {
      if (threadIdx.x == 0) {
        while (*static_cast<volatile int*>(done_) < first_) __nanosleep(64);
        __threadfence();
      }
      __syncthreads();
      kernel(Role{ticket_ - first_, blocks});
      __syncthreads();
      if (threadIdx.x == 0) {
        __threadfence();
        atomicAdd(done_, 1);
      }
    }
    first_ += blocks;
  }

 private:
  CK_DEVICE void draw() { ticket_ = draw_ticket(drawn_); }

  int* drawn_;
  int* done_;
  int first_ = 0;
  int ticket_;
};

}  // namespace ck
