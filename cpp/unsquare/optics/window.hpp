// Copies a window out of an object, a fraction of a pixel away from its corner, and adds it back.
#pragma once

#include <algorithm>
#include <array>

#include "unsquare/simd.hpp"

namespace unsquare {

// One frame of a scan, as a row of the table that Python passes. Pairs are row and column. Its
// position is corner + shift + rest: the probe is moved by the shift, exactly, and the object is
// interpolated by the rest. Neighbours in the table that share a shift share the cost of it.
struct Frame {
  double index;
  std::array<double, 2> corner, shift, rest;
  double exposure;
  std::array<double, 2> tilt;  // Of the beam, in turns of phase for each point.
};

// All arrays are interleaved complex, and lengths count scalars.
template <class T>
class Window {
 public:
  Window(const Frame& frame, size_t rows, size_t length, size_t pitch)
      : rows_(rows),
        length_(length),
        pitch_(pitch),
        first_(static_cast<size_t>(frame.corner[0]) * pitch +
               2 * static_cast<size_t>(frame.corner[1])),
        down_(static_cast<T>(frame.rest[0])),
        right_(static_cast<T>(frame.rest[1])),
        tilt_{static_cast<T>(frame.tilt[0]), static_cast<T>(frame.tilt[1])} {}

  const std::array<T, 2>& tilt() const { return tilt_; }

  size_t start_of(size_t row) const { return first_ + row * pitch_; }

  // By a parabola along each axis, which reaches one point past the window unless the rest is zero.
  void cut(const T* object, T* window) const {
    const Weights w = weights();
    for (size_t row = 0; row < rows_; ++row) {
      const T* from = object + start_of(row);
      T* const to = window + row * length_;
      if (down_ == 0 && right_ == 0) {
        std::copy_n(from, length_, to);
        continue;
      }
      along(length_, [=, pitch = pitch_](size_t i, size_t count) UNSQUARE_INLINE_LAMBDA {
        const T* at = from + i;
        store(to + i,
              w.middle * load(at, count) + w.above * load(at - pitch, count) +
                  w.below * load(at + pitch, count) + w.left * load(at - 2, count) +
                  w.right * load(at + 2, count),
              count);
      });
    }
  }

  void add(const T* window, T* object) const {
    for (size_t row = 0; row < rows_; ++row) {
      T* const to = object + start_of(row);
      for (size_t i = 0; i < length_; ++i) to[i] += window[row * length_ + i];
    }
  }

  // Scalars of scratch, all zero at first, that `add_gradient` needs.
  static size_t scratch_size(size_t length) { return 4 * (length + kBorder); }

  // Adds the adjoint of `cut` to `total`, and returns the derivatives of the loss by the rest.
  std::array<double, 2> add_gradient(const T* gradient, const T* object, T* total,
                                     T* scratch) const {
    const Weights w = weights();
    const auto line = [&](size_t row) {  // Row - 1 of the gradient, between zeros.
      const size_t slot = row - 1 < rows_ ? row % 3 : 3;
      return scratch + slot * (length_ + kBorder) + kBorder / 2 - 2;
    };
    Vec<T> vertical{};
    Vec<T> horizontal{};
    for (size_t row = 0; row < rows_ + 2; ++row) {
      if (row < rows_) std::copy_n(gradient + row * length_, length_, line(row + 1) + 2);
      const size_t start = start_of(row) - pitch_ - 2;
      along(length_ + 4, [&, here = line(row), previous = line(row - 1), next = line(row + 1)](
                             size_t i, size_t count) UNSQUARE_INLINE_LAMBDA {
        const Vec<T> middle = load(here + i, count);
        const Vec<T> above = load(next + i, count);
        const Vec<T> below = load(previous + i, count);
        const Vec<T> left = load(here + i + 2, count);
        const Vec<T> right = load(here + i - 2, count);
        store(total + start + i,
              load(total + start + i, count) + w.middle * middle + w.above * above +
                  w.below * below + w.left * left + w.right * right,
              count);
        const Vec<T> x = load(object + start + i, count);
        vertical += x * (below - above + 2 * down_ * (below + above - 2 * middle));
        horizontal += x * (right - left + 2 * right_ * (right + left - 2 * middle));
      });
    }
    return {sum_lanes(vertical), sum_lanes(horizontal)};
  }

 private:
  static constexpr size_t kBorder = 8;

  struct Weights {
    T middle, above, below, left, right;
  };

  Weights weights() const {
    return {1 - down_ * down_ - right_ * right_, down_ * (down_ - 1) / 2, down_ * (down_ + 1) / 2,
            right_ * (right_ - 1) / 2, right_ * (right_ + 1) / 2};
  }

  template <class Body>
  UNSQUARE_INLINE static void along(size_t length, Body body) {
    size_t i = 0;
    for (; i + kLanes<T> <= length; i += kLanes<T>) body(i, kLanes<T>);
    if (i < length) body(i, length - i);
  }

  size_t rows_, length_, pitch_, first_;
  T down_, right_;
  std::array<T, 2> tilt_;
};

}  // namespace unsquare
