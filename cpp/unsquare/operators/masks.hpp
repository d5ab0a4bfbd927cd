// An operator's masks, stored in the order that its sweeps read them.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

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
      : strips_(layout.sizes().signal_strips), length_(layout.sizes().signal_length) {
    const bool small = std::all_of(values, values + 2 * count * points, [](T value) {
      return std::abs(value) <= INT8_MAX && static_cast<T>(static_cast<int>(value)) == value;
    });
    if (small) {
      bytes_ = Buffer<BytePack>(count * strips_ * length_);
    } else {
      full_ = Buffer<Pack<T>>(count * strips_ * length_);
    }
    const Buffer<Pack<T>> staging(small ? threads * length_ : 0);
    parallel_for(count * strips_, threads, [&](size_t task, size_t slot) {
      Pack<T>* const strip = small ? &staging[slot * length_] : &full_[task * length_];
      layout.read(task % strips_, values + task / strips_ * 2 * points, false, 1, strip);
      for (size_t i = 0; small && i < length_; ++i) {
        bytes_[task * length_ + i] = {narrow(strip[i].re), narrow(strip[i].im)};
      }
    });
  }

  Region region(size_t mask, size_t strip) const {
    const size_t first = (mask * strips_ + strip) * length_;
    return full_.size() > 0 ? Region{&full_[first], length_ * sizeof(Pack<T>)}
                            : Region{&bytes_[first], length_ * sizeof(BytePack)};
  }

  // Calls body(i, value) over a range of one strip of one mask.
  template <class Body>
  UNSQUARE_INLINE void for_each(size_t mask, size_t strip, Range range, Body body) const {
    const size_t first = (mask * strips_ + strip) * length_;
    if (full_.size() > 0) {
      const Pack<T>* const values = &full_[first];
      for (size_t i = range.begin; i < range.end; ++i) body(i, values[i]);
    } else {
      const BytePack* const values = &bytes_[first];
      for (size_t i = range.begin; i < range.end; ++i)
        body(i, Pack<T>{widen<T>(values[i].re), widen<T>(values[i].im)});
    }
  }

 private:
  struct BytePack {
    Bytes<T> re, im;
  };

  static Bytes<T> narrow(Vec<T> value) {
    return __builtin_convertvector(__builtin_convertvector(value, Vec<int32_t, kLanes<T>>),
                                   Bytes<T>);
  }

  size_t strips_;
  size_t length_;
  Buffer<Pack<T>> full_;
  Buffer<BytePack> bytes_;
};

}  // namespace unsquare
