// |z|² ≥ y.
#pragma once

#include "unsquare/channels/phase.hpp"

namespace unsquare {

// A hyperbola stands in for the mean of the truncated Gaussian, and its slope for the share of the
// prior that the bound leaves as it was.
template <class T>
UNSQUARE_INLINE Moments<T> at_least_as_bright(Values<T> y, Values<T> a, const Setting<T>& setting) {
  const T radial_variance = setting.variance / setting.beta();
  const Values<T> margin = a - square_root(at_least(y, T{0}));
  const Values<T> root = square_root(margin * margin + T{2.5} * radial_variance);
  const Values<T> r = a + (root - margin) / 2;
  const Values<T> free = (1 + margin / root) / 2;
  const Values<T> doubt = (1 - free) * phase_doubt<T>(r * a / radial_variance, setting.real);
  return {r - r * doubt, free * setting.variance + r * r * doubt * (2 - doubt)};
}

}  // namespace unsquare
