// The body of every elementwise kernel, for any number of operands of any float types.
//
// A thread takes kUnroll vectors, a block's width apart, and loads them all before it computes.
// Each element is read once and written once, so an output may be the very same view as an input.
// Requires a block for every blockDim.x * kUnroll whole vectors, and at least one block.
#pragma once
#include "common/elementwise/iterator.cuh"

namespace ck {

// The array that is operand kIndex of the iteration.
template <int kIndex, bool kReads, bool kWrites, class T> struct MapOperand {
  T* data;
};

template <int kIndex, bool kIsUsed = true, class T>
CK_DEVICE MapOperand<kIndex, kIsUsed, false, T> input(const T* data) {
  return {const_cast<T*>(data)};
}

template <int kIndex, bool kIsAlsoRead = false, class T>
CK_DEVICE MapOperand<kIndex, kIsAlsoRead, true, T> output(T* data) {
  return {data};
}

// A thread's vectors of one operand, and the one that it is working on in the compute type.
template <class At, int kUnroll, class Operand> struct MapRegisters;

template <class At, int kUnroll, int kIndex, bool kReads, bool kWrites, class T>
struct MapRegisters<At, kUnroll, MapOperand<kIndex, kReads, kWrites, T>> {
  T* data;
  Pack<T, At::kReals> loaded[kUnroll] = {};
  Compute<T> values[At::kReals] = {};

  CK_DEVICE void load(const At& at, int k) {
    if constexpr (kReads) loaded[k] = at.template load<kIndex>(data);
  }

  CK_DEVICE Compute<T>* widened(int k) {
#pragma unroll
    for (int i = 0; i < At::kReals; ++i) values[i] = widen(loaded[k].values[i]);
    return values;
  }

  CK_DEVICE void store(const At& at, bool is_inside) const {
    if constexpr (kWrites) {
      Pack<T, At::kReals> result;
#pragma unroll
      for (int i = 0; i < At::kReals; ++i) result.values[i] = narrow<T>(values[i]);
      if (is_inside) at.template store<kIndex>(data, result);
    }
  }
};

template <class At, int kUnroll, int kOperands, int kRank, class Apply, class... Registers>
CK_DEVICE void map_vectors(const Iteration<kOperands, kRank>& iteration, int first, int vectors,
                           Apply apply, Registers... registers) {
  if (first >= vectors) return;
#pragma unroll
  for (int k = 0; k < kUnroll; ++k) {
    // Past the end a thread loads its first vector again, so that no load is conditional.
    const int vector = first + k * blockDim.x;
    const At at{iteration, (vector < vectors ? vector : first) * At::kElements};
    (registers.load(at, k), ...);
  }
#pragma unroll
  for (int k = 0; k < kUnroll; ++k) {
    const int vector = first + k * blockDim.x;
    const At at{iteration, (vector < vectors ? vector : first) * At::kElements};
    apply(at, registers.widened(k)...);
    (registers.store(at, vector < vectors), ...);
  }
}

// `apply(iterator, values...)` gets one vector of each operand, and overwrites the outputs'.
template <int kParts, int kWidth, int kUnroll, int kContiguous, int kOperands, int kRank,
          class Apply, class... Operands>
CK_DEVICE void map_elements(const Iteration<kOperands, kRank>& iteration, Apply apply,
                            Operands... operands) {
  using Wide = Iterator<kOperands, kParts, kWidth, kRank, kContiguous>;
  using Narrow = Iterator<kOperands, kParts, 1, kRank, kContiguous>;
  const int vectors = unsigned(iteration.elements) / kWidth;
  const int first = blockIdx.x * blockDim.x * kUnroll + threadIdx.x;
  map_vectors<Wide, kUnroll>(iteration, first, vectors, apply,
                             MapRegisters<Wide, kUnroll, Operands>{operands.data}...);
  // The first block also takes the tail, one element to a thread.
  if (kWidth > 1 && blockIdx.x == 0) {
    map_vectors<Narrow, 1>(iteration, vectors * kWidth + threadIdx.x, iteration.elements, apply,
                           MapRegisters<Narrow, 1, Operands>{operands.data}...);
  }
}

}  // namespace ck
