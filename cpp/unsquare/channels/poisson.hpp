// y = gain · Poisson(|z|²/gain), with the gain as the noise.
#pragma once

#include "unsquare/channels/phase.hpp"

namespace unsquare {

template <class T>
struct PoissonPosterior : Setting<T> {
  UNSQUARE_INLINE Moments<T> operator()(Vec<T> y, Vec<T> a) const {
    const Vec<T> count = at_least(y, T{0}) * (1 / this->noise);
    const auto few = count < kMostExact + T{0.5};
    return either<T>(few, [&] { return exact(few ? count : Vec<T>{}, a); },
                     [&] { return peaked(count, a); });
  }

 private:
  static constexpr int kMostExact = 16;

  // The likelihood is |z|^2y times a Gaussian, so the mean is that Gaussian's times a ratio 1 + w
  // of Laguerre polynomials. Counts are rounded; w is kept as a fraction to save the divisions.
  UNSQUARE_INLINE Moments<T> exact(Vec<T> count, Vec<T> a) const {
    int most = 0;
    for (size_t lane = 0; lane < kLanes<T>; ++lane)
      most = std::max(most, static_cast<int>(std::floor(count[lane] + T{0.5})));
    const T c = this->beta() / 2;
    const T shrink = 1 / (1 + this->variance / (c * this->noise));
    const T width = this->variance * shrink / c;
    const Vec<T> t = a * a * (shrink * shrink / width);
    const Vec<T> rescale = 1 / (1 + t);
    const Vec<T> share = t * rescale;
    Vec<T> above{};
    Vec<T> below = above + 1;
    Vec<T> rounded{};
    for (int step = 1; step <= most; ++step) {
      const auto k = static_cast<T>(step);
      const auto counts = count >= k - T{0.5};
      const Vec<T> whole = above + below;
      above = counts ? k * rescale * whole : above;
      below = counts ? (k - 1 + c) * rescale * below + share * whole : below;
      rounded = counts ? rounded + 1 : rounded;
    }
    const Vec<T> w = above / below;
    return {a * shrink * (1 + w), width * (rounded + c - t * w * (1 + w))};
  }

  // Three fixed-point steps to the peak of the posterior in log r.
  UNSQUARE_INLINE Moments<T> peaked(Vec<T> count, Vec<T> a) const {
    const T k = this->beta() / this->variance;
    const T stiffness = k + 2 / this->noise;
    const Vec<T> pull = a * (k / stiffness / 2);
    const Vec<T> floor = (2 * count + this->beta()) * (1 / stiffness);
    Vec<T> doubt{};
    Vec<T> r{};
    for (int step = 0; step < 3; ++step) {
      const Vec<T> b = pull * (1 - doubt);
      r = b + square_root(b * b + floor);
      doubt = phase_doubt<T>(k * a * r, this->real);
    }
    return around_peak<T>(r, doubt, stiffness + 2 * count / (r * r));
  }
};

}  // namespace unsquare
