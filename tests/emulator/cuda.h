// What g++ needs to compile kernels_cu/: CUDA's built-ins, and a host twin of common/ptx.cuh.
// It includes nothing, because the standard headers would double each kernel's compile time.
#pragma once

#define CK_EMULATOR
#define __device__
#define __global__
#define __grid_constant__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __cluster_dims__(...)

struct Index {
  unsigned x;
};

extern Index threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {

// `line` tells barriers apart, so that threads which wait at different ones are reported.
void wait_for_block(int line);
void wait_for_cluster(int line);
void wait_for_warpgroup(int line);
// Lets the other warps run. `is_first` tells a new wait from one that goes on.
void give_way(bool is_first, int line);
// Waits for the warp, and returns the 32 values that its lanes posted.
const unsigned long long* exchange_in_warp(unsigned long long value, int line);
// tensor_cores.cpp. `a` and `b` are a lane's words of one mma, with `per_word` values each.
void multiply_in_warp(float* sums, const float* a, const float* b, int per_word);
void multiply_in_warp(double* sums, const double* a, double b);
void ldmatrix(unsigned* words, const void* row, bool transposes);
void* shared_memory();
void* shared_memory_of(int rank);

template <class Condition> void wait_until(Condition holds, int line) {
  for (give_way(true, line); !holds();) give_way(false, line);
}

template <class T> T read(const void* unaligned) {
  T value;
  __builtin_memcpy(&value, unaligned, sizeof value);
  return value;
}

// Calls a kernel with the values that `arguments` point to. Braces evaluate from left to right.
template <class... Parameters> void call(void (*kernel)(Parameters...), void** arguments) {
  struct InOrder {
    InOrder(void (*kernel)(Parameters...), Parameters... values) { kernel(values...); }
  };
  InOrder{kernel, read<Parameters>(*arguments++)...};
}

template <class... Parameters> const int* parameter_sizes(void (*)(Parameters...)) {
  static const int sizes[] = {sizeof(Parameters)..., 0};
  return sizes;
}

}  // namespace emulator

#define EMULATOR_EXPORT(kernel)                                                  \
  extern "C" void run_thread(void** values) { emulator::call(kernel, values); } \
  extern "C" const int* parameter_sizes() { return emulator::parameter_sizes(kernel); }

inline void __syncthreads(int line = __builtin_LINE()) { emulator::wait_for_block(line); }
inline void __syncwarp(int line = __builtin_LINE()) { emulator::exchange_in_warp(0, line); }

inline void __threadfence() {}
// Blocks run one at a time, so one that waits for another would wait for ever.
inline void __nanosleep(unsigned) { __builtin_trap(); }

inline unsigned __ballot_sync(unsigned, bool vote, int line = __builtin_LINE()) {
  const unsigned long long* votes = emulator::exchange_in_warp(vote, line);
  unsigned lanes = 0;
  for (int lane = 0; lane < 32; ++lane) lanes |= unsigned(votes[lane]) << lane;
  return lanes;
}

inline bool __any_sync(unsigned lanes, bool vote, int line = __builtin_LINE()) {
  return __ballot_sync(lanes, vote, line);
}

template <class T> T __shfl_sync(unsigned, T value, int lane, int line = __builtin_LINE()) {
  unsigned long long bits = 0;
  __builtin_memcpy(&bits, &value, sizeof value);
  bits = emulator::exchange_in_warp(bits, line)[lane];
  __builtin_memcpy(&value, &bits, sizeof value);
  return value;
}

template <class T> T __shfl_xor_sync(unsigned, T value, int distance, int line = __builtin_LINE()) {
  return __shfl_sync(~0u, value, threadIdx.x % 32 ^ distance, line);
}

inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline int __ffs(unsigned bits) { return __builtin_ffs(bits); }
inline int __clz(int bits) { return bits ? __builtin_clz(bits) : 32; }
inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline unsigned __float_as_uint(float value) { return __builtin_bit_cast(unsigned, value); }

inline float toward_zero(double value) {
  const float nearest = value;
  return __uint_as_float(__float_as_uint(nearest) -
                         (__builtin_fabs(nearest) > __builtin_fabs(value)));
}

inline float __fmaf_ieee_rz(float a, float b, float c) { return toward_zero(double(a) * b + c); }

inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
  return (static_cast<unsigned long long>(high) << 32 | low) >> (shift & 31);
}

inline unsigned __funnelshift_lc(unsigned low, unsigned high, unsigned shift) {
  return (static_cast<unsigned long long>(high) << 32 | low) << (shift < 32 ? shift : 32) >> 32;
}

inline unsigned __umulhi(unsigned a, unsigned b) {
  return static_cast<unsigned long long>(a) * b >> 32;
}

inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
  return static_cast<unsigned __int128>(a) * b >> 64;
}

template <class T> T min(T a, T b) { return b < a ? b : a; }
template <class T> T max(T a, T b) { return a < b ? b : a; }

// One thread runs at a time, so every access is atomic.
template <class T> T swap_in(T* place, T value) {
  const T old = *place;
  *place = value;
  return old;
}

inline int atomicAdd(int* place, int value) { return swap_in(place, *place + value); }
inline int atomicMin(int* place, int value) { return swap_in(place, min(*place, value)); }
inline int atomicMax(int* place, int value) { return swap_in(place, max(*place, value)); }
inline unsigned atomicOr(unsigned* place, unsigned bits) { return swap_in(place, *place | bits); }

inline int atomicCAS(int* place, int expected, int value) {
  return swap_in(place, *place == expected ? value : *place);
}

namespace ck {

inline unsigned lanes_agreeing(unsigned flag) {
  return __ballot_sync(~0u, flag) ^ (flag ? 0 : ~0u);
}

inline void prefetch_l2(const void*) {}
template <class Value> Value load_streaming(const Value* address) { return *address; }
template <class Value> Value load_read_only(const Value* address) { return *address; }
template <class Value> void store_streaming(Value* address, Value value) { *address = value; }
inline void red_add_release(int* counter, int amount) { *counter += amount; }
inline int ld_acquire(const int* counter) { return *counter; }

#define EMULATOR_MATH(name)                                                   \
  template <class... Rest> auto name(float x, Rest... rest) {                 \
    return __builtin_##name##f(x, rest...);                                   \
  }                                                                           \
  template <class... Rest> auto name(double x, Rest... rest) {                \
    return __builtin_##name(x, rest...);                                      \
  }

EMULATOR_MATH(atan2)
EMULATOR_MATH(ceil)
EMULATOR_MATH(copysign)
EMULATOR_MATH(cos)
EMULATOR_MATH(cosh)
EMULATOR_MATH(erfc)
EMULATOR_MATH(exp)
EMULATOR_MATH(exp2)
EMULATOR_MATH(expm1)
EMULATOR_MATH(fabs)
EMULATOR_MATH(fma)
EMULATOR_MATH(fmax)
EMULATOR_MATH(fmin)
EMULATOR_MATH(hypot)
EMULATOR_MATH(ilogb)
EMULATOR_MATH(ldexp)
EMULATOR_MATH(log)
EMULATOR_MATH(log1p)
EMULATOR_MATH(log2)
EMULATOR_MATH(pow)
EMULATOR_MATH(rint)
EMULATOR_MATH(sin)
EMULATOR_MATH(sincos)
EMULATOR_MATH(sinh)
EMULATOR_MATH(sqrt)

template <class Real> Real rsqrt(Real x) { return 1 / sqrt(x); }

template <class Real> void sincospi(Real x, Real* sine, Real* cosine) {
  const long double turn = __builtin_remainderl(x, 2), pi = 3.14159265358979323846L;
  *sine = __builtin_fabsl(turn) == 1 ? copysign(Real(0), x) : __builtin_sinl(pi * turn);
  *cosine = __builtin_sinl(pi * (0.5L - __builtin_fabsl(turn)));
}

inline void memcpy(void* to, const void* from, int bytes) { __builtin_memcpy(to, from, bytes); }

inline void* dynamic_shared_memory() { return emulator::shared_memory(); }
inline int uniform_warp_index() { return threadIdx.x / 32; }

inline unsigned shared_address(const void* pointer) {
  return static_cast<const char*>(pointer) - static_cast<char*>(dynamic_shared_memory());
}

template <class T> T* shared_pointer(unsigned address) {
  return reinterpret_cast<T*>(static_cast<char*>(dynamic_shared_memory()) + int(address));
}

template <class T> T opaque(T value) { return value; }
inline unsigned short half_of(unsigned word, bool is_high) { return word >> 16 * is_high; }

inline float half_bits_to_float(unsigned short bits) {
  const int exponent = bits >> 10 & 31, fraction = bits & 1023;
  const float size = exponent == 31 ? (fraction ? __builtin_nanf("") : __builtin_inff())
                     : exponent     ? __uint_as_float((exponent + 112) << 23 | fraction << 13)
                                    : fraction * 0x1p-24f;
  return bits >> 15 ? -size : size;
}

inline unsigned short float_to_half_bits(float value) {
  const unsigned sign = __float_as_uint(value) >> 16 & 0x8000;
  const float size = __builtin_fabsf(value);
  if (size != size) return 0x7fff;
  if (size >= 65520) return sign | 0x7c00;
  const int exponent = max(int(__float_as_uint(size) >> 23) - 127, -14);
  const int steps = __builtin_rintf(size * __uint_as_float((127 + 10 - exponent) << 23));
  return sign | (((exponent + 14) << 10) + steps);
}

inline unsigned short float_to_bfloat16_bits(float value);

template <bool kIsBFloat16> unsigned float_pair_to_bits(float low, float high) {
  const auto bits = kIsBFloat16 ? float_to_bfloat16_bits : float_to_half_bits;
  return bits(low) | unsigned(bits(high)) << 16;
}

inline float fast_exp2(float x) { return x < -126 ? 0 : __builtin_exp2f(x); }
inline float fast_log2(float x) { return log2(x); }
inline float fast_reciprocal(float x) { return fabs(x) > 0x1p126f ? copysign(0.f, x) : 1 / x; }
inline float fast_sqrt(float x) { return sqrt(x); }
inline float ieee_add(float a, float b) { return a + b; }
inline float ieee_sub(float a, float b) { return a - b; }
inline float ieee_mul(float a, float b) { return a * b; }
inline float ieee_fma(float a, float b, float c) { return fma(a, b, c); }
inline float max_or_nan(float a, float b) { return a > b || a != a ? a : b; }

constexpr bool kHasCpAsync = true;
constexpr bool kHasTensorCores = true;

template <int kBytes> void cp_async(void* shared, const void* global) {
  struct alignas(kBytes) Bytes {
    char bytes[kBytes];
  };
  *static_cast<Bytes*>(shared) = *static_cast<const Bytes*>(global);
}

template <bool, int kBytes = 16>
void cp_async_zfill(void* shared, const void* global, bool is_copied) {
  alignas(16) static const char zeros[16] = {};
  cp_async<kBytes>(shared, is_copied ? global : zeros);
}

inline void cp_async_commit() {}
inline void cp_async_wait(int) {}

template <bool kTranspose> void ldmatrix(unsigned (&words)[4], const void* row) {
  emulator::ldmatrix(words, row, kTranspose);
}

inline unsigned movmatrix(unsigned word, int line = __builtin_LINE()) {
  const int row = threadIdx.x % 32 / 4, pair = threadIdx.x % 4;
  const auto* words = emulator::exchange_in_warp(word, line);
  const auto from_row = [&](int r) { return words[4 * r + row / 2] >> row % 2 * 16 & 0xffff; };
  return from_row(2 * pair) | from_row(2 * pair + 1) << 16;
}

template <int kParts, class Unpack>
__attribute__((noinline)) void mma(float* sums, const unsigned* a, const unsigned* b, Unpack part) {
  float left[4 * kParts], right[2 * kParts];
  for (int i = 0; i < 4 * kParts; ++i) left[i] = part(a[i / kParts] >> i % kParts * 16);
  for (int i = 0; i < 2 * kParts; ++i) right[i] = part(b[i / kParts] >> i % kParts * 16);
  emulator::multiply_in_warp(sums, left, right, kParts);
}

inline void mma_float16(float* sums, const unsigned* a, const unsigned* b) {
  mma<2>(sums, a, b, [](unsigned bits) { return half_bits_to_float(bits); });
}

inline void mma_bfloat16(float* sums, const unsigned* a, const unsigned* b) {
  mma<2>(sums, a, b, [](unsigned bits) { return __uint_as_float(bits << 16); });
}

inline void mma_tf32(float* sums, const unsigned* a, const unsigned* b) {
  mma<1>(sums, a, b, [](unsigned bits) { return __uint_as_float(bits & 0xffffe000); });
}

inline void mma_float64(double* sums, const unsigned* a, const unsigned* b) {
  double left[2], right;
  memcpy(left, a, sizeof left);
  memcpy(&right, b, sizeof right);
  emulator::multiply_in_warp(sums, left, right);
}

inline void cluster_arrive() {}
inline void cluster_wait(int line = __builtin_LINE()) { emulator::wait_for_cluster(line); }
inline void cluster_sync(int line = __builtin_LINE()) { emulator::wait_for_cluster(line); }

template <class T> T* map_shared_rank(T* shared, int rank) {
  char* base = static_cast<char*>(emulator::shared_memory_of(rank));
  return reinterpret_cast<T*>(base + shared_address(shared));
}

}  // namespace ck

#include "hopper.h"
