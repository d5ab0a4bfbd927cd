// A second look at the amplitude of a complex estimate f = noisy − noise, which keeps its phase.
#pragma once

#include "unsquare/vectors.hpp"

namespace unsquare {

template <class T>
struct Polar {
  const T* noisy;
  const T* noise;
  size_t points;  // In each item.

  // out = Re(noisy · f̄)/|f|: the amplitude, plus half of the noise.
  void amplitudes(T* out, std::span<const size_t> items, size_t threads) const {
    sweep_vectors<T, 1>(items, points, threads, [&](size_t /*item*/) {
      return [&](size_t at, size_t n, auto& /*totals*/) UNSQUARE_INLINE_LAMBDA {
        const Point point(*this, at, n);
        store(out + at, point.modulus + point.radial_noise, n);
      };
    });
  }

  // out = noisy − f′, where f′ has those amplitudes less `their_noise`. Where |f|² is below the
  // item's `dark`, its phase means little, and f stays. The sums are of the share of the change
  // that is taken, and of |f′|/|f| − 1.
  Eigen::ArrayXXd noise_left(const T* their_noise, const double* dark, T* out,
                             std::span<const size_t> items, size_t threads) const {
    return sweep_vectors<T, 2>(items, points, threads, [&](size_t item) {
      const auto floor = static_cast<T>(dark[item]);
      return [&, floor](size_t at, size_t n, auto& totals) UNSQUARE_INLINE_LAMBDA {
        const Point point(*this, at, n);
        const Vec<T> weight = point.modulus / (point.modulus * point.modulus + floor);
        const Vec<T> growth = weight * (point.radial_noise - load(their_noise + at, n));
        store_pack(out + 2 * at, point.noise - point.estimate * growth, false, n);
        totals[0] += weight * point.modulus;
        totals[1] += growth;
      };
    });
  }

 private:
  struct Point {
    Pack<T> noise, estimate;
    Vec<T> modulus, radial_noise;

    UNSQUARE_INLINE Point(const Polar& polar, size_t at, size_t n)
        : noise(load_pack(polar.noise + 2 * at, false, n)),
          estimate(load_pack(polar.noisy + 2 * at, false, n) - noise),
          modulus(square_root(estimate.norm())),
          radial_noise(noise.template times<true>(estimate).re / (modulus + T{1e-15})) {}
  };
};

}  // namespace unsquare
