// mbarriers, TMA with the driver's tensor maps, stmatrix and wgmma.
#include <algorithm>
#include <cstdint>
#include <cstring>
#include <deque>
#include <vector>

#include "cuda.h"

namespace {

struct MBarrierState {
  int16_t pending;
  uint16_t arrivals : 15, phase : 1;
  int32_t bytes;

  void settle() {
    if (pending == 0 && bytes == 0) pending = arrivals, phase ^= 1;
  }
};

// What the emulator keeps in the 128 bytes of a tensor map.
struct Map {
  const char* start;
  int64_t strides[5];
  uint32_t sizes[5];
  int32_t lows[5], highs[5];
  uint8_t steps[5], rank, kind, axis;
  uint16_t height;
  bool has_windows;
};
static_assert(sizeof(Map) <= 128);

constexpr int kFloat32 = 7, kTf32 = 11, kInvalidValue = 1;

int itemsize(int kind) { return kind == kFloat32 || kind == kTf32 ? 4 : 2; }

// An address of shared memory under the 128-byte swizzle.
unsigned swizzled(unsigned at) { return at ^ (at >> 3 & 0x70); }

bool describe(Map& map, int kind, int rank, const char* start, const uint64_t* sizes,
              const uint64_t* strides, const uint32_t* steps) {
  map = {start, {itemsize(kind)}};
  map.kind = kind, map.rank = rank;
  bool is_valid = reinterpret_cast<uintptr_t>(start) % 16 == 0;
  for (int i = 0; i < rank; ++i) {
    map.sizes[i] = sizes[i], map.steps[i] = steps[i];
    if (i > 0) map.strides[i] = strides[i - 1];
    is_valid &= sizes[i] - 1 < 1ull << 32 && steps[i] - 1 < 8;
    is_valid &= i == 0 || (strides[i - 1] % 16 == 0 && strides[i - 1] < 1ull << 40);
  }
  return is_valid;
}

void copy_element(char* to, const Map& map, const int64_t* at) {
  const char* from = map.start;
  bool is_inside = true;
  for (int i = 0; i < map.rank; ++i) {
    is_inside &= at[i] >= 0 && at[i] < map.sizes[i];
    from += at[i] * map.strides[i];
  }
  uint32_t bits = 0;
  if (is_inside) std::memcpy(&bits, from, itemsize(map.kind));
  if (map.kind == kTf32 && (bits & 0x7fffffff) < 0x7f800000) bits = (bits + 0x1000) & ~0x1fff;
  std::memcpy(to, &bits, itemsize(map.kind));
}

void next_window(int64_t* corner, const Map& map) {
  for (int i = 1; i < map.rank - 1; ++i) {
    if ((corner[i] += map.steps[i]) < int64_t(map.sizes[i]) + map.highs[i]) return;
    corner[i] = map.lows[i];
  }
  ++corner[map.rank - 1];
}

float number(emulator::Kind kind, unsigned bits) {
  if (kind == emulator::Kind::kFloat16) return ck::half_bits_to_float(bits);
  return __uint_as_float(kind == emulator::Kind::kTf32 ? bits & 0xffffe000 : bits << 16);
}

// Reads the K values of row `mn` of an operand in shared memory.
void read_k(double* values, emulator::Kind kind, uint64_t descriptor, bool k_major, int mn) {
  const auto field = [&](int shift) { return unsigned(descriptor >> shift & 0x3fff) * 16; };
  const int size = kind == emulator::Kind::kTf32 ? 4 : 2;
  const unsigned square = field(0) + (k_major ? 0 : mn / 64 * field(16));
  const char* shared = ck::shared_pointer<char>(0);
  for (int k = 0; k < 32 / size; ++k) {
    const unsigned row = k_major ? mn : k, col = k_major ? k : mn % 64;
    const char* at = shared + swizzled(square + row / 8 * field(32) + row % 8 * 128 + col * size);
    const unsigned bits = size == 4 ? emulator::read<uint32_t>(at) : emulator::read<uint16_t>(at);
    values[k] = number(kind, bits);
  }
}

}  // namespace

extern "C" int cuTensorMapEncodeTiled(Map* map, int kind, int rank, const char* start,
                                      const uint64_t* sizes, const uint64_t* strides,
                                      const uint32_t* box, const uint32_t* steps) {
  const bool is_valid = describe(*map, kind, rank, start, sizes, strides, steps);
  map->axis = std::max_element(box + 1, box + rank) - box;
  map->height = box[map->axis];
  return is_valid && map->height <= 256 && box[0] * itemsize(kind) == 128 ? 0 : kInvalidValue;
}

extern "C" int cuTensorMapEncodeIm2col(Map* map, int kind, int rank, const char* start,
                                       const uint64_t* sizes, const uint64_t* strides,
                                       const int* lows, const int* highs, int width, int height,
                                       const uint32_t* steps) {
  bool is_valid = describe(*map, kind, rank, start, sizes, strides, steps);
  map->height = height, map->has_windows = true;
  for (int i = 0; i < rank - 2; ++i) {
    map->lows[i + 1] = lows[i], map->highs[i + 1] = highs[i];
    for (int end : {lows[i], highs[i]}) is_valid &= max(end, ~end) < (rank == 4 ? 128 : 16);
  }
  return is_valid && width * itemsize(kind) == 128 ? 0 : kInvalidValue;
}

void emulator::mbarrier_init(void* barrier, int arrivals) {
  *static_cast<MBarrierState*>(barrier) = {int16_t(arrivals), uint16_t(arrivals), 0, 0};
}

void emulator::mbarrier_arrive_and_expect_tx(void* barrier, int bytes) {
  MBarrierState& state = *static_cast<MBarrierState*>(barrier);
  state.bytes += bytes;
  --state.pending;
  state.settle();
}

void emulator::mbarrier_complete_tx(void* barrier, int bytes) {
  MBarrierState& state = *static_cast<MBarrierState*>(barrier);
  state.bytes -= bytes;
  state.settle();
}

bool emulator::has_completed(const void* barrier, unsigned phase) {
  return static_cast<const MBarrierState*>(barrier)->phase != phase;
}

void emulator::tma_load(void* shared, const void* description, void* barrier, const int* corner,
                        const int* offsets) {
  const Map& map = *static_cast<const Map*>(description);
  unsigned address = ck::shared_address(shared);
  if (address % 1024 || map.has_windows != bool(offsets)) __builtin_trap();
  int64_t first[5], at[5];
  std::copy_n(corner, 5, first);
  for (int row = 0; row < map.height; ++row) {
    std::copy_n(first, 5, at);
    for (int i = 1; offsets && i < map.rank - 1; ++i) {
      at[i] += offsets[i - 1] & (map.rank == 4 ? 255 : 31);
    }
    for (int byte = 0; byte < 128; byte += itemsize(map.kind), ++at[0]) {
      copy_element(ck::shared_pointer<char>(swizzled(address + 128 * row + byte)), map, at);
    }
    offsets ? next_window(first, map) : void(++first[map.axis]);
  }
  mbarrier_complete_tx(barrier, 128 * map.height);
}

void emulator::stmatrix(void* row, const unsigned* words, bool transposes) {
  const auto* rows = exchange_in_warp(reinterpret_cast<uintptr_t>(row), __LINE__);
  for (int n = 0; n < 8; ++n) {
    const int i = threadIdx.x % 32 / 4, j = threadIdx.x % 4 * 2 + n % 2;
    const uintptr_t address = rows[n / 2 * 8 + (transposes ? j : i)];
    if (address % 16) __builtin_trap();
    reinterpret_cast<uint16_t*>(address)[transposes ? i : j] = words[n / 2] >> n % 2 * 16;
  }
}

namespace emulator {

// Each thread's wgmmas that are not yet committed, and its groups that are not yet waited for.
static std::vector<Wgmma> started[1024];
static std::deque<std::vector<Wgmma>> committed[1024];

// One lane does its whole warp's 16 rows, so that each operand is read once.
static void run_wgmma(const Wgmma& own) {
  const auto* posted = exchange_in_warp(reinterpret_cast<uintptr_t>(&own), __LINE__);
  const auto of = [&](int lane) { return reinterpret_cast<const Wgmma*>(posted[lane]); };
  const int k_size = own.kind == Kind::kTf32 ? 8 : 16, top = threadIdx.x / 32 % 4 * 16;
  if (threadIdx.x % 32 == 0) {
    // A is kept transposed, so that the loop over its rows vectorizes.
    double a[16][16], line[16];
    for (int row = 0; row < 16; ++row) {
      if (own.a) read_k(line, own.kind, own.a, own.a_k_major, top + row);
      for (int k = 0; k < k_size; ++k) {
        const int per_word = k_size / 8, word = k / per_word;
        const unsigned bits = of(row % 8 * 4 + word % 4)->a_fragment[row / 8 + word / 4 * 2];
        a[k][row] = own.a ? line[k] : number(own.kind, bits >> k % per_word * 16);
      }
    }
    for (int col = 0; col < own.n; ++col) {
      read_k(line, own.kind, own.b, own.b_k_major, col);
      float* d[16];
      double sums[16];
      for (int row = 0; row < 16; ++row) {
        d[row] = of(row % 8 * 4 + col % 8 / 2)->d + col / 8 * 4 + row / 8 * 2 + col % 2;
        sums[row] = own.accumulates ? *d[row] : 0;
      }
      for (int k = 0; k < k_size; ++k) {
        for (int row = 0; row < 16; ++row) sums[row] += a[k][row] * line[k];
      }
      for (int row = 0; row < 16; ++row) {
        *d[row] = __builtin_isinf(float(sums[row])) ? sums[row] : toward_zero(sums[row]);
      }
    }
  }
  exchange_in_warp(0, __LINE__);
}

void start_wgmma(const Wgmma& operands) { started[threadIdx.x].push_back(operands); }

void warpgroup_commit() { committed[threadIdx.x].emplace_back().swap(started[threadIdx.x]); }

// As late as possible, so that a result that is read too early, or a stage that is released too
// early, spoils the sums.
void warpgroup_wait(unsigned pending) {
  for (auto& groups = committed[threadIdx.x]; groups.size() > pending; groups.pop_front()) {
    for (const Wgmma& operands : groups.front()) run_wgmma(operands);
  }
}

void forget_wgmmas() {
  for (auto& wgmmas : started) wgmmas.clear();
  for (auto& groups : committed) groups.clear();
}

}  // namespace emulator
