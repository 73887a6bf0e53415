// Loading one tile of the signal or the filter into shared memory, with its boundary.
#pragma once
#include "common/loops.cuh"
#include "conv/fir/numbers.cuh"
#include "conv/fir/params.cuh"

namespace ck {

// Without `boundaries`, whatever lies outside the operand is `fill`. The copies may be
// asynchronous: wait with `wait_for_tiles`.
template <bool kRowsAreFast, class Value, class T, class Index>
CK_DEVICE void load_tile(Value* shared, const T* data, const FirTile& tile, const Index* origin,
                         const Boundary* boundaries, Value fill) {
  const Index depth = boundaries ? cell_at(boundaries[kDepth], origin[kDepth]) : origin[kDepth];
  data += origin[kOffset] + depth * Index(tile.strides[kDepth]);

  struct Source {
    Index offset;
    int shared;
    bool is_cell;
  };
  const auto locate = [&](int index) {
    TileElement<kRowsAreFast, Index> element(tile, origin, index);
    bool is_cell = element.is_inside(tile);
    if (!is_cell && boundaries && boundaries[kCol].kind != kConstantBoundary) {
      element.row = cell_at(boundaries[kRow], element.row);
      element.col = cell_at(boundaries[kCol], element.col);
      is_cell = true;
    }
    return Source{element.offset(tile), element.shared, is_cell && depth >= 0};
  };

  const int size = tile.extents[kRow] * tile.extents[kCol];
  if constexpr (kHasCpAsync && kSame<T, Value>) {
#pragma unroll 4
    for (int index = threadIdx.x; index < size; index += blockDim.x) {
      const Source source = locate(index);
      if (source.is_cell) cp_async<sizeof(T)>(shared + source.shared, data + source.offset);
      if (!source.is_cell) shared[source.shared] = fill;
    }
  } else {
    struct Fetched {
      Source source;
      RawPack<T, 1> raw;
    };
    const auto fetch = [&](int index) {
      Fetched fetched{locate(index), {}};
      if (fetched.source.is_cell) fetched.raw.load(data + fetched.source.offset);
      return fetched;
    };
    block_strided_for<sizeof(T) <= 4 ? 8 : 4>(size, fetch, [&](int, const Fetched& fetched) {
      T element;
      memcpy(&element, fetched.raw.words, sizeof element);
      shared[fetched.source.shared] = fetched.source.is_cell ? convert<Value>(element) : fill;
    });
  }
}

CK_DEVICE void wait_for_tiles() {
  cp_async_commit();
  cp_async_wait(0);
  __syncthreads();
}

}  // namespace ck
