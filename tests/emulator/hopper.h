// Host twins of the PTX in common/gemm/sm90/, and of the mbarriers.
// A TMA load finishes as soon as it starts, and a wgmma only when it is waited for.
#pragma once

namespace emulator {

// hopper.cpp
void mbarrier_init(void* barrier, int arrivals);
void mbarrier_arrive_and_expect_tx(void* barrier, int bytes);
void mbarrier_complete_tx(void* barrier, int bytes);
bool has_completed(const void* barrier, unsigned phase);
void tma_load(void* shared, const void* map, void* barrier, const int* corner, const int* offsets);
void stmatrix(void* row, const unsigned* words, bool transposes);

enum class Kind { kFloat16, kBFloat16, kTf32 };

struct Wgmma {
  Kind kind;
  int n;
  bool a_k_major, b_k_major, accumulates;
  unsigned long long a, b;
  // A in registers, if its descriptor is 0.
  unsigned a_fragment[4];
  float* d;
};

void start_wgmma(const Wgmma& operands);
void warpgroup_commit();
void warpgroup_wait(unsigned pending);
// Those that a failed launch left behind.
void forget_wgmmas();

}  // namespace emulator

namespace ck {

struct Half;

inline void* aligned_shared_memory() { return dynamic_shared_memory(); }
inline void warpgroup_sync(int line = __builtin_LINE()) { emulator::wait_for_warpgroup(line); }
template <int> void warpgroup_reg_dealloc() {}
template <int> void warpgroup_reg_alloc() {}

template <bool kTranspose> void stmatrix(void* row, const unsigned (&words)[4]) {
  emulator::stmatrix(row, words, kTranspose);
}

using emulator::mbarrier_arrive_and_expect_tx;
using emulator::mbarrier_init;

inline void mbarrier_arrive(void* barrier) { mbarrier_arrive_and_expect_tx(barrier, 0); }

inline void mbarrier_wait(void* barrier, unsigned phase) {
  emulator::wait_until([&] { return emulator::has_completed(barrier, phase); }, __LINE__);
}

// A cluster's blocks take turns only at cluster barriers.
inline void mbarrier_wait_in_cluster(void* barrier, unsigned phase) {
  cluster_sync();
  mbarrier_wait(barrier, phase);
}

inline void store_async(void* shared, unsigned word, void* barrier, int rank) {
  *map_shared_rank(static_cast<unsigned*>(shared), rank) = word;
  emulator::mbarrier_complete_tx(map_shared_rank(static_cast<char*>(barrier), rank), sizeof word);
}

template <class Map> void prefetch_tensor_map(const Map&) {}

template <class Map>
void tma_load_tiled(void* shared, const Map& map, void* barrier, const int (&at)[5]) {
  emulator::tma_load(shared, &map, barrier, at, nullptr);
}

template <int kAxes, class Map>
void tma_load_im2col(void* shared, const Map& map, void* barrier, const int (&pixel)[4],
                     const int (&tap)[4]) {
  const int corner[] = {tap[0], pixel[0], pixel[1], pixel[kAxes == 2 ? 3 : 2], pixel[3]};
  emulator::tma_load(shared, &map, barrier, corner, tap + 1);
}

inline void tma_load_bytes(void* shared, const void* global, int bytes, void* barrier) {
  for (int i = 0; i < bytes; i += 16) {
    cp_async<16>(static_cast<char*>(shared) + i, static_cast<const char*>(global) + i);
  }
  emulator::mbarrier_complete_tx(barrier, (bytes + 15) / 16 * 16);
}

inline void fence_proxy_async() {}
inline void warpgroup_fence_operands(void*) {}
inline void warpgroup_arrive(float* = nullptr) {}
using emulator::warpgroup_commit;
template <int kPending> void warpgroup_wait(float*) { emulator::warpgroup_wait(kPending); }
inline void warpgroup_commit_and_wait(float* d) { warpgroup_commit(), warpgroup_wait<0>(d); }

template <class T>
constexpr emulator::Kind kWgmmaKind = sizeof(T) == 4       ? emulator::Kind::kTf32
                                      : __is_same(T, Half) ? emulator::Kind::kFloat16
                                                           : emulator::Kind::kBFloat16;

template <class T, int kN, bool kKMajorA, bool kKMajorB, bool kAccumulates = true>
void wgmma_ss(float* d, unsigned long long a, unsigned long long b) {
  emulator::start_wgmma({kWgmmaKind<T>, kN, kKMajorA, kKMajorB, kAccumulates, a, b, {}, d});
}

template <class T, int kN, bool kKMajorB, bool kAccumulates = true>
void wgmma_rs(float* d, const unsigned (&a)[4], unsigned long long b) {
  emulator::start_wgmma(
      {kWgmmaKind<T>, kN, true, kKMajorB, kAccumulates, 0, b, {a[0], a[1], a[2], a[3]}, d});
}

}  // namespace ck
