// Padding and cropping of any axes, and the adjoint. The array that is written is dense, with its
// axes in this order. The other has any strides.
//
// Finding where a pack's elements lie costs more than moving them. So a thread does the same pack
// in each of kParts parts of the batch, and the params describe the first part.
#include "common/boundary/boundary.cuh"
#include "common/pack.cuh"
#include "common/reduce/warp.cuh"
#include "common/virtual_block.cuh"

namespace ck {

// The padded axis holds the positions from `first` up to `stop`.
struct PadAxis {
  Boundary boundary;
  Divisor written_size;
  int64 read_stride;
  int64 first;
  int64 stop;
};

template <int kRank> struct PadParams {
  int64 written_size;
  int64 part_stride;  // In the array that is read.
  PadAxis axes[kRank];
};

// The constant, repeated over 16 bytes.
struct PadValue {
  uint64 words[2];
};

// An offset into x, unless the result holds the constant there.
template <class Index> struct PadSource {
  Index offset = 0;
  bool is_constant = false;

  CK_DEVICE PadSource moved(const PadAxis& axis, Index at) const {
    const Index cell = cell_at(axis.boundary, at + Index(axis.first));
    return {offset + cell * Index(axis.read_stride), is_constant || cell < 0};
  }
};

template <class Index, int kRank>
CK_DEVICE PadSource<Index> source_row(const PadParams<kRank>& params, Index row) {
  PadSource<Index> source;
#pragma unroll
  for (int a = kRank - 2; a >= 0; --a) {
    source = source.moved(params.axes[a], a ? take_digit(row, params.axes[a].written_size) : row);
  }
  return source;
}

// Elements are words of kBytes, whatever they mean. A thread writes an aligned pack of kCount,
// which is at most a row's length, so that the pack spans at most two rows.
template <class Index, int kBytes, int kCount, int kRank, int kParts>
CK_KERNEL pad(const void* x, void* y, const PadParams<kRank>& params, const PadValue& value,
              VirtualBlock vblock) {
  using Word = Words<kBytes>;
  const Index start = global_thread(vblock) * kCount, size = params.written_size;
  if (start >= size) return;
  const PadAxis& axis = params.axes[kRank - 1];
  const auto [row, col] = divide(start, axis.written_size);
  const Index cols_left = Index(axis.written_size.value) - col;
  const PadSource<Index> own_row = source_row(params, row);
  PadSource<Index> next_row{0, true};
  if (cols_left < kCount && start + cols_left < size) next_row = source_row(params, row + 1);

  PadSource<Index> sources[kCount];
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    const bool wraps = i >= cols_left;
    sources[i] = own_row;
    if (wraps) sources[i] = next_row;
    sources[i] = sources[i].moved(axis, wraps ? i - cols_left : col + i);
  }
  Word constant;
  memcpy(&constant, &value, kBytes);
  RawPack<Word, 1> words[kParts][kCount];
#pragma unroll
  for (int n = 0; n < kParts * kCount; ++n) {
    const int part = n / kCount, i = n % kCount;
    const Index offset = sources[i].offset + part * Index(params.part_stride);
    words[part][i].take(constant);
    if (!sources[i].is_constant) words[part][i].load(static_cast<const Word*>(x) + offset);
  }
#pragma unroll
  for (int part = 0; part < kParts; ++part) {
    Word* const target = static_cast<Word*>(y) + (start + part * size);
    Pack<Word, kCount> pack;
#pragma unroll
    for (int i = 0; i < kCount; ++i) words[part][i].store(pack.values + i);
    if (kParts > 1 || start + kCount <= size) {
      store_vector(target, pack);
    } else {
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        if (start + i < size) target[i] = pack.values[i];
      }
    }
  }
}

// Calls `add(part, i, term)` with every element of dy, along the axes from kAxis on, that repeats
// the ith of a row's kCount cells.
template <int kAxis, int kParts, int kCount, class T, class Index, int kRank, class Add>
CK_DEVICE void gather_repeats(const T* dy, Index offset, const PadParams<kRank>& params,
                              const Index (&cells)[kRank], Add add) {
  const PadAxis& axis = params.axes[kAxis];
  const auto repeats_of = [&](Index cell) {
    return Repeats<Index>(axis.boundary, cell, axis.first, axis.stop);
  };
  const auto offset_of = [&](const Repeats<Index>& repeats) {
    return offset + (repeats.position - Index(axis.first)) * Index(axis.read_stride);
  };
  if constexpr (kAxis < kRank - 1) {
#pragma unroll 1
    for (auto repeats = repeats_of(cells[kAxis]); !repeats.is_done(); repeats.advance()) {
      gather_repeats<kAxis + 1, kParts, kCount>(dy, offset_of(repeats), params, cells, add);
    }
  } else {
    Repeats<Index> repeats[kCount];
#pragma unroll
    for (int i = 0; i < kCount; ++i) repeats[i] = repeats_of(cells[kAxis] + i);
    // The cells advance together, so that a round's loads are all in flight at once.
#pragma unroll 1
    for (bool has_more = true; has_more;) {
      RawPack<T, 1> terms[kParts][kCount] = {};
      has_more = false;
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        const bool has_term = !repeats[i].is_done();
#pragma unroll
        for (int part = 0; part < kParts; ++part) {
          const Index at = offset_of(repeats[i]) + part * Index(params.part_stride);
          if (has_term) terms[part][i].load(dy + at);
        }
        if (has_term) repeats[i].advance();
        has_more |= !repeats[i].is_done();
      }
#pragma unroll
      for (int n = 0; n < kParts * kCount; ++n) {
        add(n / kCount, n % kCount, widen(terms[n / kCount][n % kCount][0]));
      }
    }
  }
}

// The adjoint, as a gather. A thread writes an aligned pack of kCount, which divides a row.
template <class T, class Out, class Index, int kCount, int kRank, int kParts, bool kLongSums>
CK_KERNEL pad_adjoint(const T* dy, Out* dx, const PadParams<kRank>& params, VirtualBlock vblock) {
  const Index start = global_thread(vblock) * kCount, size = params.written_size;
  if (start >= size) return;
  Index cells[kRank], rest = start;
#pragma unroll
  for (int a = kRank - 1; a >= 0; --a) {
    cells[a] = a ? take_digit(rest, params.axes[a].written_size) : rest;
  }
  KahanSum<Compute<T>> sums[kParts][kCount];
  const auto add = [&](int part, int i, Compute<T> term) {
    if constexpr (kLongSums) {
      sums[part][i].add(term);
    } else {
      sums[part][i].total = ieee_add(sums[part][i].total, term);
    }
  };
  gather_repeats<0, kParts, kCount>(dy, Index(0), params, cells, add);
#pragma unroll
  for (int part = 0; part < kParts; ++part) {
    Pack<Out, kCount> pack;
#pragma unroll
    for (int i = 0; i < kCount; ++i) pack.values[i] = narrow<Out>(sums[part][i].total);
    store_vector(dx + (start + part * size), pack);
  }
}

}  // namespace ck
