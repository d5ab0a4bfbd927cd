// What a real camera makes of a frame's light: it blurs it, answers less than in proportion, and
// adds stray light. Images are periodic, and in the user's order.
#pragma once

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "unsquare/buffer.hpp"
#include "unsquare/operators/layout.hpp"
#include "unsquare/simd.hpp"

namespace unsquare {

// A camera's flaws are one list of numbers, as are the loss's derivatives by them. It starts with
// the share of a pixel's light that goes one, two and three pixels each way along each axis.
inline constexpr size_t kBlurReach = 3;
// Then comes c, by which a blurred light B reads as B / (1 + c B), and then the stray light's
// image.
inline constexpr size_t kCompression = kBlurReach;
inline constexpr size_t kStrayImage = kCompression + 1;

template <class T>
struct Flaws {
  const T* values = nullptr;  // Null for a perfect camera.
  T* slopes = nullptr;        // Is added to. May be null.
};

// The stages take any rows, so threads may share each one. A stage needs all of the one before.
template <class T>
class Sensor {
 public:
  Sensor(size_t rows, size_t columns)
      : rows_(rows),
        columns_(columns),
        light_(image()),
        model_(image()),
        slope_(image()),
        blurred_(image()),
        by_stray_(image()),
        lines_(Buffer<T>::zeros(rows * (columns + 2 * kBlurReach))),
        by_numbers_(rows) {}

  // Each image has a spare zero at its end, for the lanes that have no pixel.
  T* light() const { return light_.data(); }
  T* model() const { return model_.data(); }
  // The loss's derivative by the model before `absorb`, and by the light after `release`.
  T* slope() const { return slope_.data(); }

  // From `light` to `model`.
  void expose(const T* flaws, Range rows) const {
    for (size_t row = rows.begin; row < rows.end; ++row) {
      const size_t at = row * columns_;
      blur(flaws, down(light(), row), line(row));
      wrap(line(row));
      blur(flaws, across(line(row)), &blurred_[at]);
      each_vector([&](size_t i, size_t count) {
        const Vec<T> light = load(&blurred_[at + i], count);
        const Vec<T> stray = load(flaws + kStrayImage + at + i, count);
        store(&model_[at + i], at_least(light * kept(flaws, light) + stray, kDarkest), count);
      });
    }
  }

  // The first half of the way back, which gathers the derivatives by the flaws.
  void absorb(const T* flaws, Range rows) {
    for (size_t row = rows.begin; row < rows.end; ++row) {
      const size_t at = row * columns_;
      Vec<T> by_compression{};
      each_vector([&](size_t i, size_t count) {
        const auto is_lit = load(&model_[at + i], count) > kDarkest;
        const Vec<T> slope = is_lit ? load(&slope_[at + i], count) : Vec<T>{};
        const Vec<T> light = load(&blurred_[at + i], count);
        const Vec<T> by_light = slope * kept(flaws, light) * kept(flaws, light);
        store(&by_stray_[at + i], load(&by_stray_[at + i], count) + slope, count);
        store(&slope_[at + i], by_light, count);
        by_compression -= by_light * light * light;
      });
      by_numbers_[row][kCompression] += fold_lanes<T>(by_compression);
      add_blur_slopes(&slope_[at], across(line(row)), by_numbers_[row]);
      std::copy_n(&slope_[at], columns_, line(row));
      wrap(line(row));
      blur(flaws, across(line(row)), &blurred_[at]);
      add_blur_slopes(&blurred_[at], down(light(), row), by_numbers_[row]);
    }
  }

  void release(const T* flaws, Range rows) const {
    for (size_t row = rows.begin; row < rows.end; ++row) {
      blur(flaws, down(blurred_.data(), row), &slope_[row * columns_]);
    }
  }

  // Adds what `absorb` has gathered over all the frames to `slopes`, and forgets it.
  void report(T* slopes) {
    Numbers totals{};
    for (Numbers& row : by_numbers_) {
      for (size_t i = 0; i < kStrayImage; ++i) totals[i] += std::exchange(row[i], 0);
    }
    for (size_t i = 0; slopes != nullptr && i < kStrayImage; ++i) {
      slopes[i] += static_cast<T>(totals[i]);
    }
    for (size_t i = 0; slopes != nullptr && i < rows_ * columns_; ++i) {
      slopes[kStrayImage + i] += by_stray_[i];
    }
    std::fill_n(by_stray_.data(), by_stray_.size(), T{0});
  }

 private:
  // Of the mean light. Flaws may take the model below zero, where no loss has a slope.
  static constexpr T kDarkest = 1e-9;
  using Numbers = std::array<double, kStrayImage>;
  // A line of pixels, between the lines that lie before and after it along one axis.
  using Neighbours = std::array<const T*, 2 * kBlurReach + 1>;

  Buffer<T> image() const { return Buffer<T>::zeros(rows_ * columns_ + 1); }
  T* line(size_t row) const { return &lines_[row * (columns_ + 2 * kBlurReach) + kBlurReach]; }

  UNSQUARE_INLINE static Vec<T> kept(const T* flaws, Vec<T> light) {
    return 1 / (1 + flaws[kCompression] * at_least(light, T{0}));
  }

  template <class Body>
  UNSQUARE_INLINE void each_vector(Body body) const {
    for (size_t i = 0; i < columns_; i += kLanes<T>) body(i, columns_ - i);
  }

  Neighbours down(const T* values, size_t row) const {
    Neighbours lines;
    for (size_t k = 0; k < lines.size(); ++k) {
      lines[k] = values + (row + k + kBlurReach * (rows_ - 1)) % rows_ * columns_;
    }
    return lines;
  }

  static Neighbours across(const T* line) {
    Neighbours lines;
    for (size_t k = 0; k < lines.size(); ++k) lines[k] = line + k - kBlurReach;
    return lines;
  }

  // Continues a line past both of its ends.
  void wrap(T* line) const {
    for (size_t k = 0; k < kBlurReach; ++k) {
      line[columns_ + k] = line[k];
      *(line - k - 1) = *(line + columns_ - k - 1);
    }
  }

  // What a unit share at that distance adds to each pixel.
  UNSQUARE_INLINE static Vec<T> exchanged(const Neighbours& lines, size_t reach, size_t i,
                                          size_t count) {
    return load(lines[kBlurReach - reach] + i, count) + load(lines[kBlurReach + reach] + i, count) -
           2 * load(lines[kBlurReach] + i, count);
  }

  void blur(const T* shares, const Neighbours& lines, T* out) const {
    each_vector([&](size_t i, size_t count) {
      Vec<T> total = load(lines[kBlurReach] + i, count);
      for (size_t k = 0; k < kBlurReach; ++k)
        total += shares[k] * exchanged(lines, k + 1, i, count);
      store(out + i, total, count);
    });
  }

  void add_blur_slopes(const T* slope, const Neighbours& lines, Numbers& sums) const {
    std::array<Vec<T>, kBlurReach> totals{};
    each_vector([&](size_t i, size_t count) {
      for (size_t k = 0; k < kBlurReach; ++k) {
        totals[k] += load(slope + i, count) * exchanged(lines, k + 1, i, count);
      }
    });
    for (size_t k = 0; k < kBlurReach; ++k) sums[k] += fold_lanes<T>(totals[k]);
  }

  size_t rows_, columns_;
  Buffer<T> light_, model_, slope_, blurred_, by_stray_, lines_;
  std::vector<Numbers> by_numbers_;
};

}  // namespace unsquare
