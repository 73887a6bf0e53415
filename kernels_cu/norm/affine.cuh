// Where each element's weight and bias come from. An operation takes them as its two parameters.
#pragma once
#include "common/divisor.cuh"
#include "common/pack.cuh"
#include "common/reduce/operation.cuh"

namespace ck {

enum AffineKind {
  kPerPosition,  // Layer and RMS norm.
  kPerSlice,     // A slice is one channel of one image.
  kPerRun,       // A slice is a group of channels, each of them a run of pixels.
  kPerPack       // The same, where no pack has two channels.
};

// `group_channels` slices share their statistics where a slice is one channel.
struct ChannelShape {
  Divisor channels;
  Divisor group_channels;
  Divisor pixels;
};

// `weight` and `bias` may be null. For kPerPosition they are aligned to 16 bytes.
template <class Param, int kKind> struct Affine {
  using Real = Compute<Param>;
  static constexpr bool kIsPerSlice = kKind == kPerSlice;

  // The weight and the bias for kPerSlice, or else the slice's first channel.
  struct Constants {
    Real weight, bias;
    int64 channel;
  };

  const Param* weight;
  const Param* bias;
  const ChannelShape& shape;

  // The index of a slice's statistics.
  CK_DEVICE int64 group_of(int64 slice) const {
    return kIsPerSlice ? divide(slice, shape.group_channels).quotient : slice;
  }

  CK_DEVICE Constants load_constants(int64 slice) const {
    if (kKind == kPerPosition) return {0, 0, 0};
    if (!kIsPerSlice) {
      return {0, 0, divide(slice * shape.group_channels.value, shape.channels).remainder};
    }
    const int64 channel = divide(slice, shape.channels).remainder;
    return {at(weight, channel, 1), at(bias, channel, 0), 0};
  }

  // Fills the last two values of each element. `constants_of(i)` are those of element i's slice.
  template <class Map, int kCount, class ConstantsOf>
  CK_DEVICE void load(Element<Real, kCount> (&pack)[Map::kWidth], ConstantsOf constants_of) const {
    if constexpr (kIsPerSlice) {
#pragma unroll
      for (int i = 0; i < Map::kWidth; ++i) {
        pack[i].in[kCount - 2] = constants_of(i).weight;
        pack[i].in[kCount - 1] = constants_of(i).bias;
      }
    } else if constexpr (kKind == kPerPosition && Map::kPositionStep == 1) {
      load_vectors<kCount - 2>(pack, weight, 1);
      load_vectors<kCount - 1>(pack, bias, 0);
    } else {
      const auto index_of = [&](int i) {
        const typename Map::Index position = pack[i].position;
        if (kKind == kPerPosition) return int64(position);
        return constants_of(i).channel + divide(position, shape.pixels).quotient;
      };
      constexpr bool kIsUniform = kKind == kPerPack || Map::kPositionStep == 0;
#pragma unroll
      for (int i = 0; i < Map::kWidth; ++i) {
        const bool repeats = kIsUniform && i > 0;
        pack[i].in[kCount - 2] = repeats ? pack[0].in[kCount - 2] : at(weight, index_of(i), 1);
        pack[i].in[kCount - 1] = repeats ? pack[0].in[kCount - 1] : at(bias, index_of(i), 0);
      }
    }
  }

 private:
  static CK_DEVICE Real at(const Param* values, int64 index, Real otherwise) {
    return values ? widen(load_read_only(values + index)) : otherwise;
  }

  // Beside eight half elements, float32 parameters take two vectors.
  template <int kValue, int kCount, int kWidth>
  static CK_DEVICE void load_vectors(Element<Real, kCount> (&pack)[kWidth], const Param* values,
                                     Real otherwise) {
    constexpr int kVector = kWidth * sizeof(Param) > 16 ? kWidth / 2 : kWidth;
#pragma unroll
    for (int first = 0; first < kWidth; first += kVector) {
      auto vector = RawPack<Param, kVector>::filled(narrow<Param>(otherwise));
      if (values) vector.fetch(values + pack[0].position + first);
#pragma unroll
      for (int i = 0; i < kVector; ++i) pack[first + i].in[kValue] = widen(vector[i]);
    }
  }
};

}  // namespace ck
