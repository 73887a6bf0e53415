// The delta of softmax's gradient, as in FlashAttention's backward pass, for contiguous dy and y:
//   deltas[target] = scale * sum over c of dy[c, target] * y[c, target]
// A block owns 32 targets, and its warps divide the channels among them.
#include "common/reduce/warp.cuh"
#include "psa/block_reduce.cuh"

namespace ck {

template <class T>
CK_KERNEL psa_deltas(const T* dy, const T* y, Compute<T>* deltas, int64 images, int channels,
                     int pixels, Compute<T> scale) {
  using Real = Compute<T>;
  const int across = tile_count(pixels);

  for (int64 task = blockIdx.x; task < images * across; task += gridDim.x) {
    const int64 image = task / across;
    const int pixel = int(task % across) * kWarpTile + lane_index();
    Real delta = 0;
#pragma unroll 8
    for (int channel = warp_index(); channel < channels; channel += warp_count()) {
      const int64 at = (image * channels + channel) * pixels + min(pixel, pixels - 1);
      delta += widen(dy[at]) * widen(y[at]);
    }
    delta = reduce_across_warps(delta, Real(0), Plus{});
    if (warp_index() == 0 && pixel < pixels) deltas[image * pixels + pixel] = scale * delta;
  }
}

}  // namespace ck
