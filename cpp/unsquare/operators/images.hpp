// An "image" is a signal as packs, in the order of a layout's strips.
#pragma once

#include <cstdint>
#include <vector>

#include "unsquare/buffer.hpp"
#include "unsquare/operators/layout.hpp"

namespace unsquare {

// For each lane of an image, its row · columns + its column; or that of one past the last point.
// Reading a signal of its own coordinates shows the order.
template <class T>
std::vector<uint32_t> points_of_image(const Layout<T>& layout, size_t rows, size_t columns) {
  const Buffer<T> coordinates(2 * rows * columns);
  for (size_t row = 0; row < rows; ++row) {
    for (size_t column = 0; column < columns; ++column) {
      coordinates[2 * (row * columns + column)] = static_cast<T>(row + 1);
      coordinates[2 * (row * columns + column) + 1] = static_cast<T>(column);
    }
  }
  const auto& sizes = layout.sizes();
  const Buffer<Pack<T>> values(sizes.signal_length);
  std::vector<uint32_t> points;
  points.reserve(sizes.signal_strips * values.size() * kLanes<T>);
  for (size_t strip = 0; strip < sizes.signal_strips; ++strip) {
    layout.read(strip, coordinates.data(), false, 1, values.data());
    for (size_t i = 0; i < values.size() * kLanes<T>; ++i) {
      const auto row = static_cast<uint32_t>(values[i / kLanes<T>].re[i % kLanes<T>]);
      const auto column = static_cast<uint32_t>(values[i / kLanes<T>].im[i % kLanes<T>]);
      points.push_back(
          static_cast<uint32_t>(row == 0 ? rows * columns : (row - 1) * columns + column));
    }
  }
  return points;
}

// In turns for each point, from -1/2 up to but not including 1/2.
inline double frequency_at(size_t index, size_t length, bool centered) {
  const size_t middle = length / 2;
  const size_t shifted = centered ? index : (index + middle) % length;
  return (static_cast<double>(shifted) - static_cast<double>(middle)) / static_cast<double>(length);
}

}  // namespace unsquare
