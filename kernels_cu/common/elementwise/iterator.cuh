// A strided iterator over several arrays of one shape, in vectors of up to 16 bytes.
//
// Elements are numbered in the order in which operand 0 lies in memory. A contiguous operand lies
// in that order, aligned, and takes one access for each vector. One that is broadcast along the
// fastest axis may take one element for each vector. Any other goes by its strides.
#pragma once
#include "common/divisor.cuh"
#include "common/pack.cuh"

namespace ck {

template <int kOperands> struct IterationAxis {
  Divisor size;
  int strides[kOperands];
};

// Axes go from the fastest to the slowest. Starts and strides count real numbers, and
// `imag_offsets` lead from a complex element's real part to its imaginary part.
// Requires each operand's elements to lie within 2^30 of its start.
template <int kOperands, int kRank> struct Iteration {
  int elements;
  int64 starts[kOperands];
  int64 imag_offsets[kOperands];
  IterationAxis<kOperands> axes[kRank];
};

// kWidth elements of kParts real numbers each, from element `first` on. Bit i of kContiguous says
// that operand i is contiguous, and bit 8 + i that each of its vectors repeats one element.
// Requires the other operands' fastest axis to hold at least kWidth elements.
template <int kOperands, int kParts, int kWidth, int kRank, int kContiguous> struct Iterator {
  static constexpr int kElements = kWidth, kReals = kWidth * kParts;

  const Iteration<kOperands, kRank>& iteration;
  int first;

  static CK_DEVICE constexpr bool is_contiguous(int operand) { return kContiguous >> operand & 1; }

  // How far an element lies from the operand's start.
  CK_DEVICE int offset_at(int operand, int index) const {
    if (is_contiguous(operand)) return index * kParts;
    int offset = 0;
#pragma unroll
    for (int axis = 0; axis < kRank - 1; ++axis) {
      const auto& along = iteration.axes[axis];
      offset += take_digit(index, along.size) * along.strides[operand];
    }
    return offset + index * iteration.axes[kRank - 1].strides[operand];
  }

  // A vector lies in one run of the fastest axis, or in two: `head` elements, then the rest.
  struct Runs {
    int head;
    int first;
    int last;
    int stride;

    CK_DEVICE int offset(int i) const {
      return i < head ? first + i * stride : last - (kWidth - 1 - i) * stride;
    }
  };

  CK_DEVICE Runs runs(int operand) const {
    const auto& axis = iteration.axes[0];
    const int head = kRank == 1 || kWidth == 1
                         ? kWidth
                         : int(axis.size.value) - divide(first, axis.size).remainder;
    return {head, offset_at(operand, first), offset_at(operand, first + kWidth - 1),
            axis.strides[operand]};
  }

  template <int kOperand, class T> CK_DEVICE Pack<T, kReals> load(const T* data) const {
    using Vector = Pack<T, kReals>;
    data += iteration.starts[kOperand];
    if (is_contiguous(kOperand)) return load_vector<Vector>(data + first * kParts);
    Vector vector;
    if (kContiguous >> (8 + kOperand) & 1) {
      const T element = data[offset_at(kOperand, first)];
#pragma unroll
      for (int i = 0; i < kReals; ++i) vector.values[i] = element;
      return vector;
    }
    const Runs at = runs(kOperand);
    if (kParts == 1 && kWidth > 1) {
      // A bias along the channels has one of these two strides, in either usual layout.
      if (at.stride == 1 && at.head >= kWidth && uint64(data + at.first) % sizeof(Vector) == 0) {
        return load_vector<Vector>(data + at.first);
      }
      if (at.stride == 0) {
        const T head = data[at.first], tail = data[at.last];
#pragma unroll
        for (int i = 0; i < kWidth; ++i) vector.values[i] = i < at.head ? head : tail;
        return vector;
      }
    }
#pragma unroll
    for (int i = 0; i < kReals; ++i) {
      const T* part = data + i % kParts * iteration.imag_offsets[kOperand];
      vector.values[i] = part[at.offset(i / kParts)];
    }
    return vector;
  }

  // Requires a width of 1, or else that every vector is contiguous and aligned.
  template <int kOperand, class T>
  CK_DEVICE void store(T* data, const Pack<T, kReals>& vector) const {
    data += iteration.starts[kOperand] + offset_at(kOperand, first);
    if constexpr (is_contiguous(kOperand) || kWidth > 1) {
      store_vector(data, vector);
    } else {
#pragma unroll
      for (int i = 0; i < kParts; ++i) {
        data[i * iteration.imag_offsets[kOperand]] = vector.values[i];
      }
    }
  }
};

}  // namespace ck
