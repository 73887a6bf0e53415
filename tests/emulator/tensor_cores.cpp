// ldmatrix and mma.sync, with the layouts that the PTX manual gives.
#include "cuda.h"

void emulator::ldmatrix(unsigned* words, const void* row, bool transposes) {
  struct alignas(16) Row {
    unsigned short halves[8];
  };
  const auto* rows = exchange_in_warp(reinterpret_cast<unsigned long long>(row), __LINE__);
  const int group = threadIdx.x % 32 / 4, pair = threadIdx.x % 4 * 2;
  for (int matrix = 0; matrix < 4; ++matrix) {
    const auto at = [&](int i, int j) -> unsigned {
      const auto* line = reinterpret_cast<const Row*>(rows[8 * matrix + (transposes ? j : i)]);
      return line->halves[transposes ? i : j];
    };
    words[matrix] = at(group, pair) | at(group, pair + 1) << 16;
  }
}

void emulator::multiply_in_warp(float* sums, const float* a, const float* b, int per_word) {
  // Two of each, since the first lane reaches the next mma before the last has left this one.
  static double a_tiles[2][16][16], b_tiles[2][8][16];
  static bool turns[32];
  const int lane = threadIdx.x % 32, group = lane / 4, member = lane % 4;
  const bool turn = turns[lane];
  for (int i = 0; i < per_word; ++i) {
    const auto k_of = [&](int half) { return (member + 4 * half) * per_word + i; };
    for (int word = 0; word < 4; ++word) {
      a_tiles[turn][group + word % 2 * 8][k_of(word / 2)] = a[word * per_word + i];
    }
    for (int word = 0; word < 2; ++word) {
      b_tiles[turn][group][k_of(word)] = b[word * per_word + i];
    }
  }
  exchange_in_warp(0, __LINE__);
  turns[lane] = !turn;
  double d[] = {sums[0], sums[1], sums[2], sums[3]};
  for (int k = 0; k < 8 * per_word; ++k) {
    for (int i = 0; i < 4; ++i) {
      d[i] += a_tiles[turn][group + i / 2 * 8][k] * b_tiles[turn][2 * member + i % 2][k];
    }
  }
  for (int i = 0; i < 4; ++i) sums[i] = __builtin_isinf(float(d[i])) ? d[i] : toward_zero(d[i]);
}

void emulator::multiply_in_warp(double* sums, const double* a, double b) {
  static double a_tiles[2][16][4], b_tiles[2][8][4];
  static bool turns[32];
  const int lane = threadIdx.x % 32, group = lane / 4, member = lane % 4;
  const bool turn = turns[lane];
  for (int half = 0; half < 2; ++half) a_tiles[turn][group + 8 * half][member] = a[half];
  b_tiles[turn][group][member] = b;
  exchange_in_warp(0, __LINE__);
  turns[lane] = !turn;
  for (int i = 0; i < 4; ++i) {
    const double *row = a_tiles[turn][group + i / 2 * 8], *col = b_tiles[turn][2 * member + i % 2];
    for (int k = 0; k < 4; ++k) sums[i] = __builtin_fma(row[k], col[k], sums[i]);
  }
}
