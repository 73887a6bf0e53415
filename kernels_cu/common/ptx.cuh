// All inline PTX, and whatever else only a GPU compiler understands.
// tests/emulator/cuda.h holds a host twin of each function.
#pragma once

#define CK_DEVICE __device__ __forceinline__

// Marks a kernel. The loader reads its signature and generates the __global__ entry point.
// Pointers come first, and every template parameter is named.
#define CK_KERNEL CK_DEVICE void

#ifndef CK_EMULATOR
namespace ck {

CK_DEVICE void* dynamic_shared_memory() {
  extern __shared__ __align__(16) unsigned char bytes[];
  return bytes;
}

// A pointer into shared memory as 32 bits, and back.
CK_DEVICE unsigned shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

template <class T> CK_DEVICE T* shared_pointer(unsigned address) {
  return static_cast<T*>(__cvta_shared_to_generic(address));
}

// These hide where a value came from. The compiler would otherwise repeat parts of an address at
// each use, or work out 32 of them ahead of a loop and spill them.
template <class T> CK_DEVICE T* opaque(T* global) {
  asm("" : "+l"(global));
  __builtin_assume(__isGlobal(global));
  return global;
}

CK_DEVICE unsigned opaque(unsigned value) {
  asm volatile("" : "+r"(value));
  return value;
}

CK_DEVICE float half_bits_to_float(unsigned short bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

CK_DEVICE unsigned short float_to_half_bits(float value) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}

#if __CUDA_ARCH__ >= 800
#define CK_NATIVE_BFLOAT16
CK_DEVICE unsigned short float_to_bfloat16_bits(float value) {
  unsigned short bits;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}
#endif

// 2^x, within two units in the last place.
CK_DEVICE float fast_exp2(float x) {
  float power;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x));
  return power;
}

// log2(x), within 2^-22 for x in [0.5, 2] and two units in the last place elsewhere.
CK_DEVICE float fast_log2(float x) {
  float logarithm;
  asm("lg2.approx.ftz.f32 %0, %1;" : "=f"(logarithm) : "f"(x));
  return logarithm;
}

// 1 / x, within one unit in the last place.
CK_DEVICE float fast_reciprocal(float x) {
  float inverse;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(x));
  return inverse;
}

}  // namespace ck
#endif
