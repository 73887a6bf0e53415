// fprop, dgrad or wgrad of one group as an implicit GEMM for sm_90a. TMA's im2col mode gathers and
// pads the windows. M, N and K are as in conv/sm80/params.cuh, and _ops/conv/cuda/sm90/tma.py works
// out the coordinates.
#include "common/activations.cuh"
#include "common/gemm/sm90/kernel.cuh"

namespace ck {

// Loads boxes of A over kAxes spatial axes. The contiguous one of M and K is the channels and taps,
// and the other is the pixels.
template <bool kIsKMajor, int kAxes> struct TmaIm2col {
  static constexpr bool kKMajor = kIsKMajor;

  static CK_DEVICE void load(void* shared, const TensorMap& map, MBarrier& full, const TmaCoord& m,
                             const TmaCoord& k) {
    const auto &tap = (kKMajor ? k : m).values, &pixel = (kKMajor ? m : k).values;
    tma_load_im2col<kAxes>(shared, map, &full, pixel, tap);
  }
};

template <class T, class Out, class Index, class Config, class TmaA, class TmaB, bool kMMajorD,
          int kStoreWidth, class Function>
CK_KERNEL conv_implicit_gemm_sm90(const TensorMaps<4>& a, const TensorMaps<2>& b, const T* bias,
                                  Out* d, const Sm90Params& params, float first, float second) {
  sm90_gemm<Config, TmaA, TmaB, Index, kMMajorD, kStoreWidth>(a.maps, b.maps, bias, d, params,
                                                              Function{{first, second}});
}

}  // namespace ck
