// Copies float32 images to one row for each channel, which is how wgmma must read dy.
//
// A thread writes four pixels, which may belong to two images. Rows end in zeros. kLanes
// neighbouring threads take neighbouring channels, which suits a source whose channels are last.
#include "conv/relayout.cuh"

namespace ck {

// Steps count elements of the source. `packs`, `length` and `pitch` are those of a row.
struct Planes {
  Divisor pixels;
  Divisor packs;
  int64 length;
  int64 pitch;
  int64 channels;
  int64 image_step;
  int64 channel_step;
  int64 pixel_step;
};

template <class Index, int kLanes, bool kSplits>
CK_KERNEL conv_pack_planes(const float* source, float* dest, const Planes& planes, int64 low_offset,
                           VirtualBlock vblock) {
  const Index thread = global_thread(vblock);
  const auto pack = divide<Index>(thread / kLanes, planes.packs);
  const Index channel = pack.quotient * kLanes + thread % kLanes, first = 4 * pack.remainder;
  if (channel >= Index(planes.channels)) return;
  source += channel * Index(planes.channel_step);

  Pack<float, 4> values = {};
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    if (first + i >= Index(planes.length)) break;
    const auto [image, pixel] = divide(first + i, planes.pixels);
    values.values[i] = source[image * Index(planes.image_step) + pixel * Index(planes.pixel_step)];
  }
  store_packed<kSplits>(dest + channel * Index(planes.pitch) + first, values, low_offset);
}

}  // namespace ck
