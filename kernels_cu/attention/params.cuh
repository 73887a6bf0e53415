// The attention kernels' run-time parameters. _ops/attention/cuda/params.py is the host's side.
#pragma once
#include "common/gemm/types.cuh"
#include "common/layout.cuh"

namespace ck {

// Indexes a pair of operands by their head dimension: q and k have one, and v and dy the other.
enum Operand { kQk, kVo };

// Of an array (batch..., heads, length, dim). Its rows are contiguous, and whole aligned packs.
struct HeadStrides {
  BatchStrides batch;
  int64 head;
  int64 row;
};

CK_DEVICE int64 row_offset(const HeadStrides& strides, int batch, int head, int row) {
  return batch_offset(batch, strides.batch) + head * strides.head + row * strides.row;
}

// Of an array that broadcasts to the logits.
struct LogitStrides {
  LayoutStrides batch;
  int64 head;
  int64 query;
  int64 key;
};

// `group` query heads share a key head. Query i sees key j only if j <= i + diagonal.
struct AttentionShape {
  LayoutShape batch;
  Divisor heads;
  Divisor group;
  int queries;
  int keys;
  int dims[2];
  int diagonal;
};

// From the fastest on, a work tile is numbered by its row tile, split, resident head and batch.
// A persistent block takes `span` consecutive ones at a time.
struct Schedule {
  Divisor row_tiles;
  Divisor splits;
  Divisor heads;
  int work_tiles;
  int span;
};

// The arrays are indexed by Operand.
struct AttentionParams {
  AttentionShape shape;
  Schedule schedule;
  HeadStrides resident[2];
  HeadStrides streamed[2];
  HeadStrides results[2];
  int64 split_strides[2];
  LogitStrides mask;
  LogitStrides bias;
  uint64 seed;
  uint64 first_draw;
  // The queries that each head has in the array of QueryPair.
  int padded_queries;
};

// A weight is 2^(scale_log2 * (logit - maximum)). Without a bias, the logit is q . k and scale_log2
// is scale * log2(e). With one, the logit holds the scale.
//
// These are not doubles for every type: converting one in the main loop waits for the tensor cores.
template <class Real> struct AttentionScalars {
  Real scale;
  Real scale_log2;
  Real dropout;
  // Multiplies the weights that dropout keeps.
  Real dropout_scale;
};

// For the loads that do not go through TMA.
template <class T> struct Operands {
  const T* resident[2];
  const T* streamed[2];
};

// Counts the query heads in C order.
CK_DEVICE int64 flat_head(const AttentionShape& shape, int batch, int head) {
  return batch * shape.heads.value + head;
}

}  // namespace ck
