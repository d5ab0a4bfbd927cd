// y = gain · Poisson(|z|²/gain) + σw, with the gain as the noise. The further parameters are σ,
// and what a y of zero stands for.
//
// With b = σ²/gain, y + b is taken as counts of |z|² + b. Those have the right mean and variance,
// and become Poisson's law and Gauss's at the two ends.
#pragma once

#include "unsquare/channels/quadrature.hpp"

namespace unsquare {

template <class T>
struct CameraPosterior : Setting<T> {
  UNSQUARE_INLINE Moments<T> operator()(Values<T> measured, Values<T> a) const {
    const T gain = this->noise;
    const T read = this->more[0] * this->more[0];
    const Values<T> y = where(measured * measured > 0, measured, Values<T>{} + this->more[1]);
    const Values<T> bright = at_least(y, T{0});
    const Values<T> root = square_root(bright);
    const Values<T> variance = read + gain * (bright + gain);
    const Peak<T> peak =
        find_peak<T>(*this, a, bright, variance, [&](Values<T> r) UNSQUARE_INLINE_LAMBDA {
      const Values<T> precision = 2 / (gain * r * r + read);
      const Values<T> towards_root = precision * r * (root + r);
      return Spring<T>{towards_root + precision * (bright - y), towards_root * root};
    });
    const Values<T> c = peak.centre;
    const Values<T> precision = 1 / (gain * c * c + read);
    // Negative if y is below −b. Cutting that off would bias the mean.
    const Values<T> counts = gain * y + read;
    return integrate<T>(*this, a, peak, [&](Values<T> r) UNSQUARE_INLINE_LAMBDA {
      const Values<T> change = (r - c) * (r + c) * precision;
      const Values<T> exponent = change * (y - c * c - counts * change * curving(gain * change));
      return Likelihood<T>{exponent, Values<T>{} + 1};
    });
  }

 private:
  // (t − log(1 + t))/t², with no cancellation.
  UNSQUARE_INLINE static Values<T> curving(Values<T> t) {
    constexpr std::array kSeries{-1.0 / 5, 1.0 / 4, -1.0 / 3, 1.0 / 2};
    const Values<T> square = at_least(t * t, T{0.01});
    const Values<T> direct =
        (t - by_parts([](Vec<T> x) UNSQUARE_INLINE_LAMBDA { return logarithm<T>(x); },
                      at_least(1 + t, T{1e-7}))) /
        square;
    return where(square > T{0.01}, direct, polynomial<T>(kSeries, t));
  }
};

}  // namespace unsquare
