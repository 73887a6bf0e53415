// What the sm80 and sm90 GEMMs share. Both compute D (M x N) = A (M x K) times B (K x N).
#pragma once
#include "common/divisor.cuh"

namespace ck {

// _blocks/gemm/math_mode.py is the host's side.
enum class MathMode {
  kSimt,      // Fused multiply-adds on the CUDA cores, in any type and on any card.
  kTensorOp,  // Tensor cores, which round float32 to TF32.
  k3xTF32,    // Three TF32 MMAs of big and small parts, for the accuracy of float32.
};

// Dense and row-major, with rows that are aligned to 16 bytes and shorter than 2^31.
template <class T> struct Matrix {
  T* start;
  int cols;
  // The default suits gathered or scattered rows: only a negative one is out of bounds.
  unsigned rows = 1u << 31;

  CK_DEVICE bool has_row(int row) const { return unsigned(row) < rows; }
};

// The strides of a batch's two modes. `inner_size` is the extent of the faster one.
struct BatchStrides {
  Divisor inner_size;
  int64 outer;
  int64 inner;
};

CK_DEVICE int64 batch_offset(int batch, const BatchStrides& strides) {
  const auto [outer, inner] = divide(batch, strides.inner_size);
  return outer * strides.outer + inner * strides.inner;
}

// MMA fragments are laid out over a warp as 8 quads of 4 lanes.
CK_DEVICE int quad_index() { return threadIdx.x % 32 / 4; }
CK_DEVICE int lane_in_quad() { return threadIdx.x % 4; }

}  // namespace ck
