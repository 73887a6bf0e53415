// A walk over an array of any strides and over its twin, whose channels are last and whole packs.
// A thread takes one pack of the twin. _cuda/conv/relayout.py orders them to suit both arrays.
#pragma once
#include "common/pack.cuh"
#include "common/radix.cuh"
#include "common/role.cuh"

namespace ck {

// `channel` is the first of a pack. In a ragged walk it may lie past `channels`.
struct Relayout {
  Radix radix;
  Linear strided;
  Linear packed;
  Linear channel;
  int64 channels;
  int64 channel_stride;
};

}  // namespace ck
