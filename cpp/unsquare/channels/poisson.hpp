// y = gain · Poisson(|z|²/gain), with the gain as the noise.
#pragma once

#include "unsquare/channels/phase.hpp"

namespace unsquare {

template <class T>
struct PoissonPosterior : Setting<T> {
  UNSQUARE_INLINE Moments<T> operator()(Values<T> y, Values<T> a) const {
    const Values<T> count = at_least(y, T{0}) * (1 / this->noise);
    const auto few = count < kMostExact + T{0.5};
    return either<T>(few, [&]() UNSQUARE_INLINE_LAMBDA { return exact(where(few, count, {}), a); },
                     [&]() UNSQUARE_INLINE_LAMBDA { return peaked(count, a, few); });
  }

 private:
  static constexpr int kMostExact = 16;

  // The likelihood is |z|^2y times a Gaussian, so the mean is that Gaussian's times a ratio 1 + w
  // of Laguerre polynomials. Counts are rounded; w is kept as a fraction to save the divisions.
  UNSQUARE_INLINE Moments<T> exact(Values<T> count, Values<T> a) const {
    const T c = this->beta() / 2;
    const T shrink = 1 / (1 + this->variance / (c * this->noise));
    const T width = this->variance * shrink / c;
    const Values<T> t = a * a * (shrink * shrink / width);
    const Values<T> rescale = 1 / (1 + t);
    const Values<T> share = t * rescale;
    Values<T> above{};
    Values<T> below = above + 1;
    Values<T> rounded{};
    const auto steps = static_cast<int>(largest(count) + T{0.5});
    for (int step = 1; step <= steps; ++step) {
      const auto k = static_cast<T>(step);
      const auto counts = count > k - T{0.5};
      const Values<T> whole = above + below;
      above = where(counts, k * rescale * whole, above);
      below = where(counts, (k - 1 + c) * rescale * below + share * whole, below);
      rounded = where(counts, Values<T>{} + k, rounded);
    }
    const Values<T> w = above / below;
    return {a * shrink * (1 + w), width * (rounded + c - t * w * (1 + w))};
  }

  // Fixed-point steps to the peak of the posterior in log r. Lanes with `few` are not wanted.
  template <class Condition>
  UNSQUARE_INLINE Moments<T> peaked(Values<T> count, Values<T> a, Condition few) const {
    const T k = this->beta() / this->variance;
    const T stiffness = k + 2 / this->noise;
    const Values<T> pull = a * (k / stiffness / 2);
    const Values<T> floor = (2 * count + this->beta()) * (1 / stiffness);
    const auto peak = [&](Values<T> b)
                          UNSQUARE_INLINE_LAMBDA { return b + square_root(b * b + floor); };
    Values<T> r = peak(pull);
    Values<T> doubt;
    if (anywhere(where(few, Values<T>{} + kSharpPhase, k * a * r) < kSharpPhase)) {
      doubt = phase_doubt<T>(k * a * r, this->real);
      for (int step = 0; step < 2; ++step) {
        r = peak(pull * (1 - doubt));
        doubt = phase_doubt<T>(k * a * r, this->real);
      }
    } else {
      r = peak(pull * (1 - sharp_phase_doubt<T>(k * a * r, this->real)));
      doubt = sharp_phase_doubt<T>(k * a * r, this->real);
    }
    return around_peak<T>(r, doubt, stiffness + 2 * count / (r * r));
  }
};

}  // namespace unsquare
