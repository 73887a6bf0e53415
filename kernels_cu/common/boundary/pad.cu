// Padding and cropping of any axes, and the adjoint. The array that is written is dense, with its
// axes in this order. The other has any strides.
#include "common/boundary/boundary.cuh"
#include "common/pack.cuh"
#include "common/reduce/warp.cuh"
#include "common/virtual_block.cuh"

namespace ck {

// The padded axis holds the positions from `first` up to `stop`. The interior cells appear there
// once, at their own position.
struct PadAxis {
  Boundary boundary;
  Divisor written_size;
  int64 read_stride;
  int64 first;
  int64 stop;
  int64 interior_first;
  int64 interior_stop;
};

template <int kRank> struct PadParams {
  int64 written_size;
  PadAxis axes[kRank];
};

// The constant, repeated over 16 bytes.
struct PadValue {
  uint64 words[2];
};

// Where a row of the result starts in x, or null for a row of the constant.
template <class Word, class Index, int kRank>
CK_DEVICE const Word* source_row(const Word* x, const PadParams<kRank>& params, Index row) {
  bool is_constant = false;
#pragma unroll
  for (int a = kRank - 2; a >= 0; --a) {
    const PadAxis& axis = params.axes[a];
    const Index at = a ? take_digit(row, axis.written_size) : row;
    const Index cell = cell_at(axis.boundary, at + Index(axis.first));
    is_constant |= cell < 0;
    x += cell * Index(axis.read_stride);
  }
  return is_constant ? nullptr : x;
}

// Elements are words of kBytes, whatever they mean. A thread writes an aligned pack of kCount,
// which is at most a row's length, so that the pack spans at most two rows.
template <class Index, int kBytes, int kCount, int kRank>
CK_KERNEL pad(const void* x, void* y, const PadParams<kRank>& params, const PadValue& value,
              VirtualBlock vblock) {
  using Word = Words<kBytes>;
  const Index start = global_thread(vblock) * kCount, size = params.written_size;
  if (start >= size) return;
  const PadAxis& axis = params.axes[kRank - 1];
  const auto [row, col] = divide(start, axis.written_size);
  const Index cols_left = Index(axis.written_size.value) - col;
  const Word* own_row = source_row(static_cast<const Word*>(x), params, row);
  const Word* next_row = nullptr;
  if (cols_left < kCount && start + cols_left < size) {
    next_row = source_row(static_cast<const Word*>(x), params, row + 1);
  }

  Pack<Word, kCount> pack;
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    const Word* source = i < cols_left ? own_row : next_row;
    const Index at = i < cols_left ? col + i : i - cols_left;
    const Index cell = cell_at(axis.boundary, at + Index(axis.first));
    memcpy(&pack.values[i], &value, kBytes);
    if (source && cell >= 0) pack.values[i] = source[cell * Index(axis.read_stride)];
  }
  Word* target = static_cast<Word*>(y) + start;
  if (start + kCount <= size) return store_vector(target, pack);
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    if (start + i < size) target[i] = pack.values[i];
  }
}

// Adds up every element of dy, along the axes from kAxis on, that repeats one of kCount cells.
template <int kAxis, class T, class Index, int kRank, int kCount>
CK_DEVICE void add_repeats(const T* dy, const PadParams<kRank>& params, const Index (&cells)[kRank],
                           KahanSum<Compute<T>> (&sums)[kCount]) {
  const PadAxis& axis = params.axes[kAxis];
  const Index cell = cells[kAxis], first = axis.first, stop = axis.stop;
  const auto address = [&](Index position) {
    return dy + (position - first) * Index(axis.read_stride);
  };
  const auto is_interior = [&](Index at) {
    return at >= Index(axis.interior_first) && at < Index(axis.interior_stop);
  };
  if constexpr (kAxis < kRank - 1) {
    const auto visit = [&](Index at) { add_repeats<kAxis + 1>(address(at), params, cells, sums); };
    for_each_position(axis.boundary, cell, first, stop, visit);
  } else {
    // The cells' own positions go first, so that those loads are in flight together.
    T own[kCount] = {};
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if (cell + i >= first && cell + i < stop) own[i] = *address(cell + i);
    }
#pragma unroll
    for (int i = 0; i < kCount; ++i) sums[i].add(widen(own[i]));
    if (is_interior(cell) && is_interior(cell + kCount - 1)) return;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if (is_interior(cell + i)) continue;
      for_each_position(axis.boundary, cell + i, first, stop, [&](Index at) {
        if (at != cell + i) sums[i].add(widen(*address(at)));
      });
    }
  }
}

// The adjoint, as a gather. A thread writes an aligned pack of kCount, which divides a row.
template <class T, class Out, class Index, int kCount, int kRank>
CK_KERNEL pad_adjoint(const T* dy, Out* dx, const PadParams<kRank>& params, VirtualBlock vblock) {
  const Index start = global_thread(vblock) * kCount;
  if (start >= Index(params.written_size)) return;
  Index cells[kRank], rest = start;
#pragma unroll
  for (int a = kRank - 1; a >= 0; --a) {
    cells[a] = a ? take_digit(rest, params.axes[a].written_size) : rest;
  }
  KahanSum<Compute<T>> sums[kCount];
  add_repeats<0>(dy, params, cells, sums);
  Pack<Out, kCount> pack;
#pragma unroll
  for (int i = 0; i < kCount; ++i) pack.values[i] = narrow<Out>(sums[i].total);
  store_vector(dx + start, pack);
}

}  // namespace ck
