// Finding the elements of several strided arrays of one shape, in packs of up to 16 bytes.
//
// Elements are numbered in the order in which the output lies in memory. A packed operand lies in
// that same order, aligned, and takes one access for each pack. Any other is found by its strides.
#pragma once
#include "common/grid.cuh"
#include "common/pack.cuh"

namespace ck {

// kDraw is no array: its offset is the element's index in the stream of random numbers.
enum Operand { kOut, kX, kDy, kDraw };

// grid.cols is this axis's size.
struct Axis {
  Grid grid;
  int strides[4];
};

// Axes go from the fastest to the slowest. Starts and strides count real numbers, and
// `part_strides` lead from a complex element's real part to its imaginary part.
// Requires each operand's elements to lie within 2^30 of its start.
struct Walk {
  int elements;
  int64 starts[4];
  int64 part_strides[4];
  Axis axes[6];
};

// kWidth elements of kParts real numbers each, from element `first` on. Bit i of kPacked says that
// operand i is packed. Requires the others' fastest axis to hold at least kWidth elements.
template <class T, int kParts, int kWidth, int kRank, int kPacked> struct Cursor {
  static constexpr int kElements = kWidth, kReals = kWidth * kParts;
  using Stored = Pack<T, kReals>;

  const Walk& walk;
  int first;

  static CK_DEVICE constexpr bool is_packed(Operand operand) { return kPacked >> operand & 1; }

  // How far an element lies from the operand's start.
  CK_DEVICE int offset_at(Operand operand, int index) const {
    if (is_packed(operand)) return index * kParts;
    int offset = 0;
#pragma unroll
    for (int axis = 0; axis < kRank - 1; ++axis) {
      const Point point = point_at(walk.axes[axis].grid, index);
      offset += point.col * walk.axes[axis].strides[operand];
      index = point.row;
    }
    return offset + index * walk.axes[kRank - 1].strides[operand];
  }

  // A pack lies in one run of the fastest axis, or in two: `head` elements, then the rest.
  struct Runs {
    int head;
    int first;
    int last;
    int stride;

    CK_DEVICE int offset(int i) const {
      return i < head ? first + i * stride : last - (kWidth - 1 - i) * stride;
    }
  };

  CK_DEVICE Runs runs(Operand operand) const {
    const Axis& axis = walk.axes[0];
    const int head = kRank == 1 || kWidth == 1 ? kWidth
                                               : axis.grid.cols - point_at(axis.grid, first).col;
    return {head, offset_at(operand, first), offset_at(operand, first + kWidth - 1),
            axis.strides[operand]};
  }

  CK_DEVICE Stored load(Operand operand, const T* data) const {
    data += walk.starts[operand];
    if (is_packed(operand)) return load_vector<Stored>(data + first * kParts);
    const Runs at = runs(operand);
    Stored pack;
    if (kParts == 1 && kWidth > 1) {
      // A bias along the channels has one of these two strides, in either usual layout.
      if (at.stride == 1 && at.head >= kWidth && uint64(data + at.first) % sizeof(Stored) == 0) {
        return load_vector<Stored>(data + at.first);
      }
      if (at.stride == 0) {
        const T head = data[at.first], tail = data[at.last];
#pragma unroll
        for (int i = 0; i < kWidth; ++i) pack.values[i] = i < at.head ? head : tail;
        return pack;
      }
    }
#pragma unroll
    for (int i = 0; i < kReals; ++i) {
      pack.values[i] = (data + i % kParts * walk.part_strides[operand])[at.offset(i / kParts)];
    }
    return pack;
  }

  // Requires a packed output, or a width of 1.
  CK_DEVICE void store(T* data, const Stored& pack) const {
    data += walk.starts[kOut] + offset_at(kOut, first);
    if constexpr (is_packed(kOut)) {
      store_vector(data, pack);
    } else {
#pragma unroll
      for (int i = 0; i < kParts; ++i) data[i * walk.part_strides[kOut]] = pack.values[i];
    }
  }
};

}  // namespace ck
