// The shapes of a signal and of its diffraction pattern.
#pragma once

#include <functional>
#include <numeric>
#include <span>
#include <vector>

namespace unsquare {

using Shape = std::vector<size_t>;

inline size_t product(std::span<const size_t> shape) {
  return std::accumulate(shape.begin(), shape.end(), size_t{1}, std::multiplies{});
}

struct Geometry {
  Shape signal;
  Shape pattern;  // No smaller than the signal on any axis.
  bool centered;

  // Axes [from, to) alone.
  Geometry axes(size_t from, size_t to) const {
    const auto part = [=](std::span<const size_t> shape) {
      const auto kept = shape.subspan(from, to - from);
      return Shape(kept.begin(), kept.end());
    };
    return {part(signal), part(pattern), centered};
  }

  // Where frequency k of the unshifted pattern is stored; both are row-major over axes [from, to).
  size_t shifted(size_t k, size_t from, size_t to) const {
    if (!centered) return k;
    size_t index = 0;
    for (size_t axis = to, step = 1; axis-- > from; step *= pattern[axis]) {
      index += (k + pattern[axis] / 2) % pattern[axis] * step;
      k /= pattern[axis];
    }
    return index;
  }

  // Where each of the signal's points lies in the padded array, over axes [from, to).
  std::vector<size_t> embedding(size_t from, size_t to) const {
    std::vector<size_t> places{0};
    for (size_t axis = from; axis < to; ++axis) {
      std::vector<size_t> finer;
      finer.reserve(places.size() * signal[axis]);
      for (const size_t place : places) {
        for (size_t i = 0; i < signal[axis]; ++i) finer.push_back(place * pattern[axis] + i);
      }
      places = std::move(finer);
    }
    return places;
  }
};

}  // namespace unsquare
