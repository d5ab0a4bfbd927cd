// Sums of real images over all the windows of a scan, such as the light that falls on the object.
#pragma once

#include <Eigen/Core>
#include <span>

#include "unsquare/threads.hpp"

namespace unsquare {

template <class T>
struct Overlaps {
  using Image = Eigen::Array<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  using View = Eigen::Map<const Image>;
  using Target = Eigen::Map<Image>;

  struct Placing {
    double row, column, weight;
  };
  std::span<const Placing> placings;
  size_t threads;

  // The canvas becomes the sum of the window at each place.
  void scatter(const View& window, Target canvas) const {
    in_bands(canvas.rows(), window.size(), [&](Eigen::Index first, Eigen::Index end) {
      canvas.middleRows(first, end - first).setZero();
      for (const Placing& at : placings) {
        const Eigen::Index from = std::max(first, top(at));
        const Eigen::Index count = std::min(end, top(at) + window.rows()) - from;
        if (count <= 0) continue;
        canvas.block(from, left(at), count, window.cols()) +=
            static_cast<T>(at.weight) * window.middleRows(from - top(at), count);
      }
    });
  }

  // The window becomes the sum of the canvas at each place.
  void gather(const View& canvas, Target window) const {
    in_bands(window.rows(), window.size(), [&](Eigen::Index first, Eigen::Index end) {
      auto band = window.middleRows(first, end - first);
      band.setZero();
      for (const Placing& at : placings) {
        band += static_cast<T>(at.weight) *
                canvas.block(top(at) + first, left(at), end - first, window.cols());
      }
    });
  }

  // For each place, the sum of the canvas times the window there.
  void weigh(const View& canvas, const View& window, T* sums) const {
    in_bands(as_index(placings.size()), window.size(), [&](Eigen::Index first, Eigen::Index end) {
      for (Eigen::Index i = first; i < end; ++i) {
        const Placing& at = placings[i];
        sums[i] = (canvas.block(top(at), left(at), window.rows(), window.cols()) * window).sum();
      }
    });
  }

 private:
  static Eigen::Index top(const Placing& at) { return static_cast<Eigen::Index>(at.row); }
  static Eigen::Index left(const Placing& at) { return static_cast<Eigen::Index>(at.column); }

  template <class Body>
  void in_bands(Eigen::Index count, Eigen::Index window_size, Body body) const {
    const auto bands = as_index(useful_threads(threads, placings.size() * window_size / 16));
    parallel_for(bands, bands, [&](size_t band, size_t /*slot*/) {
      body(count * as_index(band) / bands, count * as_index(band + 1) / bands);
    });
  }
};

}  // namespace unsquare
