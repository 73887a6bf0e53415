// Inline PTX, other than that of gemm/sm90/, and whatever else only a GPU compiler understands.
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

// The shuffle tells the compiler that the index is warp-uniform, so loops over it do not diverge.
CK_DEVICE int uniform_warp_index() { return __shfl_sync(~0u, threadIdx.x / 32, 0); }

// A pointer into shared memory as 32 bits, and back.
CK_DEVICE unsigned shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

template <class T> CK_DEVICE T* shared_pointer(unsigned address) {
  return static_cast<T*>(__cvta_shared_to_generic(address));
}

// Optimization barriers for one value. The compiler would otherwise rematerialize an address at
// each use, or hoist 32 of them out of a loop and spill them.
template <class T> CK_DEVICE T* opaque(T* global) {
  asm("" : "+l"(global));
  __builtin_assume(__isGlobal(global));
  return global;
}

CK_DEVICE unsigned opaque(unsigned value) {
  asm volatile("" : "+r"(value));
  return value;
}

// The low or high 16 bits. Unlike a shift, this costs no instruction and does not split the load.
CK_DEVICE unsigned short half_of(unsigned word, bool is_high) {
  unsigned short low, high;
  asm("mov.b32 {%0, %1}, %2;" : "=h"(low), "=h"(high) : "r"(word));
  return is_high ? high : low;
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

// Two conversions in one instruction, from sm_80 on.
template <bool kIsBFloat16> CK_DEVICE unsigned float_pair_to_bits(float low, float high) {
  unsigned bits;
  if constexpr (kIsBFloat16) {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(high), "f"(low));
  }
  return bits;
}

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

// The square root, within one unit in the last place.
CK_DEVICE float fast_sqrt(float x) {
  float root;
  asm("sqrt.approx.ftz.f32 %0, %1;" : "=f"(root) : "f"(x));
  return root;
}

// CuPy compiles with -ftz=true. These keep subnormal operands and results, at the same speed.
// Call them outside a condition, which would otherwise become a branch.
CK_DEVICE float ieee_add(float a, float b) {
  asm("add.rn.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

CK_DEVICE float ieee_sub(float a, float b) {
  asm("sub.rn.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

CK_DEVICE float ieee_mul(float a, float b) {
  asm("mul.rn.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

CK_DEVICE float ieee_fma(float a, float b, float c) { return __fmaf_ieee_rn(a, b, c); }

// Unlike fmax, this gives NaN if either is.
CK_DEVICE float max_or_nan(float a, float b) {
#if __CUDA_ARCH__ >= 800
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
#else
  return a > b || a != a ? a : b;
#endif
}

#if __CUDA_ARCH__ >= 800
constexpr bool kHasCpAsync = true;
constexpr bool kHasTensorCores = true;
#else
constexpr bool kHasCpAsync = false;
constexpr bool kHasTensorCores = false;
#endif

// Starts a copy of 4, 8 or 16 aligned bytes to shared memory, bypassing registers.
template <int kBytes> CK_DEVICE void cp_async(void* shared, const void* global) {
  const unsigned to = shared_address(shared);
  if constexpr (kBytes == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to), "l"(global) : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(to), "l"(global), "n"(kBytes)
                 : "memory");
  }
}

// The same, or else zeros: `global` is then not read, and may point anywhere.
template <bool kThroughL1, int kBytes = 16>
CK_DEVICE void cp_async_zfill(void* shared, const void* global, bool is_copied) {
  const unsigned to = shared_address(shared), size = is_copied ? kBytes : 0;
  if constexpr (kThroughL1 || kBytes < 16) {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;"
                 :: "r"(to), "l"(global), "n"(kBytes), "r"(size));
  } else {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(global), "r"(size));
  }
}

CK_DEVICE void cp_async_commit() {
  if constexpr (kHasCpAsync) asm volatile("cp.async.commit_group;" ::: "memory");
}

// Waits for this thread's groups of copies, except for at most the `pending` latest.
template <int kMost = 8> CK_DEVICE void cp_async_wait(int pending) {
  if constexpr (kHasCpAsync) {
    if constexpr (kMost > 0) {
      if (pending < kMost) return cp_async_wait<kMost * 2 / 3>(pending);
    }
    asm volatile("cp.async.wait_group %0;" ::"n"(kMost) : "memory");
  }
}

// Loads four matrices of 8 rows of 16 bytes. Lane 8m + r gives the address of row r of matrix m.
// Lane 4r + c gets word c of row r of each, or of its transpose as 8 x 8 half words.
template <bool kTranspose> CK_DEVICE void ldmatrix(unsigned (&words)[4], const void* row) {
#define CK_LDMATRIX(options)                                                                   \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" options ".shared.b16 {%0,%1,%2,%3}, [%4];"      \
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])                \
               : "r"(shared_address(row)))
  if constexpr (kTranspose) {
    CK_LDMATRIX(".trans");
  } else {
    CK_LDMATRIX("");
  }
}

// Transposes a matrix of 8 x 8 half words, which the warp holds as ldmatrix leaves it.
CK_DEVICE unsigned movmatrix(unsigned word) {
  asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(word));
  return word;
}

// mma.sync: d += A x B for M = 16, N = 8 and 32 bytes of K. A word holds two float16, two bfloat16
// or one TF32. The additions truncate rather than round.
#define CK_MMA(name, kind)                                                                     \
  template <class Word> CK_DEVICE void name(float* d, const Word* a, const Word* b) {          \
    asm("mma.sync.aligned." kind ".f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"  \
        : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])                                       \
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));                   \
  }
CK_MMA(mma_float16, "m16n8k16.row.col.f32.f16.f16")
CK_MMA(mma_bfloat16, "m16n8k16.row.col.f32.bf16.bf16")
CK_MMA(mma_tf32, "m16n8k8.row.col.f32.tf32.tf32")

// The same for one float64 in each two words, with rounded additions.
template <class Word> CK_DEVICE void mma_float64(double* d, const Word* a, const Word* b) {
  const auto number = [](const Word* words) { return __hiloint2double(words[1], words[0]); };
#if __CUDA_ARCH__ >= 900
  asm("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64"
      " {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
      : "+d"(d[0]), "+d"(d[1]), "+d"(d[2]), "+d"(d[3])
      : "d"(number(a)), "d"(number(a + 2)), "d"(number(b)));
#else
#pragma unroll
  for (int i = 0; i < 4; i += 2) {
    asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0,%1}, {%2}, {%3}, {%0,%1};"
        : "+d"(d[i]), "+d"(d[i + 1])
        : "d"(number(a + i)), "d"(number(b)));
  }
#endif
}

template <class Value> CK_DEVICE auto word_for() {
  if constexpr (sizeof(Value) == 16) {
    return uint4{};
  } else if constexpr (sizeof(Value) == 8) {
    return uint2{};
  } else if constexpr (sizeof(Value) == 4) {
    return 0u;
  } else if constexpr (sizeof(Value) == 2) {
    return static_cast<unsigned short>(0);
  } else {
    return static_cast<unsigned char>(0);
  }
}

// These move 1 to 16 aligned bytes, with the evict-first cache policy.
template <class Value> CK_DEVICE Value load_streaming(const Value* address) {
  const auto word = __ldcs(reinterpret_cast<const decltype(word_for<Value>())*>(address));
  Value value;
  memcpy(&value, &word, sizeof word);
  return value;
}

// Through the read-only cache, which lets the compiler move the load above stores.
template <class Value> CK_DEVICE Value load_read_only(const Value* address) {
  const auto word = __ldg(reinterpret_cast<const decltype(word_for<Value>())*>(address));
  Value value;
  memcpy(&value, &word, sizeof word);
  return value;
}

template <class Value> CK_DEVICE void store_streaming(Value* address, Value value) {
  auto word = word_for<Value>();
  memcpy(&word, &value, sizeof word);
  __stcs(reinterpret_cast<decltype(word)*>(address), word);
}

// The lanes of a full warp whose `flag` is zero or not as this one's is. From C++, the compiler
// makes twice the instructions.
CK_DEVICE unsigned lanes_agreeing(unsigned flag) {
  unsigned lanes;
  asm volatile(
      "{ .reg .pred p; setp.ne.u32 p, %1, 0; vote.sync.ballot.b32 %0, p, -1; @!p not.b32 %0, %0; }"
      : "=r"(lanes)
      : "r"(flag));
  return lanes;
}

CK_DEVICE void prefetch_l2(const void* global) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(global));
}

// Release and acquire: whoever loads the new count also sees the writes that came before the add.
CK_DEVICE void red_add_release(int* counter, int amount) {
  asm volatile("red.release.gpu.add.s32 [%0], %1;" ::"l"(counter), "r"(amount) : "memory");
}

CK_DEVICE int ld_acquire(const int* counter) {
  int count;
  asm volatile("ld.acquire.gpu.s32 %0, [%1];" : "=r"(count) : "l"(counter) : "memory");
  return count;
}

// Clusters need sm_90. A block may touch another's shared memory once that one has started, so
// every thread arrives at the cluster barrier on entry, and waits before its first remote access.
CK_DEVICE void cluster_arrive() { asm volatile("barrier.cluster.arrive.relaxed;"); }
CK_DEVICE void cluster_wait() { asm volatile("barrier.cluster.wait;" ::: "memory"); }

CK_DEVICE void cluster_sync() {
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}

// Distributed shared memory: the same address in the cluster's block number `rank`.
template <class T> CK_DEVICE T* map_shared_rank(T* shared, int rank) {
  asm("mapa.u64 %0, %0, %1;" : "+l"(shared) : "r"(rank));
  return shared;
}

// MBarrier in mbarrier.cuh wraps these. Their host twins are in tests/emulator/hopper.h.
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

// The same instruction. The emulator needs its own, to let the other blocks run.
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

}  // namespace ck
#endif
