// D = function(accumulators + bias), staged through shared memory so that stores are coalesced in
// any layout.
//
// D is M-major (kMMajor) or N-major. One store moves kWidth elements along that mode. It must be
// aligned, and may pass the last element only into padding.
#pragma once
#include "common/gemm/types.cuh"
#include "common/layout.cuh"
#include "common/pack.cuh"

namespace ck {

// M has up to four modes, and N one. These refer to kernel parameters, so they take no registers.
struct OutputLayout {
  const LayoutShape& m_shape;
  const LayoutStrides& m_strides;
  const int64& n_size;
  const int64& n_stride;
};

// It lives in shared memory. _blocks/gemm/sm80.py knows the size.
template <class Config, class Index, bool kMMajor, int kWidth> class Sm80Epilogue {
  using T = typename Config::T;
  using Real = Compute<T>;
  // A staged row runs along D's major mode. Its padding avoids bank conflicts.
  static constexpr int kCols = kMMajor ? Config::kM : Config::kN;
  static constexpr int kRows = kMMajor ? Config::kN : Config::kM;
  static constexpr int kPitch = kCols + (kMMajor ? 4 : 8);

 public:
  // Where the block tile starts in D.
  struct Origin {
    Index m;
    Index n;
  };

  // From registers to shared memory. `bias` may be null, or else has an element for each of N.
  template <class Accumulators>
  CK_DEVICE void stage(const Accumulators& accumulators, const T* bias, const OutputLayout& d,
                       Origin origin) {
    if (bias) {
      const Index last = d.n_size - 1;
      const auto bias_at = [&](int n) { return widen(bias[min(origin.n + n, last)]); };
      accumulators.for_each_pair([&](int m, int n, Real sum, Real next) {
        put(m, n, sum + bias_at(n), next + bias_at(n + 1));
      });
    } else {
      accumulators.for_each_pair([&](int m, int n, Real sum, Real next) { put(m, n, sum, next); });
    }
    for (int i = threadIdx.x; i < Config::kM; i += Config::kThreads) {
      m_offsets_[i] = LayoutCoord<4, Index>(origin.m + i, d.m_shape).offset(d.m_strides);
    }
    __syncthreads();
  }

  // From shared to global memory.
  template <class Out, class Function>
  CK_DEVICE void store(Out* out, Function function, const OutputLayout& d, Origin origin) const {
    constexpr int kThreadsPerRow = threads_for(kCols / kWidth), kColStep = kThreadsPerRow * kWidth;
    constexpr int kRowStep = Config::kThreads / kThreadsPerRow;
    const Index m_left = d.m_shape.size - origin.m, n_left = d.n_size - origin.n;
    const int cols = min(kMMajor ? m_left : n_left, Index(kCols));
    const int rows = min(kMMajor ? n_left : m_left, Index(kRows));
    const auto offset = [&](bool is_m, int i) {
      return is_m ? m_offsets_[i] : (origin.n + i) * Index(d.n_stride);
    };
#pragma unroll 1
    for (int col = threadIdx.x % kThreadsPerRow * kWidth; col < cols; col += kColStep) {
      Out* start = opaque(out + offset(kMMajor, col));
#pragma unroll 4
      for (int row = threadIdx.x / kThreadsPerRow; row < rows; row += kRowStep) {
        const auto sums = load_vector<Pack<Real, kWidth>>(&staged_[row][col]);
        Pack<Out, kWidth> pack;
#pragma unroll
        for (int i = 0; i < kWidth; ++i) {
          pack.values[i] = narrow<Out>(function.value(sums.values[i]));
        }
        store_vector(start + offset(!kMMajor, row), pack);
      }
    }
  }

 private:
  // The largest power of two, up to a warp, that divides `packs`.
  static CK_DEVICE constexpr int threads_for(int packs) { return (packs | 32) & -(packs | 32); }

  CK_DEVICE void put(int m, int n, Real sum, Real next) {
    if constexpr (kMMajor) {
      staged_[n][m] = sum;
      staged_[n + 1][m] = next;
    } else {
      store_vector(&staged_[m][n], Pack<Real, 2>{sum, next});
    }
  }

  alignas(16) Real staged_[kRows][kPitch];
  Index m_offsets_[Config::kM];
};

}  // namespace ck
