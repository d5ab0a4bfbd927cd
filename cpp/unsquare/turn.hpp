// Points of the unit circle, a vector at a time.
#pragma once

#include <numbers>

#include "unsquare/simd.hpp"

namespace unsquare {

// What is left of each value beyond the nearest whole number.
template <class T>
UNSQUARE_INLINE Vec<T> fraction(Vec<T> values) {
  // The sum has no room for a fraction, so it is rounded away.
  constexpr T kWhole = sizeof(T) == 4 ? 0x1.8p23 : 0x1.8p52;
  return values - ((values + kWhole) - kWhole);
}

// exp(2πi · turns): Taylor's series at half the angle, and then the square.
template <class T>
UNSQUARE_INLINE Pack<T> turned(Vec<T> turns) {
  constexpr int kTerms = sizeof(T) == 4 ? 6 : 11;
  const Vec<T> half = std::numbers::pi_v<T> * at_most(at_least(fraction<T>(turns), T{-1}), T{1});
  Pack<T> root{Vec<T>{} + 1, Vec<T>{} + 1};
  unroll<kTerms>([&](auto term) UNSQUARE_INLINE_LAMBDA {
    constexpr T kEven = 2 * (kTerms - decltype(term)::value);
    root = {1 - root.re * (half * half) * (1 / (kEven * (kEven - 1))),
            1 - root.im * (half * half) * (1 / (kEven * (kEven + 1)))};
  });
  root.im *= half;
  return root.template times<false>(root);
}

}  // namespace unsquare
