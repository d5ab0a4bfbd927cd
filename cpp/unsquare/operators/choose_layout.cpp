#include "unsquare/operators/choose_layout.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "unsquare/operators/block_layout.hpp"
#include "unsquare/operators/fftw_lines_layout.hpp"
#include "unsquare/operators/fftw_whole_layout.hpp"
#include "unsquare/operators/folded_layout.hpp"
#include "unsquare/operators/image_layout.hpp"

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

// Null if the pattern cannot be cut into blocks.
template <class T>
std::unique_ptr<const Layout<T>> choose_blocks(const Geometry& geometry) {
  const Shape& shape = geometry.pattern;
  const size_t radix = std::gcd(shape.front(), 8U);
  // Strips keep memory busy all the time, which gains more once blocks outgrow the last cache.
  const bool huge = shape.size() == 2 && product(shape) * 2 * sizeof(T) > (size_t{48} << 20U);
  if (huge || shape.size() == 1 || shape != geometry.signal ||
      !BlockLayout<T>::suits(shape.back())) {
    return nullptr;
  }
  if (radix == 8) return std::make_unique<BlocksOf<T, 8>>(geometry);
  if (radix == 4) return std::make_unique<BlocksOf<T, 4>>(geometry);
  if (radix == 2) return std::make_unique<BlocksOf<T, 2>>(geometry);
  return nullptr;
}

// A pattern seen as a matrix. `at` is the first axis of its rows, if it has several.
struct Cut {
  size_t at, rows, width;
};

// The best of the divisors of a single axis, or of the places between several. Its rows are one if
// there is none.
template <class Merit>
Cut best_cut(const Shape& shape, Merit merit_of) {
  const size_t size = product(shape);
  const bool folded = shape.size() == 1;
  Cut best{0, 1, size};
  for (size_t at = 1; folded ? at * at <= size : at < shape.size(); ++at) {
    const size_t rows = folded ? at : product(std::span(shape).first(at));
    if (size % rows != 0) continue;
    if (best.at == 0 || merit_of(rows, size / rows) > merit_of(best.rows, best.width)) {
      best = {at, rows, size / rows};
    }
  }
  return best;
}

// Whether FFTW's estimated plan for this length is one of its quick ones.
template <class T>
bool suits_fftw(size_t length) {
  if (length <= 16) return true;
  // With only two lanes, strips are no better even at FFTW's less vectorised lengths.
  constexpr bool kTwoLanes = kLanes<T> == 2;
  if (!kTwoLanes && length % 4 != 0) return false;
  for (size_t factor = 2; factor <= (kTwoLanes ? 13U : 5U); ++factor) {
    while (length % factor == 0) length /= factor;
  }
  return length == 1;
}

// Whether whole reconstructions are as quick with FFTW as with strips of this cut.
template <class T>
bool fftw_keeps_up(const Shape& shape, const Cut& cut) {
  constexpr double kLeastLaneUse = 0.24;
  constexpr double kLeastLaneUseAgainstQuickPlans = 0.5;
  constexpr size_t kTinyPattern = 128;
  constexpr size_t kCachedLine = size_t{1} << 15U;
  const double use = lane_use<T>(cut.rows, cut.width);
  if (cut.rows == 1 || use < kLeastLaneUse) return true;
  if (!std::ranges::all_of(shape, suits_fftw<T>)) return false;
  const bool narrow_vectors = kVectorBytes == 16 && (shape.size() > 1 || shape[0] <= kCachedLine);
  return narrow_vectors || use < kLeastLaneUseAgainstQuickPlans || product(shape) <= kTinyPattern;
}

template <class T>
std::unique_ptr<const Layout<T>> choose_fftw(const Geometry& geometry) {
  constexpr size_t kLeastLines = 24;
  // The squarest matrix, whose lines stay in cache; between equals, the one with more rows.
  const auto squareness = [](size_t rows, size_t width) {
    return std::pair(std::min(rows, width), rows);
  };
  if (geometry.pattern.size() > 1) {
    const Cut cut = best_cut(geometry.pattern, squareness);
    if (std::min(cut.rows, cut.width) >= kLeastLines) {
      return std::make_unique<FftwLinesLayout<T>>(geometry, cut.at);
    }
  }
  return std::make_unique<FftwWholeLayout<T>>(geometry);
}

}  // namespace

template <class T>
std::unique_ptr<const Layout<T>> choose_layout(const Geometry& given, Transform transform) {
  const Geometry geometry = squeezed(given);
  const Cut cut = best_cut(geometry.pattern, merit<T>);
  if (transform == Transform::kFftw) return choose_fftw<T>(geometry);
  if (auto blocks = choose_blocks<T>(geometry)) return blocks;
  if (fftw_keeps_up<T>(geometry.pattern, cut)) return choose_fftw<T>(geometry);
  if (geometry.pattern.size() == 1) return std::make_unique<FoldedLayout<T>>(geometry, cut.rows);
  return std::make_unique<ImageLayout<T>>(geometry, cut.at);
}

template std::unique_ptr<const Layout<float>> choose_layout(const Geometry&, Transform);
template std::unique_ptr<const Layout<double>> choose_layout(const Geometry&, Transform);

}  // namespace unsquare
