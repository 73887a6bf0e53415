// Vectorized access. A pack is up to 16 bytes of elements that move in one load or store.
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

template <> struct Words<1> {
  uint8 word;
};

// Requires an address that is aligned to the pack's size.
template <class Stored> CK_DEVICE Stored load_vector(const void* address) {
  const auto words = *static_cast<const Words<sizeof(Stored)>*>(address);
  Stored pack;
  memcpy(&pack, &words, sizeof pack);
  return pack;
}

// Streaming (evict-first) is for data that will not be used again while it could stay in L2.
template <bool kStreams = false, class Stored>
CK_DEVICE void store_vector(void* address, const Stored& pack) {
  Words<sizeof(Stored)> words;
  memcpy(&words, &pack, sizeof pack);
  if constexpr (kStreams) {
    store_streaming(static_cast<Words<sizeof(Stored)>*>(address), words);
  } else {
    *static_cast<Words<sizeof(Stored)>*>(address) = words;
  }
}

// A pack that stays in 32-bit words. After a predicated load of a Pack, the compiler unpacks its
// 16-bit elements at once, and so stalls on the load.
template <class T, int kCount> struct RawPack {
  static constexpr int kBytes = sizeof(T) * kCount, kWords = (kBytes + 3) / 4;
  unsigned words[kWords];

  static CK_DEVICE RawPack of(const Pack<T, kCount>& pack) {
    RawPack held{};
    memcpy(held.words, &pack, kBytes);
    return held;
  }

  static CK_DEVICE RawPack filled(T value) {
    Pack<T, kCount> pack;
#pragma unroll
    for (int i = 0; i < kCount; ++i) pack.values[i] = value;
    return of(pack);
  }

  CK_DEVICE void load(const void* address) { take(*static_cast<const Words<kBytes>*>(address)); }

  CK_DEVICE void stream(const void* address) {
    take(load_streaming(static_cast<const Words<kBytes>*>(address)));
  }

  CK_DEVICE void fetch(const void* read_only) {
    take(load_read_only(static_cast<const Words<kBytes>*>(read_only)));
  }

  CK_DEVICE void take(Words<kBytes> loaded) {
    if constexpr (kBytes < 4) {
      words[0] = loaded.word;
    } else {
      memcpy(words, &loaded, kBytes);
    }
  }

  CK_DEVICE void store(void* address) const {
    Words<kBytes> stored;
    if constexpr (kBytes < 4) {
      stored.word = words[0];
    } else {
      memcpy(&stored, words, kBytes);
    }
    *static_cast<Words<kBytes>*>(address) = stored;
  }

  CK_DEVICE T operator[](int i) const {
    if constexpr (sizeof(T) == 1) {
      return words[i / 4] >> i % 4 * 8;
    } else if constexpr (sizeof(T) == 2) {
      return {half_of(words[i / 2], i % 2)};
    } else {
      T value;
      memcpy(&value, words + i * sizeof(T) / 4, sizeof value);
      return value;
    }
  }
};

}  // namespace ck
