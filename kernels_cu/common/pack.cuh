// Up to 16 bytes of elements that move in one access.
#pragma once
#include "common/types.cuh"

namespace ck {

template <class T, int kCount> struct Pack {
  T values[kCount];
};

// Moving whole words keeps the compiler from splitting an access by the elements' type.
template <int kBytes> struct alignas(kBytes) Words {
  unsigned words[kBytes / 4];
};

template <> struct Words<2> {
  unsigned short word;
};

// Requires an address that is aligned to the pack's size.
template <class Stored> CK_DEVICE Stored load_whole(const void* address) {
  const auto words = *static_cast<const Words<sizeof(Stored)>*>(address);
  Stored pack;
  memcpy(&pack, &words, sizeof pack);
  return pack;
}

template <class Stored> CK_DEVICE void store_whole(void* address, const Stored& pack) {
  Words<sizeof(Stored)> words;
  memcpy(&words, &pack, sizeof pack);
  *static_cast<Words<sizeof(Stored)>*>(address) = words;
}

}  // namespace ck
