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
template <int kAxis, class T, class Index, int kRank, int kParts, int kCount>
CK_DEVICE void add_repeats(const T* dy, Index part_stride, const PadParams<kRank>& params,
                           const Index (&cells)[kRank],
                           KahanSum<Compute<T>> (&sums)[kParts][kCount]) {
  const PadAxis& axis = params.axes[kAxis];
  const Index cell = cells[kAxis], first = axis.first, stop = axis.stop;
  const auto address = [&](Index position, int part) {
    return dy + ((position - first) * Index(axis.read_stride) + part * part_stride);
  };
  const auto is_interior = [&](Index at) {
    return at >= Index(axis.interior_first) && at < Index(axis.interior_stop);
  };
  if constexpr (kAxis < kRank - 1) {
    for_each_position(axis.boundary, cell, first, stop, [&](Index at) {
      add_repeats<kAxis + 1>(address(at, 0), part_stride, params, cells, sums);
    });
  } else {
    // The cells' own positions go first, so that those loads are in flight together.
    RawPack<T, 1> own[kParts][kCount] = {};
#pragma unroll
    for (int n = 0; n < kParts * kCount; ++n) {
      const int part = n / kCount, i = n % kCount;
      if (cell + i >= first && cell + i < stop) own[part][i].load(address(cell + i, part));
    }
#pragma unroll
    for (int n = 0; n < kParts * kCount; ++n) {
      sums[n / kCount][n % kCount].add(widen(own[n / kCount][n % kCount][0]));
    }
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if (is_interior(cell + i)) continue;
      for_each_position(axis.boundary, cell + i, first, stop, [&](Index at) {
        if (at == cell + i) return;
#pragma unroll
        for (int part = 0; part < kParts; ++part) sums[part][i].add(widen(*address(at, part)));
      });
    }
  }
}

// The adjoint, as a gather. A thread writes an aligned pack of kCount, which divides a row. It does
// so in each of kParts parts of the batch, which share the search. `params` describes the first.
template <class T, class Out, class Index, int kCount, int kRank, int kParts>
CK_KERNEL pad_adjoint(const T* dy, Out* dx, const PadParams<kRank>& params, VirtualBlock vblock) {
  const Index start = global_thread(vblock) * kCount, size = params.written_size;
  if (start >= size) return;
  Index cells[kRank], rest = start;
#pragma unroll
  for (int a = kRank - 1; a >= 0; --a) {
    cells[a] = a ? take_digit(rest, params.axes[a].written_size) : rest;
  }
  const PadAxis& batch = params.axes[0];
  KahanSum<Compute<T>> sums[kParts][kCount];
  add_repeats<0>(dy, Index(batch.boundary.size * batch.read_stride), params, cells, sums);
#pragma unroll
  for (int part = 0; part < kParts; ++part) {
    Pack<Out, kCount> pack;
#pragma unroll
    for (int i = 0; i < kCount; ++i) pack.values[i] = narrow<Out>(sums[part][i].total);
    store_vector(dx + (start + part * size), pack);
  }
}

}  // namespace ck
