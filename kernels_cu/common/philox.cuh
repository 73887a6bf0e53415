// The Philox4x32-10 generator (Salmon et al., SC 2011).
// Element i of an array takes word i % 4 of the block whose counter is i / 4.
#pragma once
#include "common/types.cuh"

namespace ck {

struct PhiloxBlock {
  unsigned words[4];
};

CK_DEVICE PhiloxBlock philox(uint64 key, uint64 counter) {
  constexpr unsigned kFirst = 0xd2511f53, kSecond = 0xcd9e8d57;
  unsigned a = counter, b = counter >> 32, c = 0, d = 0, key_low = key, key_high = key >> 32;
#pragma unroll
  for (int round = 0; round < 10; ++round, key_low += 0x9e3779b9, key_high += 0xbb67ae85) {
    const unsigned old_a = a;
    a = __umulhi(c, kSecond) ^ b ^ key_low;
    b = c * kSecond;
    c = __umulhi(old_a, kFirst) ^ d ^ key_high;
    d = old_a * kFirst;
  }
  return {{a, b, c, d}};
}

CK_DEVICE unsigned philox_word(uint64 key, uint64 index) {
  const auto [words] = philox(key, index / 4);
  return index & 2 ? (index & 1 ? words[3] : words[2]) : (index & 1 ? words[1] : words[0]);
}

// Uniform in [0, 1).
CK_DEVICE float unit_interval(unsigned word) { return float(word >> 8) * 0x1p-24f; }

}  // namespace ck
