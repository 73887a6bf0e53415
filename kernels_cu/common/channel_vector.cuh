// Some channels of one pixel, which share its index arithmetic.
#pragma once
#include "common/pack.cuh"

namespace ck {

// With kChannelsLast they are an aligned pack. Otherwise they are `stride` apart, and those after
// number `last` are past the end: they load as that one, and are not stored.
template <class T, class Index, int kCount, bool kChannelsLast> struct ChannelVector {
  Index stride;
  Index last;

  CK_DEVICE Pack<T, kCount> load(const T* first) const {
    Pack<T, kCount> pack;
    if constexpr (kChannelsLast) pack = load_vector<Pack<T, kCount>>(first);
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if (!kChannelsLast) pack.values[i] = first[min(Index(i), last) * stride];
    }
    return pack;
  }

  CK_DEVICE void store(T* first, const Pack<T, kCount>& pack) const {
    if constexpr (kChannelsLast) store_vector(first, pack);
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if (!kChannelsLast && i <= last) first[i * stride] = pack.values[i];
    }
  }
};

template <class T, class Real, int kCount>
CK_DEVICE Pack<T, kCount> narrowed(const Real (&values)[kCount]) {
  Pack<T, kCount> pack;
#pragma unroll
  for (int i = 0; i < kCount; ++i) pack.values[i] = narrow<T>(values[i]);
  return pack;
}

}  // namespace ck
