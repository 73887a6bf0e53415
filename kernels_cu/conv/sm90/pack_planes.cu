// Packs float32 dy as one row for each channel, since wgmma takes only a K-major B in TF32.
//
// A thread writes four pixels, which may belong to two images. Rows are zero-padded to whole packs.
// kLanes neighbouring threads take neighbouring channels, which suits a channels-last input.
#include "common/divisor.cuh"
#include "common/gemm/store_packed.cuh"
#include "common/virtual_block.cuh"

namespace ck {

// `packs`, `length` and `pitch` are those of a packed row. The strides are the input's.
struct PackPlanesParams {
  Divisor pixels;
  Divisor packs;
  int64 length;
  int64 pitch;
  int64 channels;
  int64 image_stride;
  int64 channel_stride;
  int64 pixel_stride;
};

template <class Index, int kLanes, bool k3xTF32>
CK_KERNEL conv_pack_planes(const float* input, float* packed, const PackPlanesParams& params,
                           int64 small_offset, VirtualBlock vblock) {
  const Index thread = global_thread(vblock);
  const auto pack = divide<Index>(thread / kLanes, params.packs);
  const Index channel = pack.quotient * kLanes + thread % kLanes, first = 4 * pack.remainder;
  if (channel >= Index(params.channels)) return;
  input += channel * Index(params.channel_stride);

  Pack<float, 4> values = {};
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    if (first + i >= Index(params.length)) break;
    const auto [image, pixel] = divide(first + i, params.pixels);
    values.values[i] =
        input[image * Index(params.image_stride) + pixel * Index(params.pixel_stride)];
  }
  store_packed<k3xTF32>(packed + channel * Index(params.pitch) + first, values, small_offset);
}

}  // namespace ck
