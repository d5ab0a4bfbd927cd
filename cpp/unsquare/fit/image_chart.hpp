// The object as a descent sees it: x = (base + scales · step) · exp(iβ), where β is a slow phase
// that is a sum of a few separable waves. A slow phase is barely measured, so its steps are long,
// and a sum in place of the product would spoil the modulus.
#pragma once

#include <Eigen/Core>

#include "unsquare/threads.hpp"
#include "unsquare/turn.hpp"

namespace unsquare {

// Complex arrays are interleaved, and all are row-major. β = downᵀ · weights · across.
template <class T>
struct ImageChart {
  using Matrix = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  using View = Eigen::Map<const Matrix>;

  const T* base;
  const T* scales;
  View down, across;  // One wave in each row.
  // The loss gains pull · |base + scales · step − anchor|². The anchor is null if there is no pull.
  const T* anchor;
  T pull;
  size_t threads;

  // `phase` keeps exp(iβ) for the way back.
  void compose(const T* step, const T* weights, T* x, T* phase) const {
    const View slow(weights, down.rows(), across.rows());
    for_each_band([&](size_t first, size_t rows) {
      const Matrix beta = (band_of_down(first, rows).transpose() * slow).eval() * across;
      along(first, rows, [&](size_t at, size_t here, size_t n) UNSQUARE_INLINE_LAMBDA {
        const Pack<T> turn =
            turned<T>(load(beta.data() + here, n) * (std::numbers::inv_pi_v<T> / 2));
        store_pack(phase + 2 * at, turn, false, n);
        store_pack(x + 2 * at, unturned(step, at, n).template times<false>(turn), false, n);
      });
    });
  }

  // From the gradient by x̄ to those by the step and, halved, the weights. Returns the pull's loss.
  double decompose(const T* step, const T* phase, const T* gradient, T* of_step,
                   T* of_weights) const {
    const auto columns = static_cast<size_t>(across.cols());
    Matrix by_row(down.cols(), across.rows());
    Eigen::ArrayXd losses(ceil_div(down.cols(), kBand));
    for_each_band([&](size_t first, size_t rows) {
      Matrix torque(rows, columns);
      Vec<T> loss{};
      along(first, rows, [&](size_t at, size_t here, size_t n) UNSQUARE_INLINE_LAMBDA {
        const Pack<T> value = unturned(step, at, n);
        Pack<T> slope = load_pack(gradient + 2 * at, false, n)
                            .template times<true>(load_pack(phase + 2 * at, false, n));
        store(torque.data() + here, slope.template times<true>(value).im, n);
        if (anchor != nullptr) {
          const Pack<T> away = value - load_pack(anchor + 2 * at, false, n);
          loss += away.norm();
          slope = slope + away * pull;
        }
        store_pack(of_step + 2 * at, slope * load(scales + at, n), false, n);
      });
      by_row.middleRows(as_index(first), as_index(rows)).noalias() = torque * across.transpose();
      losses[as_index(first / kBand)] = pull * sum_lanes(loss);
    });
    Eigen::Map<Matrix>(of_weights, down.rows(), across.rows()).noalias() = down * by_row;
    return losses.sum();
  }

 private:
  static constexpr size_t kBand = 32;

  auto band_of_down(size_t first, size_t rows) const {
    return down.middleCols(as_index(first), as_index(rows));
  }

  UNSQUARE_INLINE Pack<T> unturned(const T* step, size_t at, size_t n) const {
    return load_pack(base + 2 * at, false, n) +
           load_pack(step + 2 * at, false, n) * load(scales + at, n);
  }

  template <class Body>
  void for_each_band(Body body) const {
    const auto rows = static_cast<size_t>(down.cols());
    parallel_for(ceil_div(rows, kBand), useful_threads(threads, rows * across.cols()),
                 [&](size_t band, size_t /*slot*/) {
      body(band * kBand, std::min(kBand, rows - band * kBand));
    });
  }

  // Calls body(the point, its place in the band, how many are left) for each pack of a band.
  template <class Body>
  UNSQUARE_INLINE void along(size_t first, size_t rows, Body body) const {
    const auto columns = static_cast<size_t>(across.cols());
    const size_t count = rows * columns;
    size_t i = 0;
    for (; i + kLanes<T> <= count; i += kLanes<T>) body(first * columns + i, i, kLanes<T>);
    if (i < count) body(first * columns + i, i, count - i);
  }
};

}  // namespace unsquare
