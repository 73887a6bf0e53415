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

void emulator::multiply_in_warp(float* sums, const float* a, const float* b, int parts) {
  // Two of each, since the first lane reaches the next mma before the last has left this one.
  static float left[2][16][16], right[2][8][16];
  static bool turns[32];
  const int lane = threadIdx.x % 32, group = lane / 4, member = lane % 4;
  const bool turn = turns[lane];
  for (int i = 0; i < parts; ++i) {
    const auto depth = [&](int half) { return (member + 4 * half) * parts + i; };
    for (int word = 0; word < 4; ++word) {
      left[turn][group + word % 2 * 8][depth(word / 2)] = a[word * parts + i];
    }
    for (int word = 0; word < 2; ++word) right[turn][group][depth(word)] = b[word * parts + i];
  }
  exchange_in_warp(0, __LINE__);
  turns[lane] = !turn;
  for (int i = 0; i < 4; ++i) {
    const float *row = left[turn][group + i / 2 * 8], *col = right[turn][2 * member + i % 2];
    double sum = sums[i];
    for (int k = 0; k < 8 * parts; ++k) sum += double(row[k]) * col[k];
    sums[i] = __builtin_isinf(float(sum)) ? sum : toward_zero(sum);
  }
}

void emulator::multiply_in_warp(double* sums, const double* a, double b) {
  static double left[2][16][4], right[2][8][4];
  static bool turns[32];
  const int lane = threadIdx.x % 32, group = lane / 4, member = lane % 4;
  const bool turn = turns[lane];
  for (int half = 0; half < 2; ++half) left[turn][group + 8 * half][member] = a[half];
  right[turn][group][member] = b;
  exchange_in_warp(0, __LINE__);
  turns[lane] = !turn;
  for (int i = 0; i < 4; ++i) {
    const double *row = left[turn][group + i / 2 * 8], *col = right[turn][2 * member + i % 2];
    for (int k = 0; k < 4; ++k) sums[i] = __builtin_fma(row[k], col[k], sums[i]);
  }
}
