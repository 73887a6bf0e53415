// From the sums of each channel to the means over its group, which group norm's dx needs.
// A warp takes one group of one image, and stores the means for each of its channels.
#include "common/virtual_block.cuh"
#include "norm/affine.cuh"
#include "norm/gradient_sums.cuh"

namespace ck {

template <class Param>
CK_KERNEL group_means(const Compute<Param>* channel_sums, const Param* weight,
                      Compute<Param>* means, const ChannelShape& shape, SumsShape sums_shape,
                      Compute<Param> count, VirtualBlock vblock) {
  using Real = Compute<Param>;
  const int64 size = shape.group_channels.value, first_slice = global_thread(vblock) / 32 * size;
  const auto [image, first] = divide(first_slice, shape.channels);
  if (image >= sums_shape.images) return;
  const ChannelSums<Real> sums{const_cast<Real*>(channel_sums), sums_shape};
  KahanSum<Real> plain, times_x_hat;
  for (int64 channel = first + threadIdx.x % 32; channel < first + size; channel += 32) {
    const Real factor = weight ? widen(weight[channel]) : 1;
    times_x_hat.add(sums.at(0, image, channel), factor);
    plain.add(sums.at(1, image, channel), factor);
  }
  const GradientSums<Real> mean{reduce_lanes<32>(plain.total, Plus{}) / count,
                                reduce_lanes<32>(times_x_hat.total, Plus{}) / count};
  for (int64 i = threadIdx.x % 32; i < size; i += 32) {
    reinterpret_cast<GradientSums<Real>*>(means)[first_slice + i] = mean;
  }
}

}  // namespace ck
