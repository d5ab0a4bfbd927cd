// y = |z|².
#pragma once

#include "unsquare/channels/phase.hpp"

namespace unsquare {

template <class T>
struct NoiselessPosterior : Setting<T> {
  UNSQUARE_INLINE Moments<T> operator()(Vec<T> y, Vec<T> modulus) const {
    const Vec<T> intensity = at_least(y, T{0});
    const Vec<T> r = square_root(intensity);
    const Vec<T> doubt = phase_doubt<T>(this->beta() / this->variance * r * modulus, this->real);
    return {r - r * doubt, intensity * doubt * (2 - doubt)};
  }
};

}  // namespace unsquare
