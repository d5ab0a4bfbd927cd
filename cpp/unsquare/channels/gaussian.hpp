// y = |z|² + σw, with σ as the noise.
#pragma once

#include "unsquare/channels/phase.hpp"

namespace unsquare {

template <class T>
struct GaussianPosterior : Setting<T> {
  UNSQUARE_INLINE Moments<T> operator()(Values<T> y, Values<T> a) const {
    // Of |z|² before y is seen.
    const Values<T> spread = 2 * this->variance / this->beta() * (this->variance + 2 * a * a);
    // A y far above |ω|² pulls the posterior away from the prior's nodes.
    const Values<T> pull = this->variance * at_least(y - a * a, T{0}) / 2;
    return either<T>(spread + pull < T{1.5} * this->noise * this->noise,
                     [&] { return broad(y, a); }, [&] { return peaked(y, a, spread); });
  }

 private:
  // The likelihood is the wider of the two, so the posterior is close to the prior, and G-VAMP
  // lives on the difference. Gauss-Hermite nodes of the prior get that right; a peak does not.
  UNSQUARE_INLINE Moments<T> broad(Values<T> y, Values<T> a) const {
    constexpr std::array kNodes{0.0, 1.3556261799742659, -1.3556261799742659, 2.8569700138728056,
                                -2.8569700138728056};
    constexpr std::array kWeights{8.0 / 15, 0.22207592200561266, 0.22207592200561266,
                                  0.011257411327720689, 0.011257411327720689};
    // Across ω, four nodes in mirrored pairs, at squared distances of 3 ∓ √6 variances.
    constexpr std::array kPairWeights{0.908248290463863, 0.091751709536137};
    const T half = this->real ? 0 : this->variance / 2;
    const std::array across{T(0.550510257216822) * half, T(5.449489742783178) * half};
    const T deviation = std::sqrt(this->variance / this->beta());
    const Values<T> misfit = (y - a * a) / this->noise;
    Values<T> total{};
    Values<T> first{};
    Values<T> second{};
    for (size_t i = 0; i < kNodes.size(); ++i) {
      const T along = deviation * static_cast<T>(kNodes[i]);
      for (size_t j = 0; j < across.size(); ++j) {
        const T distance = along * along + across[j];
        const Values<T> change = (2 * along * a + distance) * (1 / this->noise);
        const Values<T> weight = static_cast<T>(kWeights[i] * kPairWeights[j]) *
                                 exponential<T>(at_most(change * (misfit - change / 2), T{60}));
        total = total + weight;
        first = first + weight * along;
        second = second + weight * distance;
      }
    }
    const Values<T> move = first / total;
    return {a + move, second / total - move * move};
  }

  // Three fixed-point steps to the peak of the posterior in log r.
  UNSQUARE_INLINE Moments<T> peaked(Values<T> y, Values<T> a, Values<T> spread) const {
    const T beta = this->beta();
    const T v = this->variance;
    const T k = beta / v;
    const T sigma2 = this->noise * this->noise;
    Values<T> r2 = (sigma2 * (a * a + v) + spread * at_least(y, T{0})) / (sigma2 + spread);
    Values<T> r = square_root(r2);
    Values<T> doubt = phase_doubt<T>(k * a * r, this->real);
    for (int step = 0; step < 3; ++step) {
      const Values<T> b = k * a * (1 - doubt);
      const Values<T> p = y - sigma2 / 2 * (k - b / (2 * r));
      const Values<T> c = sigma2 / 2 * (beta + b * r / 2);
      const Values<T> g = 1 + 1 / (r2 * r2 * (1 / sigma2) + beta / 2 + b * r / 4);
      const Values<T> root = square_root(p * p + 4 * g * c);
      r2 = where(p > 0, p + root, 2 * c) / where(p > 0, 2 * g, root - p);
      r = square_root(r2);
      doubt = phase_doubt<T>(k * a * r, this->real);
    }
    return around_peak<T>(r, doubt, r2 * (4 / sigma2) + (beta + k * a * (1 - doubt) * r) / r2);
  }
};

}  // namespace unsquare
