// The two dropouts, as functors for activation.cu. `first` is the probability, and `second` the
// scale. A dropped NaN stays NaN.
#pragma once
#include "common/activations.cuh"

namespace ck {

template <class Real> struct Dropping : Parameters<Real> {
  bool is_dropped = false;

  CK_DEVICE void draw(Real u) { is_dropped = u < this->first; }
  CK_DEVICE Real kept(Real x, Real fill) const { return is_dropped & (x == x) ? fill : x; }
};

template <class T, class Real = Compute<T>> struct Dropout : Dropping<Real> {
  CK_DEVICE Real value(Real x) const { return this->kept(x, 0) * this->second; }
};

// Its value at dy is the gradient of either dropout.
template <class T, class Real = Compute<T>> struct DropoutGradient : Dropping<Real> {
  CK_DEVICE Real value(Real dy) const { return this->is_dropped ? 0 : dy * this->second; }
};

// A dropped element takes SELU's lowest value, and the shift restores the mean.
template <class T, class Real = Compute<T>> struct AlphaDropout : Dropping<Real> {
  CK_DEVICE Real value(Real x) const {
    constexpr Real kLowest = -1.7580993408473766;
    return fma(-kLowest, this->first, this->kept(x, kLowest)) * this->second;
  }
};

}  // namespace ck
