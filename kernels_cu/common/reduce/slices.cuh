// A dense array that is cut into slices, each of which is summed up and then rewritten.
//
// A line is what a team of threads walks along: one slice for Rows, and a pack's width of columns
// for Columns and Bands. A line is cut into chunks, of which each thread of the team takes one
// batch of kItems packs. `parts` blocks share a line's chunks, `batches` to each.
#pragma once
#include "common/divisor.cuh"
#include "common/pack.cuh"
#include "common/reduce/warp.cuh"

namespace ck {

struct Slices {
  int64 size;         // Elements in the array.
  int64 lines;
  int64 length;       // Packs in a line.
  int64 pitch;        // Elements from a slice's run, or row, to its next.
  Divisor run;        // Elements of a slice that lie side by side.
  Divisor row_packs;  // Packs in a run, a whole row or a band.
  Divisor tiles;      // Sets of lines that blocks take.
  Divisor parts;
  int batches;
  int full_parts;  // A cluster's other blocks have one batch fewer.
  int lead;        // Blocks by which the summing of kInCache runs ahead: at least `parts`.
};

// The first four do all the work in one launch, and differ in where a slice waits for its sum:
// in registers, in shared memory too, in those of a cluster, or nowhere since it need not wait.
// The next three are one launch each, for slices that many blocks share. kInCache does the work
// of those three in one launch, a few slices at a time.
enum Stage { kInRegisters, kInShared, kInCluster, kPassing, kSum, kFinish, kApply, kInCache };

// In a cluster.
constexpr int kMostBlocks = 8;

// What a block works on.
struct Post {
  int tile;
  int part;
};

CK_DEVICE Post post_of(const Slices& slices, int block, bool is_shared, bool parts_first) {
  if (!is_shared) return {block, 0};
  const Division<int> place = divide(block, parts_first ? slices.parts : slices.tiles);
  return parts_first ? Post{place.quotient, place.remainder}
                     : Post{place.remainder, place.quotient};
}

// Where a pack starts. Bit i of `mask` says that its element i belongs to the line.
template <class Index> struct Spot {
  Index offset;
  unsigned mask;
};

// `offset` is the element's place in memory. One that is absent has 0 for `presence` and for dy,
// and the operation's choice for x.
template <class Real> struct Element {
  Real x;
  Real dy;
  Real presence;
  int64 offset;
};

template <class Real, int kCount, class Term>
CK_DEVICE Real sum_of(const Element<Real> (&elements)[kCount], Term term) {
  Real terms[kCount];
#pragma unroll
  for (int i = 0; i < kCount; ++i) terms[i] = term(elements[i]);
  return reduce(terms, Plus{});
}

// A layout's `merge(sums, scratch, lead)` leaves a block's or a cluster's totals in every thread.
// In each block, one thread then calls `lead(index, total)` for each slice or column.

// What sweep.cuh asks of an operation, with the defaults. It must also have:
//   Sum                         a partial result of reduce.cuh, made of numbers of the compute type
//   add(sum, known, elements)   which takes in an array of one slice's elements
struct SliceOperation {
  static constexpr bool kReadsDy = false;
  // Whether an absent x is -inf, or 0.
  static constexpr bool kTakesLogits = false;
  // Without this, `apply` is given no factors, and so need not wait for the sum.
  static constexpr bool kNeedsSum = true;

  // What is known of a slice beforehand.
  struct Known {};
  CK_DEVICE Known known(int64 slice) const { return {}; }

  // What `apply` needs of the sum.
  struct Factors {};
  template <class... Rest> CK_DEVICE Factors factors(const Rest&... known_and_sum) const {
    return {};
  }

  // An element's result.
  template <class Real> CK_DEVICE Real apply(Known, Factors, Element<Real> element) const {
    return element.x;
  }

  // One thread calls this for each slice.
  template <class Sum> CK_DEVICE void record(int64 slice, Sum sum) const {}
};

}  // namespace ck
