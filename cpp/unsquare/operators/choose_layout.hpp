// Picks the fastest layout for a shape. The choice depends on nothing that is timed.
#pragma once

#include <memory>

#include "unsquare/operators/layout.hpp"

namespace unsquare {

template <class T>
std::unique_ptr<const Layout<T>> choose_layout(const Geometry& given, size_t masks);

}  // namespace unsquare
