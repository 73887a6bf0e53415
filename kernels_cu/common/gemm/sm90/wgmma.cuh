// Inline PTX for wgmma. tests/emulator/hopper.h holds the host twins.
#pragma once
#include "common/types.cuh"

#ifndef CK_EMULATOR
namespace ck {

// Keeps the compiler from moving reads or writes of the accumulators across this point.
template <int kCount> CK_DEVICE void warpgroup_fence_operands(float (&d)[kCount]) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) asm volatile("" : "+f"(d[i])::"memory");
}

// The same for a fragment of A.
CK_DEVICE void warpgroup_fence_operands(unsigned (&a)[4]) {
  asm volatile("" : "+r"(a[0]), "+r"(a[1]), "+r"(a[2]), "+r"(a[3])::"memory");
}

// wgmmas run asynchronously from an arrive to the wait for their group. Neither their accumulators
// nor their operands may be touched meanwhile.
CK_DEVICE void warpgroup_arrive() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

template <int kCount> CK_DEVICE void warpgroup_arrive(float (&d)[kCount]) {
  warpgroup_fence_operands(d);
  warpgroup_arrive();
}

CK_DEVICE void warpgroup_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

// Waits for all groups but the kPending latest.
template <int kPending, int kCount> CK_DEVICE void warpgroup_wait(float (&d)[kCount]) {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
  warpgroup_fence_operands(d);
}

template <int kCount> CK_DEVICE void warpgroup_commit_and_wait(float (&d)[kCount]) {
  warpgroup_commit();
  warpgroup_wait<0>(d);
}

// PTX wants each accumulator named.
#define CK_NAMES_16 "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15"
#define CK_NAMES_32 CK_NAMES_16 ",%16,%17,%18,%19," CK_TEN(2) ",%30,%31"
#define CK_NAMES_64 \
  CK_NAMES_32 ",%32,%33,%34,%35,%36,%37,%38,%39," CK_TEN(4) "," CK_TEN(5) ",%60,%61,%62,%63"
#define CK_NAMES_96 \
  CK_NAMES_64 ",%64,%65,%66,%67,%68,%69," CK_TEN(7) "," CK_TEN(8) ",%90,%91,%92,%93,%94,%95"
#define CK_NAMES_128                                        \
  CK_NAMES_96 ",%96,%97,%98,%99," CK_TEN(10) "," CK_TEN(11) \
              ",%120,%121,%122,%123,%124,%125,%126,%127"
#define CK_TEN(n) \
  "%" #n "0,%" #n "1,%" #n "2,%" #n "3,%" #n "4,%" #n "5,%" #n "6,%" #n "7,%" #n "8,%" #n "9"
#define CK_D_4(at) "+f"((at)[0]), "+f"((at)[1]), "+f"((at)[2]), "+f"((at)[3])
#define CK_D_16(at) CK_D_4(at), CK_D_4(at + 4), CK_D_4(at + 8), CK_D_4(at + 12)
#define CK_D_32(at) CK_D_16(at), CK_D_16(at + 16)
#define CK_D_64(at) CK_D_32(at), CK_D_32(at + 32)
#define CK_D_96(at) CK_D_64(at), CK_D_32(at + 64)
#define CK_D_128(at) CK_D_64(at), CK_D_64(at + 64)

// p0 to p6 below are the names of the asm operands that follow the accumulators.
#define CK_WGMMA(n, count, kind, operands, ...)            \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #n kind \
               " {" CK_NAMES_##count "}, " operands : CK_D_##count(d) : __VA_ARGS__)
#define CK_FOR_EACH_N(issue, kind, transposes)                                            \
  if constexpr (kN == 32)                                                                 \
    issue(32, 16, kind, transposes, "%16", "%17", "%18", "%19", "%20", "%21", "%22");     \
  if constexpr (kN == 64)                                                                 \
    issue(64, 32, kind, transposes, "%32", "%33", "%34", "%35", "%36", "%37", "%38");     \
  if constexpr (kN == 128)                                                                \
    issue(128, 64, kind, transposes, "%64", "%65", "%66", "%67", "%68", "%69", "%70");    \
  if constexpr (kN == 192)                                                                \
    issue(192, 96, kind, transposes, "%96", "%97", "%98", "%99", "%100", "%101", "%102"); \
  if constexpr (kN == 256)                                                                \
    issue(256, 128, kind, transposes, "%128", "%129", "%130", "%131", "%132", "%133", "%134")

// TF32 has no operands for the major modes.
#define CK_KEEP(text) text
#define CK_DROP(text)
#define CK_FOR_EACH_TYPE(issue)                         \
  if constexpr (kSame<T, Half>) {                       \
    CK_FOR_EACH_N(issue, "k16.f32.f16.f16", CK_KEEP);   \
  } else if constexpr (kSame<T, BFloat16>) {            \
    CK_FOR_EACH_N(issue, "k16.f32.bf16.bf16", CK_KEEP); \
  } else {                                              \
    CK_FOR_EACH_N(issue, "k8.f32.tf32.tf32", CK_DROP);  \
  }

// d += A x B for M = 64, N = kN and 32 bytes of K, with both operands in shared memory and given by
// descriptors. Only 16-bit types may be MN-major. Without kAccumulates, d = A x B.
template <class T, int kN, bool kKMajorA, bool kKMajorB, bool kAccumulates = true>
CK_DEVICE void wgmma_ss(float* d, uint64 a, uint64 b) {
#define CK_SS(n, count, kind, transposes, p0, p1, p2, p3, p4, p5, p6)                     \
  CK_WGMMA(n, count, kind, p0 "," p1 "," p2 ",1,1" transposes("," p3 "," p4) ";", "l"(a), \
           "l"(b), "n"(int(kAccumulates)), "n"(int(!kKMajorA)), "n"(int(!kKMajorB)))
  CK_FOR_EACH_TYPE(CK_SS);
}

// The same with A in registers, as an mma.sync fragment.
template <class T, int kN, bool kKMajorB, bool kAccumulates = true>
CK_DEVICE void wgmma_rs(float* d, const unsigned (&a)[4], uint64 b) {
#define CK_RS(n, count, kind, transposes, p0, p1, p2, p3, p4, p5, p6)                  \
  CK_WGMMA(n, count, kind,                                                             \
           "{" p0 "," p1 "," p2 "," p3 "}," p4 "," p5 ",1,1" transposes("," p6) ";",   \
           "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "n"(int(kAccumulates)), \
           "n"(int(!kKMajorB)))
  CK_FOR_EACH_TYPE(CK_RS);
}

}  // namespace ck
#endif
