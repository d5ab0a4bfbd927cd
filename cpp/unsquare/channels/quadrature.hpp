// The posterior under a smooth likelihood with one peak, by the midpoint rule in the amplitude r.
#pragma once

#include "unsquare/channels/phase.hpp"

namespace unsquare {

// Near some r, the slope of a log-likelihood is pull − stiffness · r.
template <class T>
struct Spring {
  Values<T> stiffness, pull;
};

// factor · exp(exponent), over the same at the peak's centre.
template <class T>
struct Likelihood {
  Values<T> exponent, factor;
};

// Where the posterior of r lies.
template <class T>
struct Peak {
  Values<T> centre, deviation;
};

// `y` is an intensity of about that `variance`, and `spring_at(r)` describes its likelihood.
template <class T, class SpringAt>
UNSQUARE_INLINE Peak<T> find_peak(const Setting<T>& setting, Values<T> a, Values<T> y,
                                  Values<T> variance, SpringAt spring_at) {
  const T k = setting.beta() / setting.variance;
  const Values<T> prior = a * a + setting.variance;
  const Values<T> spread = (2 / k) * (prior + a * a);
  Values<T> r = square_root((variance * prior + spread * y) / (variance + spread));
  Values<T> width{};
  for (int step = 0; step < 3; ++step) {
    const Spring<T> spring = spring_at(r);
    width = 1 / (k + spring.stiffness);
    const Values<T> half = (k * a + spring.pull) * width / 2;
    // The peak in log r. The springs change with r, so a full step would overshoot it.
    r = square_root(r * (half + square_root(half * half + width)));
  }
  return {r, square_root(width)};
}

template <class T, class LikelihoodAt>
UNSQUARE_INLINE Moments<T> integrate(const Setting<T>& setting, Values<T> a, const Peak<T>& peak,
                                     LikelihoodAt likelihood_at) {
  // For a Gaussian, both the spacing and the tails then cost under 1e-4 of the variance.
  constexpr int kNodes = 8;
  constexpr T kReach = 4.6;
  const T k = setting.beta() / setting.variance;
  const Values<T> below = at_most(kReach * peak.deviation, peak.centre);
  const Values<T> step = (below + kReach * peak.deviation) / kNodes;
  const Values<T> gap = peak.centre - a;
  Values<T> total{};
  Values<T> first{};
  Values<T> second{};
  for (int node = 0; node < kNodes; ++node) {
    const Values<T> offset = step * (static_cast<T>(node) + T{0.5}) - below;
    const Values<T> r = peak.centre + offset;
    const Likelihood<T> likelihood = likelihood_at(r);
    const Values<T> exponent = likelihood.exponent - k * offset * (gap + offset / 2);
    const Values<T> doubt = phase_doubt<T>(k * a * r, setting.real);
    Values<T> weight = likelihood.factor *
                       exponential<T>(at_most(at_least(exponent, T{-30}), T{30})) *
                       (setting.real ? 1 / (2 - doubt) : r * phase_mass<T>(k * a * r));
    if (node == 0 && !setting.real) {
      // Euler and Maclaurin's correction, where the weight rises from r = 0 in a straight line.
      weight = where(below < peak.centre, weight, weight * (T{11} / 12));
    }
    const Values<T> lost = r * doubt;
    const Values<T> along = offset - lost;
    total = total + weight;
    first = first + weight * along;
    second = second + weight * (along * along + lost * (2 * r - lost));
  }
  const Values<T> move = first / total;
  return {peak.centre + move, second / total - move * move};
}

}  // namespace unsquare
