// A host twin of the PTX in common/gemm/sm90/. Copies and products finish as soon as they start.
#pragma once

namespace emulator {

// hopper.cpp
void set_up_barrier(void* barrier, int arrivals);
void arrive(void* barrier, int promised_bytes);
bool has_ended(const void* barrier, unsigned parity);
void copy_box(void* shared, const void* map, void* barrier, const int* corner, const int* offsets);
void stmatrix(void* row, const unsigned* words, bool transposes);

enum class Kind { kFloat16, kBFloat16, kTf32 };

struct Product {
  Kind kind;
  int cols;
  bool left_depth_last, right_depth_last, adds;
  unsigned long long left, right;
  // In place of the left descriptor.
  const unsigned* held;
  float* sums;
};

void multiply_in_warpgroup(const Product& product);

}  // namespace emulator

namespace ck {

struct Half;

inline void* aligned_shared_memory() { return dynamic_shared_memory(); }
inline int uniform_warp_index() { return threadIdx.x / 32; }
inline void sync_warpgroup(int line = __builtin_LINE()) { emulator::wait_for_warpgroup(line); }
template <int> void give_registers() {}
template <int> void take_registers() {}

template <bool kTranspose> void stmatrix(void* row, const unsigned (&words)[4]) {
  emulator::stmatrix(row, words, kTranspose);
}

template <class Barrier> void set_up(Barrier& barrier, int arrivals) {
  emulator::set_up_barrier(&barrier, arrivals);
}

template <class Barrier> void arrive(Barrier& barrier) { emulator::arrive(&barrier, 0); }

template <class Barrier> void arrive_and_promise(Barrier& barrier, int bytes) {
  emulator::arrive(&barrier, bytes);
}

template <class Barrier> void wait_for_round(Barrier& barrier, unsigned parity) {
  emulator::wait_until([&] { return emulator::has_ended(&barrier, parity); }, __LINE__);
}

template <class Map> void prefetch(const Map&) {}

template <class Map, class Barrier>
void copy_box(void* shared, const Map& map, Barrier& done, const int (&at)[5]) {
  emulator::copy_box(shared, &map, &done, at, nullptr);
}

template <int kAxes, class Map, class Barrier>
void copy_windows(void* shared, const Map& map, Barrier& done, const int (&window)[4],
                  const int (&tap)[4]) {
  const int corner[] = {tap[0], window[0], window[1], window[kAxes == 2 ? 3 : 2], window[3]};
  emulator::copy_box(shared, &map, &done, corner, tap + 1);
}

inline void begin_products(float*) {}
inline void finish_products(float*) {}

template <class T, int kCols, bool kLeftDepthLast, bool kRightDepthLast>
void wgmma(float* sums, unsigned long long left, unsigned long long right) {
  using emulator::Kind;
  const Kind kind = sizeof(T) == 4       ? Kind::kTf32
                    : __is_same(T, Half) ? Kind::kFloat16
                                         : Kind::kBFloat16;
  emulator::multiply_in_warpgroup(
      {kind, kCols, kLeftDepthLast, kRightDepthLast, true, left, right, nullptr, sums});
}

template <int kCols, bool kAdds = true>
void wgmma_held(float* sums, const unsigned (&left)[4], unsigned long long right) {
  emulator::multiply_in_warpgroup(
      {emulator::Kind::kTf32, kCols, true, true, kAdds, 0, right, left, sums});
}

}  // namespace ck
