// y = |z|².
#pragma once

#include "unsquare/channels/phase.hpp"

namespace unsquare {

template <class T>
struct NoiselessPosterior : Setting<T> {
  UNSQUARE_INLINE Moments<T> operator()(Values<T> y, Values<T> modulus) const {
    const Values<T> intensity = at_least(y, T{0});
    const Values<T> r = square_root(intensity);
    const Values<T> kappa = this->beta() / this->variance * r * modulus;
    // Under a small variance nearly every κ is large, and the asymptote is much cheaper.
    const bool sharp = !this->real && this->variance < T{2e-4};
    const Values<T> doubt = sharp ? 1 / (1 + 2 * kappa) : phase_doubt<T>(kappa, this->real);
    return {r - r * doubt, intensity * doubt * (2 - doubt)};
  }
};

}  // namespace unsquare
