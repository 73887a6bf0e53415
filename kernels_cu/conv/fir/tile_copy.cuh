// Moving tiles between global and shared memory, with the signal's boundary.
//
// A thread's elements lie on a few lines. Once a line's ends that lie outside the operand are
// peeled off, each element takes one addition for either address, and no test.
#pragma once
#include "common/loops.cuh"
#include "conv/fir/numbers.cuh"
#include "conv/fir/params.cuh"

namespace ck {

// Elements `begin` to `end` of a line. `across` is the line's position along the other axis.
template <class Index> struct TileLine {
  int axis, begin, end;
  Index across, start, step, stride;
  int shared_start, shared_step;

  CK_DEVICE int across_axis() const { return kRow + kCol - axis; }
  CK_DEVICE Index position(int n) const { return start + n * step; }
  CK_DEVICE Index offset(int n) const { return position(n) * stride; }
  CK_DEVICE int shared(int n) const { return shared_start + n * shared_step; }

  // Leaves the elements whose positions are below `size`, and calls `visit` with the others.
  template <class Visit> CK_DEVICE void peel(int64 size, Visit visit) {
#pragma unroll 1
    while (begin < end && !is_within(position(begin), size)) visit(begin++);
#pragma unroll 1
    while (begin < end && !is_within(position(end - 1), size)) visit(--end);
  }
};

template <class Index, class Visit>
CK_DEVICE void for_each_line(const FirTile& tile, const Index* origin, Visit visit) {
  const TilePlace place = place_of(threadIdx.x, tile.threads);
  const bool is_row = tile.line_axis == kCol;
  const int axis = tile.line_axis, other = kRow + kCol - axis;
  const int first = is_row ? place.col : place.row, first_line = is_row ? place.row : place.col;
  const int threads = tile.line_threads.value, pitch = is_row ? 1 : tile.pitch;
  if (first >= threads || first_line >= tile.lines_at_once) return;

  TileLine<Index> line{axis};
  line.end = divide(tile.extents[axis] - first + threads - 1, tile.line_threads).quotient;
  line.start = (is_row ? origin[kCol] : origin[kRow]) + first * Index(tile.steps[axis]);
  line.step = threads * Index(tile.steps[axis]);
  line.stride = tile.strides[axis];
  line.shared_step = threads * pitch;
#pragma unroll 1
  for (int n = first_line; n < tile.extents[other]; n += tile.lines_at_once) {
    line.across = (is_row ? origin[kRow] : origin[kCol]) + n * Index(tile.steps[other]);
    line.shared_start = first * pitch + n * (is_row ? tile.pitch : 1);
    visit(line);
  }
}

template <class Index>
CK_DEVICE Index line_offset(const FirTile& tile, const Index* origin, Index depth,
                            const TileLine<Index>& line) {
  return origin[kOffset] + depth * Index(tile.strides[kDepth]) +
         line.across * Index(tile.strides[line.across_axis()]);
}

template <class Value, class T> constexpr bool kCopiesAsync = kHasCpAsync && kSame<T, Value>;

template <class Value, class T> CK_DEVICE void load_element(Value* shared, const T* global) {
  if constexpr (kCopiesAsync<Value, T>) {
    cp_async<sizeof(T)>(shared, global);
  } else {
    *shared = convert<Value>(*global);
  }
}

template <class Value, class T, class Index>
CK_DEVICE void load_line(Value* shared, const T* data, const TileLine<Index>& line) {
  if constexpr (kCopiesAsync<Value, T>) {
#pragma unroll 4
    for (int n = line.begin; n < line.end; ++n) {
      load_element(shared + line.shared(n), data + line.offset(n));
    }
  } else {
    unrolled_for<sizeof(T) <= 4 ? 8 : 4>(
        line.begin, line.end, 1, [&](int n) { return data[line.offset(n)]; },
        [&](int n, T value) { shared[line.shared(n)] = convert<Value>(value); });
  }
}

// The taps past the filter's end are never read, and so are left out.
template <class Value, class T, class Index>
CK_DEVICE void load_filter(Value* shared, const T* data, const FirTile& tile, const Index* origin) {
  for_each_line(tile, origin, [&](TileLine<Index> line) {
    if (!is_within(line.across, tile.sizes[line.across_axis()])) return;
    line.peel(tile.sizes[line.axis], [](int) {});
    load_line(shared, data + line_offset(tile, origin, origin[kDepth], line), line);
  });
}

template <class Value, class T, class Index>
CK_DEVICE void load_signal(Value* shared, const T* data, const FirTile& tile, const Index* origin,
                           const Boundary* boundaries, Value fill) {
  const Index depth = cell_at(boundaries[kDepth], origin[kDepth]);
  for_each_line(tile, origin, [&](TileLine<Index> line) {
    line.across = cell_at(boundaries[line.across_axis()], line.across);
    const T* const cells = data + line_offset(tile, origin, depth, line);
    const Boundary& boundary = boundaries[line.axis];
    line.peel(depth < 0 || line.across < 0 ? 0 : boundary.size, [&](int n) {
      if (boundary.kind == kConstantBoundary) {
        shared[line.shared(n)] = fill;
      } else {
        const Index cell = cell_at(boundary, line.position(n));
        load_element(shared + line.shared(n), cells + cell * line.stride);
      }
    });
    load_line(shared, cells, line);
  });
}

CK_DEVICE void wait_for_loads() {
  cp_async_commit();
  cp_async_wait(0);
  __syncthreads();
}

template <class Value, class T, class Index, class Finish>
CK_DEVICE void store_result(T* data, const Value* shared, const FirTile& tile, const Index* origin,
                            Finish finish) {
  for_each_line(tile, origin, [&](TileLine<Index> line) {
    if (!is_within(line.across, tile.sizes[line.across_axis()])) return;
    line.peel(tile.sizes[line.axis], [](int) {});
    T* const cells = data + line_offset(tile, origin, origin[kDepth], line);
#pragma unroll 4
    for (int n = line.begin; n < line.end; ++n) {
      cells[line.offset(n)] = convert<T>(finish(shared[line.shared(n)]));
    }
  });
}

}  // namespace ck
