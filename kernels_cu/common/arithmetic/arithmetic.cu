// A formula of up to four broadcast operands of any types, or the chain rule for one of them.
// common/elementwise/map.cuh says how threads map to elements.
#include "common/arithmetic/formulas.cuh"
#include "common/elementwise/map.cuh"

namespace ck {

// The operands that are no arrays.
struct Numbers {
  double re[4];
  double im[4];
};

// In a gradient, the last operand is dy.
enum FormulaResult { kFormulaValue, kGradientOfA, kGradientOfB };

template <class Formula, class T, int kResult, int kArrays> struct ApplyFormula {
  using Value = Compute<T>;

  const Numbers& numbers;

  template <int kIndex, class Element> CK_DEVICE Value operand(Element element) const {
    if (kArrays >> kIndex & 1) return as<Value>(element);
    return as<Value>(Complex<double>{numbers.re[kIndex], numbers.im[kIndex]});
  }

  static CK_DEVICE Value result(const formula::Operands<T>& x) {
    if constexpr (kResult == kFormulaValue) {
      return Formula::value(x);
    } else {
      Value slope;
      if constexpr (kResult == kGradientOfA) slope = Formula::da(x);
      if constexpr (kResult == kGradientOfB) slope = Formula::db(x);
      // A dy of 0, as in the branch that `where` left out, stays 0 at an infinite slope.
      const bool is_cut = is_zero(x.d) || (Formula::kIsPiecewise && is_zero(slope));
      return is_cut ? as<Value>(0) : product(x.d, conjugate(slope));
    }
  }

  template <class At, class Out, class A, class B, class C, class D>
  CK_DEVICE void operator()(At, Out* out, const A* a, const B* b, const C* c, const D* d) const {
#pragma unroll
    for (int i = 0; i < At::kElements; ++i) {
      out[i] =
          as<Out>(result({operand<0>(a[i]), operand<1>(b[i]), operand<2>(c[i]), operand<3>(d[i])}));
    }
  }
};

// Bit i of kArrays says that operand i is an array.
template <class Formula, class T, class Out, class A, class B, class C, class D, int kResult,
          int kArrays, int kWidth, int kUnroll, int kRank, int kContiguous>
CK_KERNEL arithmetic(Out* out, const A* a, const B* b, const C* c, const D* d,
                     const Iteration<5, kRank>& iteration, const Numbers& numbers) {
  map_elements<1, kWidth, kUnroll, kContiguous>(
      iteration, ApplyFormula<Formula, T, kResult, kArrays>{numbers}, output<0>(out),
      input<1, bool(kArrays & 1)>(a), input<2, bool(kArrays & 2)>(b),
      input<3, bool(kArrays & 4)>(c), input<4, bool(kArrays & 8)>(d));
}

}  // namespace ck
