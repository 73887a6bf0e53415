// Inline PTX for sm_90a: warpgroups and TMA.
// tests/emulator/hopper.h holds a host twin of each function.
#pragma once
#include "common/types.cuh"

namespace ck {

// A CUtensorMap, the TMA descriptor of an array. See _runtime/tensor_maps.py.
struct alignas(64) TensorMap {
  uint64 words[16];
};

// A kernel takes these in place of a pointer. All describe the same array.
template <int kCount> struct TensorMaps {
  TensorMap maps[kCount];
};

#ifndef CK_EMULATOR

// TMA's 128-byte swizzle repeats every 1024 bytes.
CK_DEVICE void* aligned_shared_memory() {
  extern __shared__ __align__(1024) unsigned char aligned_bytes[];
  return aligned_bytes;
}

// A named barrier for this thread's warpgroup.
CK_DEVICE void warpgroup_sync() {
  asm volatile("bar.sync %0, 128;" ::"r"(1 + threadIdx.x / 128) : "memory");
}

// These lower or raise each thread of a warpgroup to kRegisters registers.
template <int kRegisters> CK_DEVICE void warpgroup_reg_dealloc() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

template <int kRegisters> CK_DEVICE void warpgroup_reg_alloc() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kRegisters));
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

// Makes this thread's stores to shared memory visible to wgmma and TMA.
CK_DEVICE void fence_proxy_async() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

CK_DEVICE void prefetch_tensor_map(const TensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map));
}

#define CK_TMA_LOAD(mode) \
  "cp.async.bulk.tensor." mode ".shared::cluster.global.mbarrier::complete_tx::bytes"
#define CK_TMA_OPERANDS "r"(shared_address(shared)), "l"(&map), "r"(shared_address(mbarrier))

// Starts to load the box at these coordinates. Whatever is out of bounds is zero-filled.
CK_DEVICE void tma_load_tiled(void* shared, const TensorMap& map, void* mbarrier,
                              const int (&at)[5]) {
  asm volatile(CK_TMA_LOAD("5d.tile") " [%0], [%1, {%3,%4,%5,%6,%7}], [%2];"
               :: CK_TMA_OPERANDS, "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]), "r"(at[4])
               : "memory");
}

// The same for contiguous bytes, without a swizzle. They and both addresses are multiples of 16.
CK_DEVICE void tma_load_bytes(void* shared, const void* global, int bytes, void* mbarrier) {
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"
               " [%0], [%1], %2, [%3];"
               :: "r"(shared_address(shared)), "l"(__cvta_generic_to_global(global)), "r"(bytes),
               "r"(shared_address(mbarrier)) : "memory");
}

// A load in im2col mode: one filter tap of consecutive windows, over two or three spatial axes.
// `pixel` is the first window's (w, h, d, image), and `tap` the first channel and the tap's
// (w, h, d) offsets.
template <int kAxes>
CK_DEVICE void tma_load_im2col(void* shared, const TensorMap& map, void* mbarrier,
                               const int (&pixel)[4], const int (&tap)[4]) {
#define CK_IM2COL_OPERANDS                                                                  \
  CK_TMA_OPERANDS, "r"(tap[0]), "r"(pixel[0]), "r"(pixel[1]), "r"(pixel[2]), "r"(pixel[3]), \
      "h"(short(tap[1])), "h"(short(tap[2])), "h"(short(tap[3]))
  if constexpr (kAxes == 2) {
    asm volatile(CK_TMA_LOAD("4d.im2col") " [%0], [%1, {%3,%4,%5,%7}], [%2], {%8,%9};"
                 :: CK_IM2COL_OPERANDS : "memory");
  } else {
    asm volatile(CK_TMA_LOAD("5d.im2col") " [%0], [%1, {%3,%4,%5,%6,%7}], [%2], {%8,%9,%10};"
                 :: CK_IM2COL_OPERANDS : "memory");
  }
}

#endif
}  // namespace ck
