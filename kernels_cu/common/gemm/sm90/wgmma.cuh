// Inline PTX for the tensor cores of sm_90a. tests/emulator/hopper.h holds the host twins.
#pragma once
#include "common/types.cuh"

#ifndef CK_EMULATOR
namespace ck {

// A warpgroup's products run in the background between these two. Neither their sums nor their
// operands may be touched meanwhile, which the empty statements tell the compiler.
template <int kCount> CK_DEVICE void pin(float (&sums)[kCount]) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) asm volatile("" : "+f"(sums[i])::"memory");
}

template <int kCount> CK_DEVICE void begin_products(float (&sums)[kCount]) {
  pin(sums);
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

template <int kCount> CK_DEVICE void finish_products(float (&sums)[kCount]) {
  asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;" ::: "memory");
  pin(sums);
}

// PTX wants each sum named.
#define CK_NAMES_16 "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15"
#define CK_NAMES_32 CK_NAMES_16 ",%16,%17,%18,%19," CK_TEN(2) ",%30,%31"
#define CK_NAMES_64 \
  CK_NAMES_32 ",%32,%33,%34,%35,%36,%37,%38,%39," CK_TEN(4) "," CK_TEN(5) ",%60,%61,%62,%63"
#define CK_NAMES_128                                                                           \
  CK_NAMES_64 ",%64,%65,%66,%67,%68,%69," CK_TEN(7) "," CK_TEN(8) "," CK_TEN(9) "," CK_TEN(10) \
              "," CK_TEN(11) ",%120,%121,%122,%123,%124,%125,%126,%127"
#define CK_TEN(n) \
  "%" #n "0,%" #n "1,%" #n "2,%" #n "3,%" #n "4,%" #n "5,%" #n "6,%" #n "7,%" #n "8,%" #n "9"
#define CK_SUMS_4(at) "+f"((at)[0]), "+f"((at)[1]), "+f"((at)[2]), "+f"((at)[3])
#define CK_SUMS_16(at) CK_SUMS_4(at), CK_SUMS_4(at + 4), CK_SUMS_4(at + 8), CK_SUMS_4(at + 12)
#define CK_SUMS_32(at) CK_SUMS_16(at), CK_SUMS_16(at + 16)
#define CK_SUMS_64(at) CK_SUMS_32(at), CK_SUMS_32(at + 32)
#define CK_SUMS_128(at) CK_SUMS_64(at), CK_SUMS_64(at + 64)

#define CK_WGMMA(cols, count, kind, operands, ...)            \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #cols kind \
               " {" CK_NAMES_##count "}, " operands : CK_SUMS_##count(sums) : __VA_ARGS__)
#define CK_FOR_EACH_WIDTH(product)                                                        \
  if constexpr (kCols == 32) product(32, 16, "%16", "%17", "%18", "%19", "%20", "%21");   \
  if constexpr (kCols == 64) product(64, 32, "%32", "%33", "%34", "%35", "%36", "%37");   \
  if constexpr (kCols == 128) product(128, 64, "%64", "%65", "%66", "%67", "%68", "%69"); \
  if constexpr (kCols == 256) product(256, 128, "%128", "%129", "%130", "%131", "%132", "%133")

// A warpgroup adds the product of 64 rows and kCols columns, 32 bytes deep, to its sums, which lie
// as mma leaves them. The operands are descriptors. Only half types may lie with their depth first.
template <class T, int kCols, bool kLeftDepthLast, bool kRightDepthLast>
CK_DEVICE void wgmma(float* sums, uint64 left, uint64 right) {
#define CK_OPERANDS "l"(left), "l"(right), "n"(int(!kLeftDepthLast)), "n"(int(!kRightDepthLast))
#define CK_HALVES(type, cols, count, a, b, c, d) \
  CK_WGMMA(cols, count, "k16.f32." type "." type, a "," b ",1,1,1," c "," d ";", CK_OPERANDS)
#define CK_FLOAT16(cols, count, a, b, c, d, e, f) CK_HALVES("f16", cols, count, a, b, c, d)
#define CK_BFLOAT16(cols, count, a, b, c, d, e, f) CK_HALVES("bf16", cols, count, a, b, c, d)
#define CK_TF32(cols, count, a, b, c, d, e, f) \
  CK_WGMMA(cols, count, "k8.f32.tf32.tf32", a "," b ",1,1,1;", CK_OPERANDS)
  if constexpr (kSame<T, Half>) {
    CK_FOR_EACH_WIDTH(CK_FLOAT16);
  } else if constexpr (kSame<T, BFloat16>) {
    CK_FOR_EACH_WIDTH(CK_BFLOAT16);
  } else {
    CK_FOR_EACH_WIDTH(CK_TF32);
  }
}

// The same for TF32 rows that are held as mma takes them. Without kAdds, it starts from zero.
template <int kCols, bool kAdds = true>
CK_DEVICE void wgmma_held(float* sums, const unsigned (&left)[4], uint64 right) {
#define CK_HELD(cols, count, a, b, c, d, e, f)                                            \
  CK_WGMMA(cols, count, "k8.f32.tf32.tf32", "{" a "," b "," c "," d "}," e "," f ",1,1;", \
           "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "l"(right), "n"(int(kAdds)))
  CK_FOR_EACH_WIDTH(CK_HELD);
}

}  // namespace ck
#endif
