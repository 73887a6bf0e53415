// A random function of channels-last images, or its gradient. activation.cu would run Philox
// once for each element.
//
// A thread takes a pack of channels at four neighbouring pixels, which share a block of Philox in
// each channel. Requires dense arrays, aligned packs, and a multiple of four for the pixels of an
// image. The array's random numbers start with `first_block`. `out` may be an input.
#include "common/divisor.cuh"
#include "common/pack.cuh"
#include "common/philox.cuh"
#include "common/virtual_block.cuh"
#include "common/elementwise/dropout.cuh"

namespace ck {

template <class Function, class T, class Index, int kWidth, bool kGradient>
CK_KERNEL random_channels_last(const T* x, const T* dy, T* out, const uint64* seed_pointer,
                               int64 count, Divisor packs, Divisor quads, Compute<T> first,
                               Compute<T> second, uint64 seed, int64 first_block,
                               VirtualBlock vblock) {
  if (global_thread(vblock) >= count) return;
  const auto quad = divide(Index(global_thread(vblock)), packs);
  const auto image = divide(quad.quotient, quads);
  const Index channels = packs.value * kWidth, channel = quad.remainder * kWidth;
  const Index start = 4 * quad.quotient * channels + channel;
  if (seed_pointer) seed = *seed_pointer;

  Pack<T, kWidth> pixels[4], upstream[4];
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    pixels[i] = load_vector<Pack<T, kWidth>>(x + start + i * channels);
    if constexpr (kGradient) upstream[i] = load_vector<Pack<T, kWidth>>(dy + start + i * channels);
  }
#pragma unroll
  for (int c = 0; c < kWidth; ++c) {
    const Index block = (image.quotient * channels + channel + c) * quads.value + image.remainder;
    const PhiloxBlock drawn = philox(seed, first_block + block);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      Function f{{first, second}};
      f.draw(unit_interval(drawn.words[i]));
      T& value = pixels[i].values[c];
      if constexpr (kGradient) {
        value = narrow<T>(gradient(f, widen(value), widen(upstream[i].values[c])));
      } else {
        value = narrow<T>(f.value(widen(value)));
      }
    }
  }
#pragma unroll
  for (int i = 0; i < 4; ++i) store_vector(out + start + i * channels, pixels[i]);
}

}  // namespace ck
