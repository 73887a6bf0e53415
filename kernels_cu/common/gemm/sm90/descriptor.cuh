// The matrix descriptors by which wgmma finds an operand in shared memory.
#pragma once
#include "common/types.cuh"

namespace ck {

// Of one k-block of a tile with TMA's 128-byte swizzle. In units of 16 bytes, it holds the start
// address, the leading byte offset (in an MN-major tile, from one 128 bytes of MN to the next) and
// the stride byte offset (between groups of 8 rows). Bit 62 selects the swizzle.
template <bool kKMajor, int kLeadingBytes = 8192>
CK_DEVICE uint64 matrix_descriptor(const void* tile, int k_block) {
  constexpr uint64 kLayout = kLeadingBytes / 16 << 16 | uint64(1024 / 16) << 32 | uint64(1) << 62;
  return kLayout | ((shared_address(tile) & 0x3ffff) / 16 + k_block * (kKMajor ? 2 : 128));
}

// The same operand, further on in shared memory. Only the low word changes.
CK_DEVICE uint64 advance_descriptor(uint64 descriptor, int bytes) {
  return descriptor >> 32 << 32 | (unsigned(descriptor) + bytes / 16);
}

}  // namespace ck
