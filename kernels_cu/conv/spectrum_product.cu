// The product of two spectra, summed over a group's channels. All three arrays are dense:
// product[i, g, j, bin] = scale * the sum over c of a[i, g, c, bin] * b[g, j, c, bin].
#include "common/complex.cuh"
#include "common/divisor.cuh"
#include "common/pack.cuh"
#include "common/virtual_block.cuh"

namespace ck {

template <class Real>
CK_KERNEL spectrum_product(const Complex<Real>* a, const Complex<Real>* b, Complex<Real>* product,
                           int64 size, Divisor bins, Divisor outputs, Divisor groups, int64 inputs,
                           Real scale, VirtualBlock vblock) {
  const int64 index = global_thread(vblock);
  if (index >= size) return;
  int64 rest = index;
  const int64 bin = take_digit(rest, bins), output = take_digit(rest, outputs);
  a += rest * inputs * bins.value + bin;
  b += (take_digit(rest, groups) * outputs.value + output) * inputs * bins.value + bin;
  Complex<Real> sum{0, 0};
#pragma unroll 4
  for (int64 c = 0; c < inputs; ++c) {
    // Scaling first keeps the product from overflowing where the result does not.
    const Complex<Real> term = load_vector<Complex<Real>>(a + c * bins.value) * scale *
                               load_vector<Complex<Real>>(b + c * bins.value);
    sum = {sum.re + term.re, sum.im + term.im};
  }
  store_vector(product + index, sum);
}

}  // namespace ck
