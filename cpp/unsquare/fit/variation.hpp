// An image's total variation, rounded off near zero: Σ √(|∇x|² + knee²) − knee. The differences
// are taken down and across, and are zero at the far edges.
#pragma once

#include <Eigen/Core>

#include "unsquare/buffer.hpp"
#include "unsquare/simd.hpp"
#include "unsquare/threads.hpp"

namespace unsquare {

// Arrays are interleaved complex.
template <class T>
struct Variation {
  const T* x;
  size_t rows, columns;
  T knee;

  // Returns the variation, and adds `weight` times its derivative by x̄ to the gradient.
  double add_gradient(T weight, T* gradient, size_t threads) const {
    constexpr size_t kBand = 32;
    const size_t length = 2 * columns;
    Eigen::ArrayXd totals = Eigen::ArrayXd::Zero(as_index(ceil_div(rows, kBand)));
    parallel_for(totals.size(), useful_threads(threads, rows * columns), [&](size_t band, size_t) {
      const auto lines = Buffer<T>::zeros(3 * length + 2);
      T* above = lines.data();
      T* down = above + length;
      T* const across = down + length + 2;  // After the zero that enters the first column.
      const size_t first = band * kBand;
      if (first > 0) find_flows(first - 1, above, across);
      for (size_t row = first; row < std::min(first + kBand, rows); ++row) {
        totals[as_index(band)] += find_flows(row, down, across);
        T* const slope = gradient + row * length;
        const T* const left = across - 2;
        for (size_t i = 0; i < length; ++i) {
          slope[i] += weight * (above[i] - down[i] + left[i] - across[i]);
        }
        std::swap(above, down);
      }
    });
    return totals.sum();
  }

 private:
  // Writes the derivatives of a row's variation by its differences, and returns that variation.
  double find_flows(size_t row, T* down, T* across) const {
    const size_t length = 2 * columns;
    const T* const here = x + row * length;
    const T* const below = row + 1 < rows ? here + length : here;
    for (size_t i = 0; i < length; ++i) down[i] = below[i] - here[i];
    for (size_t i = 2; i < length; ++i) across[i - 2] = here[i] - here[i - 2];
    across[length - 2] = across[length - 1] = 0;
    Vec<T> total{};
    for (size_t i = 0; i < columns; i += kLanes<T>) {
      const size_t left = columns - i;
      const Pack<T> a = load_pack(down + 2 * i, false, left);
      const Pack<T> b = load_pack(across + 2 * i, false, left);
      const Vec<T> squares = a.norm() + b.norm();
      const Vec<T> size = square_root(squares + knee * knee);
      total += squares / (size + knee);  // This is size − knee, without the cancelling.
      store_pack(down + 2 * i, a * (T{0.5} / size), false, left);
      store_pack(across + 2 * i, b * (T{0.5} / size), false, left);
    }
    return sum_lanes(total);
  }
};

}  // namespace unsquare
