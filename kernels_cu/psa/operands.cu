// Prepares the operands of the backward pass's products, each padded with zeros:
//   left[s, c] = scale * x[c, s]    right[c, t] = dy[c, t]     for the weights' gradient
//   upstream[t, c] = scale * dy[c, t]                          for dx, if kUpstream
//
// Softmax needs dP[s, t] - delta[t], where delta[t] = sum over c of dy[c, t] * y[c, t]. The two
// nearly cancel when x has a large mean or one weight is near 1, so rounding dP to a half type
// first would lose the difference. Two extra channels therefore make the product itself subtract
// delta, in its own float32 accumulator. Without kCopyDy the product reads dy where it is, and
// `right` is one row that receives delta, for psa_fold to subtract.
//
// A block prepares 32 pixels of one operand, and its warps share out the tiles of channels.
// Each input is read once. With kSoftmax and kCopyDy, requires 2 to 32 channels of padding.
#include "common/reduce/warp.cuh"
#include "common/tile.cuh"

namespace ck {

// delta = kHighUnit * high + low. The unit keeps `high` within float16's range.
constexpr float kHighUnit = 4096;

// `high` must survive the product's own rounding, which for float may be TF32's.
template <class Operand> CK_DEVICE Compute<Operand> high_part(Compute<Operand> delta) {
  if constexpr (kSame<Operand, float>) {
    return widen(narrow<BFloat16>(delta / kHighUnit));
  } else {
    return widen(narrow<Operand>(delta / kHighUnit));
  }
}

// Fills the rows from corner.row on, as far as they exist, with `first`, `second` and then zeros.
template <class Operand>
CK_DEVICE void store_two_rows(Operand* operand, Layout layout, Corner corner,
                              Compute<Operand> first, Compute<Operand> second) {
  if (warp_index() != 0) return;
  visit_column(operand, layout, corner, [&](int row, Operand& element) {
    element = narrow<Operand>(row == 0 ? first : row == 1 ? second : 0);
  });
}

CK_DEVICE Layout first_rows(Layout layout, int rows) {
  layout.rows = rows;
  return layout;
}

// Every layout has channels for rows and pixels for columns, so `left` and `upstream` are
// column-major.
template <class T, class Operand, bool kSoftmax, bool kCopyDy, bool kUpstream, bool kXColumnMajor,
          bool kDyColumnMajor, bool kYColumnMajor>
CK_KERNEL psa_operands(const T* x, const T* dy, const T* y, Operand* left, Operand* right,
                       Operand* upstream, Layout x_layout, Layout dy_layout, Layout y_layout,
                       Layout left_layout, Layout right_layout, Layout upstream_layout,
                       Compute<T> scale, Compute<T> delta_scale) {
  using Real = Compute<T>;
  const int channels = x_layout.rows, across = tile_count(right_layout.cols);
  const int first = warp_index() * kTile, step = warp_count() * kTile;

  for (int64 task = blockIdx.x; task < 2 * x_layout.images * across; task += gridDim.x) {
    const int64 image = task / 2 / across;
    const int pixel = int(task / 2 % across) * kTile;
    const Corner extra{image, channels, pixel};
    Tile<Real> tile;
    if (task % 2 == 0) {
      for (Corner corner{image, first, pixel}; corner.row < channels; corner.row += step) {
        load_tile<kXColumnMajor>(x, x_layout, corner, tile);
        scale_tile(tile, scale);
        store_tile<true>(left, first_rows(left_layout, channels), corner, tile);
      }
      if (kCopyDy) store_two_rows(left, left_layout, extra, kSoftmax * -kHighUnit, kSoftmax * -1);
    } else {
      Real delta = 0;
      for (Corner corner{image, first, pixel}; corner.row < channels; corner.row += step) {
        load_tile<kDyColumnMajor>(dy, dy_layout, corner, tile);
        if constexpr (kSoftmax) {
          Tile<Real> result;
          load_tile<kYColumnMajor>(y, y_layout, corner, result);
#pragma unroll
          for (int row = 0; row < kTile; ++row) delta += tile[row] * result[row];
        }
        if (kCopyDy) store_tile(right, first_rows(right_layout, channels), corner, tile);
        if constexpr (kUpstream) {
          scale_tile(tile, scale);
          store_tile<true>(upstream, upstream_layout, corner, tile);
        }
      }
      if (kSoftmax) delta = reduce_warps(delta, Real(0), Plus{}) * delta_scale;
      if constexpr (kCopyDy) {
        const Real high = high_part<Operand>(delta);
        store_two_rows(right, right_layout, extra, high, delta - kHighUnit * high);
      } else {
        store_two_rows(right, right_layout, {image, 0, pixel}, delta, 0);
      }
    }
  }
}

}  // namespace ck
