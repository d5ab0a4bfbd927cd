// What a detector's pixels say of a model's light, when some are gaps and some are saturated.
#pragma once

#include <limits>

#include "unsquare/simd.hpp"

namespace unsquare {

// A vector of pixels as a loss is to see them. At a gap both sides are zero.
template <class T>
struct Reading {
  // For a pixel that is not saturated, the most light that counts.
  static constexpr T kUnbounded = std::numeric_limits<T>::infinity();

  // `measured` is NaN at a gap. Any light from `most` up fits a saturated pixel equally well.
  UNSQUARE_INLINE Reading(Vec<T> measured, Vec<T> light, Vec<T> most)
      : valid(is_number(measured)),
        y(counted(measured)),
        model(counted(light > most ? most : light)) {}

  // Those values, with zero at the gaps.
  UNSQUARE_INLINE Vec<T> counted(Vec<T> values) const { return valid ? values : Vec<T>{}; }

  decltype(is_number(Vec<T>{})) valid;
  Vec<T> y, model;
};

}  // namespace unsquare
