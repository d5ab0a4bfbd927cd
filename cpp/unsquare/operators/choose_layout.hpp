// Picks the fastest layout for a shape. The choice depends on nothing that is timed.
#pragma once

#include <cstdint>
#include <memory>

#include "unsquare/operators/layout.hpp"

namespace unsquare {

// Who does the transforms: whichever is quicker, or FFTW alone.
enum class Transform : uint8_t { kAuto, kFftw };

template <class T>
std::unique_ptr<const Layout<T>> choose_layout(const Geometry& given, Transform transform);

}  // namespace unsquare
