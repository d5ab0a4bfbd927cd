// Moves packs between an operator's order of the measurements and the user's.
#pragma once

#include <array>
#include <limits>

#include "unsquare/simd.hpp"

namespace unsquare {

// For each lane of a pack, the index of its measurement in the user's order.
template <class T>
using Places = std::array<size_t, kLanes<T>>;
inline constexpr size_t kPadding = std::numeric_limits<size_t>::max();

// The values are `Stride` scalars apart.
template <size_t Stride, class T>
UNSQUARE_INLINE Vec<T> gather_lanes(const T* values, const Places<T>& places, T padding) {
  return [&]<size_t... Lane>(std::index_sequence<Lane...>) UNSQUARE_INLINE_LAMBDA {
    return Vec<T>{(places[Lane] == kPadding ? padding : values[Stride * places[Lane]])...};
  }(std::make_index_sequence<kLanes<T>>{});
}

template <class Lanes, size_t N, class Value>
UNSQUARE_INLINE void scatter_lanes(const Lanes& lanes, const std::array<size_t, N>& places,
                                   Value* values) {
  unroll<N>([&](auto lane) UNSQUARE_INLINE_LAMBDA {
    if (places[lane] != kPadding) values[places[lane]] = lanes[lane];
  });
}

}  // namespace unsquare
