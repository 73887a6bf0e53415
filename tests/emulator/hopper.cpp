// Barriers in shared memory, the copy engine with the driver's part in it, stmatrix and wgmma.
#include <algorithm>
#include <cstdint>
#include <cstring>

#include "cuda.h"

namespace {

struct Rounds {
  int16_t pending;
  uint8_t arrivals, parity;
  int32_t bytes;

  void settle() {
    if (pending == 0 && bytes == 0) pending = arrivals, parity ^= 1;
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

// Where the byte that belongs at this address of shared memory lies.
char* shuffled(unsigned at) { return ck::shared_pointer<char>(at ^ (at >> 3 & 0x70)); }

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

float element(emulator::Kind kind, uint64_t descriptor, bool depth_last, int line, int term) {
  const auto field = [&](int shift) { return unsigned(descriptor >> shift & 0x3fff) * 16; };
  const int size = kind == emulator::Kind::kTf32 ? 4 : 2;
  const int row = depth_last ? line : term, col = depth_last ? term : line % 64;
  const unsigned square = field(0) + (depth_last ? 0 : line / 64 * field(16));
  unsigned bits = 0;
  std::memcpy(&bits, shuffled(square + row / 8 * field(32) + row % 8 * 128 + col * size), size);
  return number(kind, bits);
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

void emulator::set_up_barrier(void* barrier, int arrivals) {
  *static_cast<Rounds*>(barrier) = {int16_t(arrivals), uint8_t(arrivals), 0, 0};
}

void emulator::arrive(void* barrier, int promised_bytes) {
  Rounds& rounds = *static_cast<Rounds*>(barrier);
  rounds.bytes += promised_bytes;
  --rounds.pending;
  rounds.settle();
}

bool emulator::has_ended(const void* barrier, unsigned parity) {
  return static_cast<const Rounds*>(barrier)->parity != parity;
}

void emulator::copy_box(void* shared, const void* description, void* barrier, const int* corner,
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
      copy_element(shuffled(address + 128 * row + byte), map, at);
    }
    offsets ? next_window(first, map) : void(++first[map.axis]);
  }
  Rounds& rounds = *static_cast<Rounds*>(barrier);
  rounds.bytes -= 128 * map.height;
  rounds.settle();
}

void emulator::stmatrix(void* row, const unsigned* words, bool transposes) {
  const auto* rows = exchange_in_warp(reinterpret_cast<uintptr_t>(row), __LINE__);
  for (int n = 0; n < 8; ++n) {
    const int i = threadIdx.x % 32 / 4, j = threadIdx.x % 4 * 2 + n % 2;
    const uintptr_t line = rows[n / 2 * 8 + (transposes ? j : i)];
    if (line % 16) __builtin_trap();
    reinterpret_cast<uint16_t*>(line)[transposes ? i : j] = words[n / 2] >> n % 2 * 16;
  }
}

// One lane does its whole warp's 16 rows, so that each operand is read once.
void emulator::multiply_in_warpgroup(const Product& own) {
  const auto* posted = exchange_in_warp(reinterpret_cast<uintptr_t>(&own), __LINE__);
  const auto of = [&](int lane) { return reinterpret_cast<const Product*>(posted[lane]); };
  const int depth = own.kind == Kind::kTf32 ? 8 : 16, top = threadIdx.x / 32 % 4 * 16;
  if (threadIdx.x % 32 == 0) {
    double left[16][16], right[16];
    for (int n = 0; n < 16 * depth; ++n) {
      const int row = n / depth, k = n % depth;
      left[row][k] = own.held ? number(own.kind, of(row % 8 * 4 + k % 4)->held[row / 8 + k / 4 * 2])
                              : element(own.kind, own.left, own.left_depth_last, top + row, k);
    }
    for (int col = 0; col < own.cols; ++col) {
      for (int k = 0; k < depth; ++k) {
        right[k] = element(own.kind, own.right, own.right_depth_last, col, k);
      }
      for (int row = 0; row < 16; ++row) {
        float& total = of(row % 8 * 4 + col % 8 / 2)->sums[col / 8 * 4 + row / 8 * 2 + col % 2];
        double sum = own.adds ? total : 0;
        for (int k = 0; k < depth; ++k) sum += left[row][k] * right[k];
        total = __builtin_isinf(float(sum)) ? sum : toward_zero(sum);
      }
    }
  }
  exchange_in_warp(0, __LINE__);
}
