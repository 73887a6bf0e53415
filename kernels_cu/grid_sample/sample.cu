// grid_sample, and the gradient of its grid. Both gather each point's corners.
#include "common/reduce/warp.cuh"
#include "grid_sample/points.cuh"

namespace ck {

// Zeros for the corners that are outside the image.
template <class T, int kVector, class Point, class Channels>
CK_DEVICE void load_corners(const T* x, const SampleParams& params, const Point& point,
                            const Channels& channels,
                            Pack<T, kVector> (&corners)[Point::kCorners]) {
#pragma unroll
  for (int corner = 0; corner < Point::kCorners; ++corner) {
    corners[corner] = {};
    const int cell = point.cell(params, corner);
    if (cell >= 0) corners[corner] = channels.load(x, cell);
  }
}

// One thread for each point and vector of channels.
template <class T, class Grid, class Index, int kRank, bool kLinear, int kVector,
          bool kChannelsLast>
CK_KERNEL grid_sample(const T* x, const Grid* grid, T* y, const SampleParams& params,
                      VirtualBlock vblock) {
  using Real = Compute<T>;
  using Point = SamplePoint<Real, kRank, kLinear>;
  using Channels = ImageChannels<T, Index, kVector, kChannelsLast>;
  if (global_thread(vblock) >= params.count) return;
  const WorkItem<kChannelsLast, Index> item(params, params.points, global_thread(vblock));
  const Point point(grid + (item.image * Index(params.points.value) + item.pixel) * kRank, params);
  Pack<T, kVector> corners[Point::kCorners];
  load_corners(x, params, point, Channels(params, params.cells.value, item.image, item.vector),
               corners);
  Real sums[kVector];
#pragma unroll
  for (int i = 0; i < kVector; ++i) {
    sums[i] = point.is_nan ? quiet_nan<Real>() : 0;
#pragma unroll
    for (int corner = 0; corner < Point::kCorners; ++corner) {
      sums[i] = fma(point.weight(corner), widen(corners[corner].values[i]), sums[i]);
    }
  }
  Channels(params, params.points.value, item.image, item.vector).store(y, item.pixel, sums);
}

// For linear sampling. kLanes lanes share a point's channels.
template <class T, class Grid, class Index, int kRank, int kVector, bool kChannelsLast, int kLanes>
CK_KERNEL grid_sample_dgrid(const T* dy, const T* x, const Grid* grid, Grid* dgrid,
                            const SampleParams& params, VirtualBlock vblock) {
  using Real = Compute<T>;
  using Point = SamplePoint<Real, kRank, true>;
  using Channels = ImageChannels<T, Index, kVector, kChannelsLast>;
  // Spare lanes repeat the last point, since the shuffles need them.
  const Index index = min(global_thread(vblock) / kLanes, params.count - 1);
  const auto [image, pixel] = divide(index, params.points);
  const Point point(grid + index * kRank, params);

  Real sums[kRank] = {};
  const Index vectors = params.vectors.value;
#pragma unroll 1
  for (Index vector = threadIdx.x % kLanes; vector < vectors; vector += kLanes) {
    const Channels dy_channels(params, params.points.value, image, vector);
    const Pack<T, kVector> upstream = dy_channels.load(dy, pixel);
    Pack<T, kVector> corners[Point::kCorners];
    load_corners(x, params, point, Channels(params, params.cells.value, image, vector), corners);
#pragma unroll
    for (int n = 0; n < kRank * kVector; ++n) {
      const int a = n / kVector, i = n % kVector;
      // Subtracting neighbours first keeps a smooth image's small slope exact.
      Real slope = 0;
#pragma unroll
      for (int corner = 0; corner < Point::kCorners; ++corner) {
        if (corner >> a & 1) continue;
        const T before = corners[corner].values[i], after = corners[corner | 1 << a].values[i];
        slope = fma(point.weight(corner, a), widen(after) - widen(before), slope);
      }
      if (dy_channels.has_channel(i)) sums[a] = fma(widen(upstream.values[i]), slope, sums[a]);
    }
  }
#pragma unroll
  for (int a = 0; a < kRank; ++a) {
    const Real total = reduce_lanes<kLanes>(sums[a], Plus{}) * point.slopes[a];
    const bool is_flat = point.misses || point.slopes[a] == 0;
    const Grid value = narrow<Grid>(point.is_nan ? quiet_nan<Real>() : is_flat ? 0 : total);
    if (global_thread(vblock) == int64(index) * kLanes) dgrid[index * kRank + a] = value;
  }
}

}  // namespace ck
