// An operator's masks, stored in the order that its sweeps read them.
#pragma once

#include <Eigen/Core>
#include <atomic>
#include <cstdint>
#include <limits>
#include <numbers>
#include <numeric>
#include <span>
#include <vector>

#include "unsquare/buffer.hpp"
#include "unsquare/operators/layout.hpp"
#include "unsquare/threads.hpp"

namespace unsquare {

// Masks of small whole numbers, such as {±1, ±i} or 0/1, are kept exactly in one byte a part:
// large passes are limited by memory, and masks are a third of what they read.
template <class T>
class Masks {
 public:
  // `values` holds `count` interleaved complex masks of `points` values each.
  Masks(const Layout<T>& layout, const T* values, size_t count, size_t points, size_t threads)
      : points_(points),
        strips_(layout.sizes().signal_strips),
        length_(layout.sizes().signal_length) {
    arrange(layout, values, count, threads);
    sample(reinterpret_cast<const std::complex<T>*>(values), count);
  }

  // Whether every mask has the same modulus at every point.
  bool even() const { return even_; }
  // |mask|² at a few thousand points, or at one if it is even, with a column for each mask. The
  // points do not depend on the layout.
  const Eigen::MatrixXd& sampled_light() const { return sampled_light_; }
  size_t sampled_point(size_t row) const { return row * sample_step_ % points_; }

  Region region(size_t mask, size_t strip) const {
    const size_t first = (mask * strips_ + strip) * length_;
    return full_.size() > 0 ? Region{&full_[first], length_ * sizeof(Pack<T>)}
                            : Region{&bytes_[first], length_ * sizeof(BytePack<T>)};
  }

  Codes<T> codes(size_t mask, size_t strip) const {
    const size_t first = (mask * strips_ + strip) * length_;
    return full_.size() > 0 ? Codes<T>{&full_[first], nullptr} : Codes<T>{nullptr, &bytes_[first]};
  }

 private:
  void arrange(const Layout<T>& layout, const T* values, size_t count, size_t threads) {
    constexpr T kRounding = 8 * std::numeric_limits<T>::epsilon();
    // Against the first value, so that no units overflow. Lanes outside the signal are zero.
    const T unit = 1 / std::hypot(values[0], values[1]);
    std::vector<double> alike(count * strips_);
    const auto read = [&](size_t task, Pack<T>* strip) {
      layout.read(task % strips_, values + task / strips_ * 2 * points_, false, 1, strip);
      Vec<T> found{};
      for (size_t i = 0; i < length_; ++i) {
        const Vec<T> change = (strip[i] * unit).norm() - 1;
        found = change * change < kRounding * kRounding ? found + 1 : found;
      }
      alike[task] = sum_lanes(found);
    };
    bytes_ = Buffer<BytePack<T>>(count * strips_ * length_);
    const Buffer<Pack<T>> staging(threads * length_);
    std::atomic<bool> small = true;
    parallel_for(count * strips_, threads, [&](size_t task, size_t slot) {
      if (!small) return;
      read(task, &staging[slot * length_]);
      if (!narrow({&staging[slot * length_], length_}, &bytes_[task * length_])) small = false;
    });
    if (!small) {
      bytes_ = {};
      full_ = Buffer<Pack<T>>(count * strips_ * length_);
      parallel_for(count * strips_, threads,
                   [&](size_t task, size_t /*slot*/) { read(task, &full_[task * length_]); });
    }
    even_ = std::reduce(alike.begin(), alike.end()) == static_cast<double>(count * points_);
  }

  void sample(const std::complex<T>* values, size_t count) {
    constexpr size_t kSampled = 4096;
    const size_t rows = even_ ? 1 : std::min(kSampled, points_);
    // The golden ratio spreads the points over every axis, whatever the shape.
    sample_step_ = static_cast<size_t>(static_cast<double>(points_) / std::numbers::phi);
    while (std::gcd(sample_step_, points_) != 1) ++sample_step_;
    sampled_light_.resize(as_index(rows), as_index(count));
    for (size_t row = 0; row < rows; ++row) {
      const size_t point = sampled_point(row);
      for (size_t mask = 0; mask < count; ++mask) {
        const std::complex<double> value = values[mask * points_ + point];
        sampled_light_(as_index(row), as_index(mask)) = std::norm(value);
      }
    }
    // A sample may miss much of a sparse mask's light, so each is given the true mean.
    for (size_t mask = 0; !even_ && rows < points_ && mask < count; ++mask) {
      const Eigen::Map<const Eigen::VectorX<std::complex<T>>> whole(values + mask * points_,
                                                                    as_index(points_));
      const double mean = whole.template cast<std::complex<double>>().cwiseAbs2().mean();
      auto light = sampled_light_.col(as_index(mask));
      if (light.sum() == 0) light.setOnes();
      light *= mean / light.mean();
    }
  }

  // Returns whether the bytes are exact.
  static bool narrow(std::span<const Pack<T>> values, BytePack<T>* bytes) {
    Vec<T> inexact{};
    const auto to_bytes = [&](Vec<T> value) UNSQUARE_INLINE_LAMBDA {
      const auto whole = __builtin_convertvector(at_most(at_least(value, T{INT8_MIN}), T{INT8_MAX}),
                                                 Vec<int32_t, kLanes<T>>);
      inexact = __builtin_convertvector(whole, Vec<T>) == value ? inexact : Vec<T>{} + 1;
      return __builtin_convertvector(whole, Bytes<T>);
    };
    for (const Pack<T>& value : values) *bytes++ = {to_bytes(value.re), to_bytes(value.im)};
    return sum_lanes(inexact) == 0;
  }

  size_t points_;
  size_t strips_;
  size_t length_;
  Buffer<Pack<T>> full_;
  Buffer<BytePack<T>> bytes_;
  bool even_ = false;
  size_t sample_step_ = 1;
  Eigen::MatrixXd sampled_light_;
};

}  // namespace unsquare
