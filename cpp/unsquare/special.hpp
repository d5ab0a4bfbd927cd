// Eigen's elementary functions, lane by lane.
#pragma once

#include <Eigen/Core>

#include "unsquare/simd.hpp"

namespace unsquare {

template <class T>
UNSQUARE_INLINE auto lanes_of(Vec<T>& value) {
  return Eigen::Map<Eigen::Array<T, kLanes<T>, 1>>(reinterpret_cast<T*>(&value));
}

template <class T>
UNSQUARE_INLINE Vec<T> exponential(Vec<T> value) {
  lanes_of<T>(value) = lanes_of<T>(value).exp();
  return value;
}

template <class T>
UNSQUARE_INLINE Vec<T> logarithm(Vec<T> value) {
  lanes_of<T>(value) = lanes_of<T>(value).log();
  return value;
}

}  // namespace unsquare
