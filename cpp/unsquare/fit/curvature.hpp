// The squares of an image's second differences, down and across. Unlike its slopes, they hardly
// hold back a slow phase.
#pragma once

#include <Eigen/Core>

#include "unsquare/threads.hpp"

namespace unsquare {

// Returns their sum, and adds `weight` times its derivative by x̄ to the gradient. Both arrays are
// interleaved complex.
template <class T>
double add_curvature(const T* x, Eigen::Index rows, Eigen::Index columns, T weight, T* gradient,
                     size_t threads) {
  using Image = Eigen::Array<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  constexpr Eigen::Index kBand = 32;
  const Eigen::Map<const Image> values(x, rows, 2 * columns);
  Eigen::Map<Image> slope(gradient, rows, 2 * columns);
  const Eigen::Index inner = 2 * std::max<Eigen::Index>(columns - 2, 0);
  Eigen::ArrayXd totals = Eigen::ArrayXd::Zero((rows + kBand - 1) / kBand);
  parallel_for(totals.size(), useful_threads(threads, rows * columns), [&](size_t band, size_t) {
    const Eigen::Index first = as_index(band) * kBand;
    const Eigen::Index end = std::min(first + kBand, rows);
    Eigen::Array<T, 1, Eigen::Dynamic> bend;
    for (Eigen::Index row = std::max<Eigen::Index>(first - 1, 1); row <= end && row < rows - 1;
         ++row) {
      bend = values.row(row - 1) - 2 * values.row(row) + values.row(row + 1);
      if (first <= row && row < end) totals[as_index(band)] += bend.square().sum();
      for (Eigen::Index to = std::max(row - 1, first); to < std::min(row + 2, end); ++to) {
        slope.row(to) += (to == row ? -2 : 1) * weight * bend;
      }
    }
    for (Eigen::Index row = first; row < end && inner > 0; ++row) {
      const auto line = values.row(row);
      bend = line.head(inner) - 2 * line.segment(2, inner) + line.tail(inner);
      totals[as_index(band)] += bend.square().sum();
      for (const Eigen::Index to : {0, 2, 4}) {
        slope.row(row).segment(to, inner) += (to == 2 ? -2 : 1) * weight * bend;
      }
    }
  });
  return totals.sum();
}

}  // namespace unsquare
