// From q . k to logits: the scale and the bias, the mask, and the causal mask.
#pragma once
#include "attention/fragment.cuh"

namespace ck {

// Calls `visit(i, address)` for every kWidth-th value of a tile of logits that is in bounds.
// `tile` points at its first element, and `rows` and `cols` are counted from there.
template <int kCols, int kWidth, class X, class Visit>
CK_DEVICE void for_each_logit(X* tile, int64 row_stride, int64 col_stride, int rows, int cols,
                              Visit visit) {
  if (kWidth == 2) col_stride = 1;
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    X* address = opaque(tile + thread_row(half) * row_stride + thread_col() * col_stride);
    const int cols_left = thread_row(half) < rows ? cols - thread_col() : 0;
#pragma unroll
    for (int n = 0; n < kCols / 4; n += kWidth) {
      const int i = value_index(half, n);
      if (col_offset(i) < cols_left) visit(i, address);
      address = kWidth == 2 ? address + 8 : opaque(address + (n % 2 ? 7 : 1) * col_stride);
    }
  }
}

// A thread's share of one tile of the mask or the bias. It is read in place, through L1.
template <class Config, class X, int kWidth> class LogitOperand {
 public:
  CK_DEVICE LogitOperand(const X* array, const LogitStrides& strides, const AttentionShape& shape,
                         const WorkTile<Config>& work, Step step) {
    const int64 row_stride = Config::kIsTransposed ? strides.key : strides.query;
    const int64 col_stride = Config::kIsTransposed ? strides.query : strides.key;
    array += LayoutCoord<4, int64>(work.batch, shape.batch).offset(strides.batch) +
             work.query_head(step) * strides.head + work.first_row * row_stride +
             step.first_col * col_stride;
    for_each_logit<Config::kN, kWidth>(
        array, row_stride, col_stride, row_count<Config>(shape) - work.first_row,
        col_count<Config>(shape) - step.first_col,
        [&](int i, const X* address) { packs_[i / kWidth].fetch(address); });
  }

  CK_DEVICE X operator[](int i) const { return packs_[i / kWidth][i % kWidth]; }

 private:
  RawPack<X, kWidth> packs_[Config::kN / 2 / kWidth] = {};
};

template <class Config, class X> struct LogitOperand<Config, X, 0> {
  template <class... Ignored> CK_DEVICE explicit LogitOperand(const Ignored&...) {}
};

// Make one before waiting for q . k, so that its loads overlap that product.
template <class Config, class Features, class Bias> class LogitTile {
  using Real = typename Config::Real;

 public:
  CK_DEVICE LogitTile(const uint8* mask, const Bias* bias, Real scale,
                      const AttentionParams& params, const WorkTile<Config>& work, Step step)
      : params_(params),
        scale_(scale),
        first_row_(work.first_row),
        first_col_(step.first_col),
        mask_(mask, params.mask, params.shape, work, step),
        bias_(bias, params.bias, params.shape, work, step) {}

  CK_DEVICE void apply(Fragment<Real, Config::kN>& s) const {
#pragma unroll
    for (int i = 0; i < Config::kN / 2; ++i) {
      if constexpr (Features::kBiasWidth > 0) s[i] = fma(s[i], scale_, widen(bias_[i]));
      if constexpr (Features::kMaskWidth > 0) s[i] = mask_[i] ? s[i] : -infinity<Real>();
    }
    Config::kIsTransposed ? hide_early_queries(s) : hide_late_keys(s);
  }

 private:
  // Those past the diagonal, or past the last key. Most tiles have none.
  CK_DEVICE void hide_late_keys(Fragment<Real, Config::kN>& s) const {
    const AttentionShape& shape = params_.shape;
    const auto last_col = [&](int row) {
      return min(first_row_ + row + shape.diagonal, shape.keys - 1) - first_col_;
    };
    if (last_col(0) >= Config::kN - 1) return;
#pragma unroll
    for (int i = 0; i < Config::kN / 2; ++i) {
      const int last = last_col(thread_row(half_of_value(i))) - thread_col();
      if (col_offset(i) > last) s[i] = -infinity<Real>();
    }
  }

  // Queries past the last need no mask, since their statistics give them weight 0.
  CK_DEVICE void hide_early_queries(Fragment<Real, Config::kN>& s) const {
    const auto first_seen = [&](int row) {
      return first_row_ + row - params_.shape.diagonal - first_col_;
    };
    if (first_seen(Config::kM - 1) <= 0) return;
#pragma unroll
    for (int i = 0; i < Config::kN / 2; ++i) {
      const int first = first_seen(thread_row(half_of_value(i))) - thread_col();
      if (col_offset(i) < first) s[i] = -infinity<Real>();
    }
  }

  const AttentionParams& params_;
  Real scale_;
  int first_row_, first_col_;
  LogitOperand<Config, uint8, Features::kMaskWidth> mask_;
  LogitOperand<Config, Bias, Features::kBiasWidth> bias_;
};

}  // namespace ck
