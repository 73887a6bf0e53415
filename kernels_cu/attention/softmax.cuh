// The online softmax of a thread's two rows.
#pragma once
#include "attention/fragment.cuh"
#include "attention/statistics.cuh"

namespace ck {

template <class Config> class TileSoftmax {
  using T = typename Config::T;
  using Real = typename Config::Real;

 public:
  CK_DEVICE explicit TileSoftmax(Real scale_log2) : scale_log2_(scale_log2) {}

  // Replaces logits with their weights. What was accumulated before must then be rescaled.
  CK_DEVICE void update(Fragment<Real, Config::kN>& s) {
    Exponent<T> exponents[2];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      Real& maximum = rows_[half].maximum;
      const Real old_maximum = maximum;
      maximum = fmax(old_maximum, reduce_lanes<4>(reduce_row(s, half, Maximum{}), Maximum{}));
      factors_[half] = quick_exp2((old_maximum - maximum) * scale_log2_);
      exponents[half] = Exponent<T>::of(maximum, scale_log2_, kHeadroom<T>);
    }
    if (Exponent<T>::any_shifts(exponents[0].shift, exponents[1].shift)) {
#pragma unroll
      for (int i = 0; i < Config::kN / 2; ++i) s[i] -= exponents[half_of_value(i)].shift;
    }
#pragma unroll
    for (int i = 0; i < Config::kN / 2; ++i) {
      s[i] = quick_exp2(fma(s[i], scale_log2_, exponents[half_of_value(i)].offset));
    }
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      rows_[half].total = fma(rows_[half].total, factors_[half], reduce_row(s, half, Plus{}));
    }
  }

  template <int kCount> CK_DEVICE void rescale(Real (&y)[kCount]) const {
#pragma unroll
    for (int i = 0; i < kCount; ++i) y[i] *= factors_[half_of_value(i)];
  }

  // Until now, each lane of a quad has had the total of its own columns.
  CK_DEVICE void finish(Real scale) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      rows_[half].total = reduce_lanes<4>(rows_[half].total, Plus{});
      factors_[half] = scale * reciprocal(rows_[half].total);
    }
  }

  // A row with nothing to attend to is 0.
  CK_DEVICE Real normalized(int half, Real y) const {
    return rows_[half].total == 0 ? 0 : y * factors_[half];
  }

  CK_DEVICE OnlineSoftmax<Real> state(int half) const {
    return {rows_[half].maximum, rows_[half].total * kWeightUnit<T>};
  }

 private:
  template <class Combine>
  static CK_DEVICE Real reduce_row(const Fragment<Real, Config::kN>& s, int half, Combine combine) {
    Real values[Config::kN / 4];
#pragma unroll
    for (int n = 0; n < Config::kN / 4; ++n) values[n] = s[value_index(half, n)];
    return reduce(values, combine);
  }

  Real scale_log2_;
  OnlineSoftmax<Real> rows_[2];
  Real factors_[2];
};

}  // namespace ck
