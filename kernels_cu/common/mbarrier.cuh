// mbarriers with their PTX, from sm_90 on. tests/emulator/hopper.h holds the host twins.
#pragma once
#include "common/types.cuh"

namespace ck {

#ifndef CK_EMULATOR

CK_DEVICE void mbarrier_init(void* mbarrier, int arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1; fence.proxy.async.shared::cta;"
               :: "r"(shared_address(mbarrier)), "r"(arrivals) : "memory");
}

CK_DEVICE void mbarrier_arrive(void* mbarrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];"
               :: "r"(shared_address(mbarrier)) : "memory");
}

CK_DEVICE void mbarrier_arrive_and_expect_tx(void* mbarrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
               :: "r"(shared_address(mbarrier)), "r"(bytes) : "memory");
}

CK_DEVICE void mbarrier_wait(void* mbarrier, unsigned phase) {
  asm volatile("{ .reg .pred ended;\n"
               "again: mbarrier.try_wait.parity.shared::cta.b64 ended, [%0], %1;\n"
               "@!ended bra again; }"
               :: "r"(shared_address(mbarrier)), "r"(phase) : "memory");
}

CK_DEVICE void mbarrier_wait_in_cluster(void* mbarrier, unsigned phase) {
  mbarrier_wait(mbarrier, phase);
}

// st.async: stores a word in block `rank` of the cluster, and counts it at that block's mbarrier.
// Unlike a cluster barrier, this does not wait for the thread's earlier stores.
CK_DEVICE void store_async(void* shared, unsigned word, void* mbarrier, int rank) {
  asm volatile("{ .reg .b32 to, barrier;\n"
               "mapa.shared::cluster.u32 to, %0, %3; mapa.shared::cluster.u32 barrier, %2, %3;\n"
               "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b32"
               " [to], %1, [barrier]; }"
               :: "r"(shared_address(shared)), "r"(word), "r"(shared_address(mbarrier)), "r"(rank)
               : "memory");
}

#endif

// In shared memory. A phase completes once all arrivals, and all the bytes they expect, are in.
class MBarrier {
 public:
  // The block must synchronize before anything else uses it.
  CK_DEVICE void init(int arrivals) { mbarrier_init(&state_, arrivals); }
  CK_DEVICE void arrive() { mbarrier_arrive(&state_); }
  CK_DEVICE void arrive_and_expect_tx(int bytes) { mbarrier_arrive_and_expect_tx(&state_, bytes); }
  // Waits for the phase of this parity to complete. On a new barrier, wait(1) returns at once.
  CK_DEVICE void wait(unsigned phase) { mbarrier_wait(&state_, phase); }
  // The same, where the bytes come from the cluster's other blocks.
  CK_DEVICE void wait_for_peers(unsigned phase) { mbarrier_wait_in_cluster(&state_, phase); }

 private:
  uint64 state_;
};

}  // namespace ck
