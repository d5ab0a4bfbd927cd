// A camera's flaws, as the passes of scans and benches take them from Python.
#pragma once

#include <optional>

#include "bindings/arrays.hpp"
#include "unsquare/optics/sensor.hpp"

namespace unsquare::bindings {

template <class T>
using Optional = std::optional<Array<T>>;

// For images of so many points.
template <class T>
Flaws<T> flaws_of(const Optional<T>& values, Optional<T> slopes, size_t points) {
  require((!values || std::cmp_equal(values->size(), kStrayImage + points)) &&
              (!slopes || (values && slopes->size() == values->size())),
          "a camera's flaws, with stray light for each point");
  return {values ? values->data() : nullptr, slopes ? slopes->mutable_data() : nullptr};
}

}  // namespace unsquare::bindings
