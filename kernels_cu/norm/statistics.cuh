// What the forward pass of a norm saves for each slice, or for each group of channels.
#pragma once
#include "common/reduce/operation.cuh"

namespace ck {

// RMS norm has a mean of 0.
template <class Real> struct alignas(2 * sizeof(Real)) Statistics {
  Real mean;
  Real inverse_std;

  // Both passes normalise through this, so that they agree on which side of an activation's kink an
  // element lies. The first input is x, and the result is 0 where that is masked out.
  template <int kCount> CK_DEVICE Real x_hat(const Element<Real, kCount>& element) const {
    return fma(-element.valid, mean, element.in[0]) * inverse_std;
  }
};

}  // namespace ck
