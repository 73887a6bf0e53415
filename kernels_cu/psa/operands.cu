// Packs the operands of the backward pass's GEMMs, each padded with zeros:
//   A[s, c] = scale * x[c, s]    B[c, t] = dy[c, t]    for dP = A @ B
//   dy_t[t, c] = scale * dy[c, t]                      for dx, if kTransposeDy
//
// Softmax needs dP[s, t] - delta[t], where delta[t] = sum over c of dy[c, t] * y[c, t]. The two
// nearly cancel when x has a large mean or one weight is near 1, so rounding dP to a half type
// first would lose the difference. Two extra channels along K therefore make the GEMM itself
// subtract delta, in its float32 accumulator. Without kCopyDy the GEMM reads dy in place, and `b`
// is one row that receives delta, for psa_fold to subtract.
//
// A block packs 32 pixels of one operand, and its warps divide the tiles of channels among them.
// Each input is read once. With kSoftmax and kCopyDy, requires 2 to 32 channels of padding.
#include "common/reduce/warp.cuh"
#include "psa/block_reduce.cuh"

namespace ck {

// delta = kDeltaHighScale * high + low. The scale keeps `high` within float16's range.
constexpr float kDeltaHighScale = 4096;

// `high` must survive the GEMM's rounding of its operands, which for float may be to TF32.
template <class Operand> CK_DEVICE Compute<Operand> high_part(Compute<Operand> delta) {
  if constexpr (kSame<Operand, float>) {
    return widen(narrow<BFloat16>(delta / kDeltaHighScale));
  } else {
    return widen(narrow<Operand>(delta / kDeltaHighScale));
  }
}

// Fills the rows from corner.row on, as far as they exist, with `first`, `second` and then zeros.
template <class Operand>
CK_DEVICE void store_two_rows(Operand* operand, MatrixBatch layout, TileOrigin origin,
                              Compute<Operand> first, Compute<Operand> second) {
  if (warp_index() != 0) return;
  visit_column(operand, layout, origin, [&](int row, Operand& element) {
    element = narrow<Operand>(row == 0 ? first : row == 1 ? second : 0);
  });
}

CK_DEVICE MatrixBatch first_rows(MatrixBatch layout, int rows) {
  layout.rows = rows;
  return layout;
}

// Every layout has channels for rows and pixels for columns, so `a` and `dy_t` are column-major.
template <class T, class Operand, bool kSoftmax, bool kCopyDy, bool kTransposeDy,
          bool kXColumnMajor, bool kDyColumnMajor, bool kYColumnMajor>
CK_KERNEL psa_operands(const T* x, const T* dy, const T* y, Operand* a, Operand* b, Operand* dy_t,
                       MatrixBatch x_layout, MatrixBatch dy_layout, MatrixBatch y_layout,
                       MatrixBatch a_layout, MatrixBatch b_layout, MatrixBatch dy_t_layout,
                       Compute<T> scale, Compute<T> delta_scale) {
  using Real = Compute<T>;
  const int channels = x_layout.rows, across = tile_count(b_layout.cols);
  const int first = warp_index() * kWarpTile, step = warp_count() * kWarpTile;

  for (int64 task = blockIdx.x; task < 2 * x_layout.images * across; task += gridDim.x) {
    const int64 image = task / 2 / across;
    const int pixel = int(task / 2 % across) * kWarpTile;
    const TileOrigin extra{image, channels, pixel};
    WarpTile<Real> tile;
    if (task % 2 == 0) {
      for (TileOrigin origin{image, first, pixel}; origin.row < channels; origin.row += step) {
        load_tile<kXColumnMajor>(x, x_layout, origin, tile);
        scale_tile(tile, scale);
        store_tile<true>(a, first_rows(a_layout, channels), origin, tile);
      }
      if (kCopyDy) store_two_rows(a, a_layout, extra, kSoftmax * -kDeltaHighScale, kSoftmax * -1);
    } else {
      Real delta = 0;
      for (TileOrigin origin{image, first, pixel}; origin.row < channels; origin.row += step) {
        load_tile<kDyColumnMajor>(dy, dy_layout, origin, tile);
        if constexpr (kSoftmax) {
          WarpTile<Real> result;
          load_tile<kYColumnMajor>(y, y_layout, origin, result);
#pragma unroll
          for (int row = 0; row < kWarpTile; ++row) delta += tile[row] * result[row];
        }
        if (kCopyDy) store_tile(b, first_rows(b_layout, channels), origin, tile);
        if constexpr (kTransposeDy) {
          scale_tile(tile, scale);
          store_tile<true>(dy_t, dy_t_layout, origin, tile);
        }
      }
      if (kSoftmax) delta = reduce_across_warps(delta, Real(0), Plus{}) * delta_scale;
      if constexpr (kCopyDy) {
        const Real high = high_part<Operand>(delta);
        store_two_rows(b, b_layout, extra, high, delta - kDeltaHighScale * high);
      } else {
        store_two_rows(b, b_layout, {image, 0, pixel}, delta, 0);
      }
    }
  }
}

}  // namespace ck
