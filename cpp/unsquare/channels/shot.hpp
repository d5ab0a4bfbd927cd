// y = |z|² + √gain |z| w, with the gain as the noise. A y of zero stands for any y below it.
#pragma once

#include "unsquare/channels/quadrature.hpp"

namespace unsquare {

template <class T>
struct ShotPosterior : Setting<T> {
  UNSQUARE_INLINE Moments<T> operator()(Values<T> y, Values<T> a) const {
    // Lin's approximation: log Φ(−t) = −ln 2 − kLinear t − kSquare t², here with t = r/√gain.
    constexpr T kLinear = 0.717;
    constexpr T kSquare = 0.416;
    const T precision = 1 / this->noise;
    const T linear = kLinear * std::sqrt(precision);
    const T square = kSquare * precision;
    // The sign of y says nothing of r.
    const Values<T> size = at_least(y, 0 - y);
    const Values<T> root = square_root(size);
    const auto lit = size > 0;
    const Values<T> variance = this->noise * (size + this->noise);
    const Peak<T> peak =
        find_peak<T>(*this, a, size, variance, [&](Values<T> r) UNSQUARE_INLINE_LAMBDA {
      const Values<T> inverse = 1 / r;
      const Values<T> ratio = at_most(root * inverse, T{1e3});
      const Values<T> stiffness = precision * (1 + ratio) * (1 + ratio * ratio);
      return Spring<T>{where(lit, stiffness, 2 * square + linear * inverse), stiffness * root};
    });
    const Values<T> c = peak.centre;
    const Values<T> misfit_there = size / c - c;
    return integrate<T>(*this, a, peak, [&](Values<T> r) UNSQUARE_INLINE_LAMBDA {
      const Values<T> inverse = 1 / r;
      const Values<T> misfit = size * inverse - r;
      const Values<T> gaussian = precision / 2 * (misfit_there - misfit) * (misfit_there + misfit);
      return Likelihood<T>{where(lit, gaussian, (c - r) * (linear + square * (c + r))),
                           where(lit, c * inverse, Values<T>{} + 1)};
    });
  }
};

}  // namespace unsquare
