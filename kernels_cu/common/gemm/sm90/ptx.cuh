// Inline PTX for sm_90a: warpgroups, barriers and the copy engine.
// tests/emulator/hopper.h holds a host twin of each function.
#pragma once
#include "common/types.cuh"

namespace ck {

// The driver's description of an array, for the copy engine. See _runtime/tensor_maps.py.
struct alignas(64) TensorMap {
  uint64 words[16];
};

// A kernel takes these in place of a pointer. All describe the same array.
template <int kCount> struct TensorMaps {
  TensorMap maps[kCount];
};

// In shared memory. A round ends once all arrivals, and all the bytes that they promised, are in.
struct Barrier {
  uint64 state;
};

#ifndef CK_EMULATOR

// The copy engine's shuffle of 16-byte pieces repeats every 1024 bytes.
CK_DEVICE void* aligned_shared_memory() {
  extern __shared__ __align__(1024) unsigned char aligned_bytes[];
  return aligned_bytes;
}

// The shuffle tells the compiler that a warp's lanes agree.
CK_DEVICE int uniform_warp_index() { return __shfl_sync(~0u, threadIdx.x / 32, 0); }

// A warpgroup is four warps.
CK_DEVICE void sync_warpgroup() {
  asm volatile("bar.sync %0, 128;" ::"r"(1 + threadIdx.x / 128) : "memory");
}

// These set the registers of each thread in a warpgroup.
template <int kLeft> CK_DEVICE void give_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kLeft));
}

template <int kTotal> CK_DEVICE void take_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kTotal));
}

// The reverse of ldmatrix.
template <bool kTranspose> CK_DEVICE void stmatrix(void* row, const unsigned (&words)[4]) {
#define CK_STMATRIX(options)                                                              \
  asm volatile("stmatrix.sync.aligned.m8n8.x4" options ".shared.b16 [%0], {%1,%2,%3,%4};" \
               :: "r"(shared_address(row)), "r"(words[0]), "r"(words[1]), "r"(words[2]),  \
               "r"(words[3]) : "memory")
  if constexpr (kTranspose) {
    CK_STMATRIX(".trans");
  } else {
    CK_STMATRIX("");
  }
}

// The block must meet before the barrier is used.
CK_DEVICE void set_up(Barrier& barrier, int arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1; fence.proxy.async.shared::cta;"
               :: "r"(shared_address(&barrier)), "r"(arrivals) : "memory");
}

CK_DEVICE void arrive(Barrier& barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];"
               :: "r"(shared_address(&barrier)) : "memory");
}

CK_DEVICE void arrive_and_promise(Barrier& barrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
               :: "r"(shared_address(&barrier)), "r"(bytes) : "memory");
}

// Waits for the end of an even or odd round. Round -1 has ended from the start.
CK_DEVICE void wait_for_round(Barrier& barrier, unsigned parity) {
  asm volatile("{ .reg .pred ended;\n"
               "again: mbarrier.try_wait.parity.shared::cta.b64 ended, [%0], %1;\n"
               "@!ended bra again; }"
               :: "r"(shared_address(&barrier)), "r"(parity) : "memory");
}

CK_DEVICE void prefetch(const TensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map));
}

#define CK_COPY(kind) \
  "cp.async.bulk.tensor." kind ".shared::cluster.global.mbarrier::complete_tx::bytes"
#define CK_COPY_ENDS "r"(shared_address(shared)), "l"(&map), "r"(shared_address(&done))

// Starts a copy of the box with this corner. Whatever lies outside the array becomes zeros.
CK_DEVICE void copy_box(void* shared, const TensorMap& map, Barrier& done, const int (&at)[5]) {
  asm volatile(CK_COPY("5d.tile") " [%0], [%1, {%3,%4,%5,%6,%7}], [%2];"
               :: CK_COPY_ENDS, "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]), "r"(at[4])
               : "memory");
}

// The same for one tap of consecutive windows, in images of two or three axes. `window` is the
// corner of the first one and then its image. `tap` is the first channel and then the tap's offset.
template <int kAxes>
CK_DEVICE void copy_windows(void* shared, const TensorMap& map, Barrier& done,
                            const int (&window)[4], const int (&tap)[4]) {
#define CK_WINDOWS                                                                           \
  CK_COPY_ENDS, "r"(tap[0]), "r"(window[0]), "r"(window[1]), "r"(window[2]), "r"(window[3]), \
      "h"(short(tap[1])), "h"(short(tap[2])), "h"(short(tap[3]))
  if constexpr (kAxes == 2) {
    asm volatile(CK_COPY("4d.im2col") " [%0], [%1, {%3,%4,%5,%7}], [%2], {%8,%9};"
                 :: CK_WINDOWS : "memory");
  } else {
    asm volatile(CK_COPY("5d.im2col") " [%0], [%1, {%3,%4,%5,%6,%7}], [%2], {%8,%9,%10};"
                 :: CK_WINDOWS : "memory");
  }
}

#endif
}  // namespace ck
