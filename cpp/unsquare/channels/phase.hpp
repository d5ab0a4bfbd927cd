// What all the channels share: given z ~ N(ω, V) and the amplitude r, the phase of z relative to
// ω has the weight exp(κ cos θ), with κ = β r |ω| / V, and β = 1 for a real field or else 2.
#pragma once

#include <array>

#include "unsquare/abreast.hpp"

namespace unsquare {

// The posterior of z. Its mean points along ω.
template <class T>
struct Moments {
  Values<T> modulus;
  Values<T> variance;
};

template <class T, size_t N>
UNSQUARE_INLINE Values<T> polynomial(const std::array<double, N>& highest_first, Values<T> u) {
  // Even and odd powers apart, which halves the chain of steps that wait on each other.
  const Values<T> square = u * u;
  std::array<Values<T>, 2> sums;
  unroll<N>([&](auto i) UNSQUARE_INLINE_LAMBDA {
    const auto coefficient = static_cast<T>(highest_first[i]);
    Values<T>& sum = sums[(N - 1 - i) % 2];
    sum = i < 2 ? Values<T>{} + coefficient : sum * square + coefficient;
  });
  return sums[0] + sums[1] * u;
}

// 1 - E cos θ, which is 1 - tanh κ or 1 - I1(κ)/I0(κ), to a relative 1e-3 where it matters.
// The posterior variance is proportional to it, so it must not come from a subtraction.
template <class T>
UNSQUARE_INLINE Values<T> phase_doubt(Values<T> kappa, bool real) {
  if (real) return where(kappa < 20, 2 / (1 + exponential<T>(2 * at_most(kappa, T{20}))), {});
  // A weighted least-squares fit in t = 4/(4 + κ), exact at both ends.
  constexpr std::array kFit{0.26107,   0.43455,   -0.4685597, -1.2542892, -0.212373,
                            1.1813396, 1.1267178, 0.1557444,  -0.7688065, -1.4543136};
  const Values<T> t = 4 / (4 + kappa);
  return t + t * (1 - t) * polynomial<T>(kFit, 2 * t - 1);
}

// From this κ on, two terms of the asymptote are as good as `phase_doubt`, and much cheaper.
inline constexpr int kSharpPhase = 16;

template <class T>
UNSQUARE_INLINE Values<T> sharp_phase_doubt(Values<T> kappa, bool real) {
  if (real) return {};
  const Values<T> first = T{0.5} / kappa;
  return first + first * first * T{0.5};
}

// I0(κ) exp(−κ), the mean weight of a complex field's phase, to a relative 1e-3.
template <class T>
UNSQUARE_INLINE Values<T> phase_mass(Values<T> kappa) {
  constexpr std::array kFit{-0.0009161, -0.0232715, -0.0238043, 0.0671949, 0.1659081,
                            0.1831723,  0.1657046,  0.1730046,  0.2927285};
  const Values<T> t = 4 / (4 + kappa);
  return square_root(t) * polynomial<T>(kFit, 2 * t - 1);
}

// The moments when the amplitude's posterior is a peak at r with this curvature (Laplace's method).
template <class T>
UNSQUARE_INLINE Moments<T> around_peak(Values<T> r, Values<T> doubt, Values<T> curvature) {
  const Values<T> cosine = 1 - doubt;
  const Values<T> spread = at_most(cosine * cosine / curvature, r * r);
  return {cosine * square_root(at_least(r * r - spread, T{0})),
          r * r * doubt * (2 - doubt) + cosine * cosine * spread};
}

// first() in the lanes where the condition holds and second() in the others; each only if needed.
template <class T, class Condition, class First, class Second>
UNSQUARE_INLINE Moments<T> either(Condition condition, First first, Second second) {
  const Moments<T> a = anywhere(condition) ? first() : Moments<T>{};
  const Moments<T> b = anywhere(condition, false) ? second() : Moments<T>{};
  return {where(condition, a.modulus, b.modulus), where(condition, a.variance, b.variance)};
}

// One item's side of a posterior: the variance V, and the channel's first parameter.
template <class T>
struct Setting {
  T variance;
  T noise;
  bool real;
  const T* more;  // Any further ones.

  T beta() const { return real ? 1 : 2; }
};

}  // namespace unsquare
