#include "unsquare/operators/choose_layout.hpp"

#include <algorithm>
#include <numeric>

#include "unsquare/operators/block_layout.hpp"
#include "unsquare/operators/fftw_layout.hpp"
#include "unsquare/operators/folded_layout.hpp"
#include "unsquare/operators/image_layout.hpp"
#include "unsquare/threads.hpp"

namespace unsquare {
namespace {

// Axes of length one change nothing.
Geometry squeezed(const Geometry& geometry) {
  Geometry kept{{}, {}, geometry.centered};
  for (size_t axis = 0; axis < geometry.pattern.size(); ++axis) {
    if (geometry.pattern[axis] == 1) continue;
    kept.signal.push_back(geometry.signal[axis]);
    kept.pattern.push_back(geometry.pattern[axis]);
  }
  return kept.pattern.empty() ? Geometry{{1}, {1}, false} : kept;
}

// The share of the lanes that a matrix of this size keeps busy.
template <class T>
double lane_use(size_t rows, size_t width) {
  const auto use = [](size_t lines) {
    return static_cast<double>(lines) / static_cast<double>(ceil_div(lines, kLanes<T>) * kLanes<T>);
  };
  return use(rows) * use(width);
}

// Full lanes count most; between equals, the squarer matrix has shorter strips, which stay in
// cache.
template <class T>
double merit(size_t rows, size_t width) {
  constexpr double kCachedStrip = 1024;
  const auto longest = static_cast<double>(std::max(rows, width));
  return lane_use<T>(rows, width) * (1 + 1 / (1 + longest / kCachedStrip));
}

// Null if the pattern cannot be cut into blocks, or into enough of them to occupy the cores.
template <class T>
std::unique_ptr<const Layout<T>> choose_blocks(const Geometry& geometry, size_t masks) {
  const Shape& shape = geometry.pattern;
  const size_t radix = std::gcd(shape.front(), 8U);
  // Strips keep memory busy all the time, which gains more once blocks outgrow the last cache.
  const bool huge = shape.size() == 2 && product(shape) * 2 * sizeof(T) > (size_t{48} << 20U);
  if (huge || shape.size() == 1 || shape != geometry.signal || radix * masks < max_threads() ||
      !BlockLayout<T>::suits(shape.back())) {
    return nullptr;
  }
  if (radix == 8) return std::make_unique<BlocksOf<T, 8>>(geometry);
  if (radix == 4) return std::make_unique<BlocksOf<T, 4>>(geometry);
  if (radix == 2) return std::make_unique<BlocksOf<T, 2>>(geometry);
  return nullptr;
}

}  // namespace

template <class T>
std::unique_ptr<const Layout<T>> choose_layout(const Geometry& given, size_t masks) {
  const Geometry geometry = squeezed(given);
  const size_t size = product(geometry.pattern);
  const bool folded = geometry.pattern.size() == 1;
  if (auto blocks = choose_blocks<T>(geometry, masks)) return blocks;
  // The divisors of a single axis, or the places between several.
  size_t best = 0;
  size_t best_rows = 1;
  for (size_t cut = 1; folded ? cut * cut <= size : cut < geometry.pattern.size(); ++cut) {
    const size_t rows = folded ? cut : product(std::span(geometry.pattern).first(cut));
    if (size % rows != 0) continue;
    if (best == 0 || merit<T>(rows, size / rows) > merit<T>(best_rows, size / best_rows)) {
      best = cut;
      best_rows = rows;
    }
  }
  constexpr double kLeastLaneUse = 0.24;
  if (best_rows == 1 || lane_use<T>(best_rows, size / best_rows) < kLeastLaneUse) {
    return std::make_unique<FftwLayout<T>>(geometry);
  }
  if (folded) return std::make_unique<FoldedLayout<T>>(geometry, best);
  return std::make_unique<ImageLayout<T>>(geometry, best);
}

template std::unique_ptr<const Layout<float>> choose_layout(const Geometry&, size_t);
template std::unique_ptr<const Layout<double>> choose_layout(const Geometry&, size_t);

}  // namespace unsquare
