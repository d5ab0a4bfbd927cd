// y = gain · Poisson(|z|²/gain), with the gain as the noise.
#pragma once

#include "unsquare/channels/phase.hpp"

namespace unsquare {

template <class T>
struct PoissonPosterior : Setting<T> {
  UNSQUARE_INLINE Moments<T> operator()(Values<T> y, Values<T> a) const {
    const Values<T> count = at_least(y, T{0}) * (1 / this->noise);
    const auto few = count < kMostExact + T{0.5};
    return either<T>(few, [&] { return exact(where(few, count, {}), a); },
                     [&] { return peaked(count, a); });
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
    for (int step = 1; step <= kMostExact; ++step) {
      const auto k = static_cast<T>(step);
      const auto counts = count > k - T{0.5};
      if (!anywhere(counts)) break;
      const Values<T> whole = above + below;
      above = where(counts, k * rescale * whole, above);
      below = where(counts, (k - 1 + c) * rescale * below + share * whole, below);
      rounded = where(counts, rounded + 1, rounded);
    }
    const Values<T> w = above / below;
    return {a * shrink * (1 + w), width * (rounded + c - t * w * (1 + w))};
  }

  // Three fixed-point steps to the peak of the posterior in log r.
  UNSQUARE_INLINE Moments<T> peaked(Values<T> count, Values<T> a) const {
    const T k = this->beta() / this->variance;
    const T stiffness = k + 2 / this->noise;
    const Values<T> pull = a * (k / stiffness / 2);
    const Values<T> floor = (2 * count + this->beta()) * (1 / stiffness);
    Values<T> doubt{};
    Values<T> r{};
    for (int step = 0; step < 3; ++step) {
      const Values<T> b = pull * (1 - doubt);
      r = b + square_root(b * b + floor);
      doubt = phase_doubt<T>(k * a * r, this->real);
    }
    return around_peak<T>(r, doubt, stiffness + 2 * count / (r * r));
  }
};

}  // namespace unsquare
