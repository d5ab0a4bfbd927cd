// A picture that is slightly magnified and turned about its middle, by Lanczos's interpolation.
#pragma once

#include <array>
#include <cmath>
#include <complex>
#include <functional>
#include <numbers>
#include <numeric>

#include "unsquare/buffer.hpp"
#include "unsquare/operators/layout.hpp"
#include "unsquare/simd.hpp"

namespace unsquare {

// With the places as row + i · column from the middle, pixel p sees the light at p · (1 + warp).
template <class T>
class Warp {
 public:
  Warp(size_t rows, size_t columns)
      : rows_(rows),
        columns_(columns),
        stride_(columns + kTaps),
        source_(Buffer<T>::zeros((rows + kTaps) * stride_)),
        total_(Buffer<T>::zeros(source_.size())) {
    for (size_t step = 0; step <= kSteps; ++step) {
      std::array<double, kTaps> weights{};
      for (size_t tap = 0; tap < kTaps; ++tap) {
        const double apart =
            static_cast<double>(tap) - kBefore - static_cast<double>(step) / kSteps;
        weights[tap] = sinc(apart) * sinc(apart / (kBefore + 1));
      }
      const double sum = std::reduce(weights.begin(), weights.end());
      for (size_t tap = 0; tap < kTaps; ++tap)
        table_[step][tap] = static_cast<T>(weights[tap] / sum);
    }
  }

  // Keeps a copy of the periodic image, which `look` may then overwrite.
  void take(const T* image) const {
    each_place([&](size_t padded, size_t plain) { source_[padded] = image[plain]; });
  }

  void look(std::complex<double> warp, Range rows, T* image) const {
    each_pixel(warp, rows, [&](size_t pixel, auto /*place*/, const Axis& down, const Axis& across) {
      image[pixel] = dot(mixed(down.weights, corner(down, across)), across.weights);
    });
  }

  // The adjoint, in place. Returns the loss's derivatives by the two parts of the warp.
  std::complex<double> retrace(std::complex<double> warp, T* slope) const {
    std::complex<double> by_warp;
    std::fill_n(total_.data(), total_.size(), T{0});
    each_pixel(warp, {0, rows_},
               [&](size_t pixel, auto place, const Axis& down, const Axis& across) {
      if (slope[pixel] == 0) return;
      const size_t at = corner(down, across);
      const std::complex<double> rise(dot(mixed(down.rates, at), across.weights),
                                      dot(mixed(down.weights, at), across.rates));
      by_warp += static_cast<double>(slope[pixel]) * rise * std::conj(place);
      for (size_t tap = 0; tap < kTaps; ++tap) {
        T* const line = &total_[at + tap * stride_];
        const Taps sum = taps_at(line) + slope[pixel] * down.weights[tap] * across.weights;
        std::memcpy(line, &sum, sizeof sum);
      }
    });
    std::fill_n(slope, rows_ * columns_, T{0});
    each_place([&](size_t padded, size_t plain) { slope[plain] += total_[padded]; });
    return by_warp;
  }

 private:
  static constexpr size_t kTaps = 8, kBefore = kTaps / 2 - 1, kSteps = 64;
  using Taps = Vec<T, kTaps>;
  // The points that one coordinate lies among, their weights, and the weights' derivatives.
  struct Axis {
    size_t first;
    Taps weights, rates;
  };

  static double sinc(double x) {
    return x == 0 ? 1 : std::sin(std::numbers::pi * x) / (std::numbers::pi * x);
  }

  UNSQUARE_INLINE static T dot(Taps a, Taps b) { return join_lanes(a * b, std::plus{}); }

  UNSQUARE_INLINE static Taps taps_at(const T* values) {
    Taps taps;
    std::memcpy(&taps, values, sizeof taps);
    return taps;
  }

  UNSQUARE_INLINE Axis axis(double coordinate, size_t length) const {
    const auto period = static_cast<double>(length);
    const double inside = coordinate + (coordinate < 0        ? period
                                        : coordinate < period ? 0
                                                              : -period);
    // A wild warp, or one that is no number, must still stay within the image.
    const double steps = (inside >= 0 && inside < period ? inside : 0) * kSteps;
    const auto whole = static_cast<int64_t>(steps);
    const Taps below = taps_at(table_[static_cast<size_t>(whole) % kSteps].data());
    const Taps rise = taps_at(table_[static_cast<size_t>(whole) % kSteps + 1].data()) - below;
    return {static_cast<size_t>(whole) / kSteps,
            below + static_cast<T>(steps - static_cast<double>(whole)) * rise, rise * T{kSteps}};
  }

  size_t corner(const Axis& down, const Axis& across) const {
    return down.first * stride_ + across.first;
  }

  UNSQUARE_INLINE Taps mixed(Taps weights, size_t at) const {
    Taps total{};
    unroll<kTaps>([&](size_t tap) UNSQUARE_INLINE_LAMBDA {
      total += weights[tap] * taps_at(&source_[at + tap * stride_]);
    });
    return total;
  }

  template <class Body>
  void each_pixel(std::complex<double> warp, Range rows, Body body) const {
    const std::complex middle(static_cast<double>(rows_) / 2, static_cast<double>(columns_) / 2);
    for (size_t row = rows.begin; row < rows.end; ++row) {
      for (size_t column = 0; column < columns_; ++column) {
        const std::complex pixel(static_cast<double>(row), static_cast<double>(column));
        const std::complex seen = pixel + warp * (pixel - middle);
        body(row * columns_ + column, pixel - middle, axis(seen.real(), rows_),
             axis(seen.imag(), columns_));
      }
    }
  }

  // Calls body(place in the padded image, place in the plain one).
  template <class Body>
  void each_place(Body body) const {
    for (size_t row = 0; row < rows_ + kTaps; ++row) {
      const size_t first = (row + kBefore * (rows_ - 1)) % rows_ * columns_;
      size_t column = kBefore * (columns_ - 1) % columns_;
      for (size_t i = 0; i < stride_; ++i, column = column + 1 < columns_ ? column + 1 : 0) {
        body(row * stride_ + i, first + column);
      }
    }
  }

  size_t rows_, columns_, stride_;
  Buffer<T> source_, total_;
  std::array<std::array<T, kTaps>, kSteps + 1> table_{};
};

}  // namespace unsquare
