// An operator's masks, stored in the order that its sweeps read them.
#pragma once

#include <atomic>
#include <cstdint>
#include <span>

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
    const auto read = [&](size_t task, Pack<T>* strip) {
      layout.read(task % strips_, values + task / strips_ * 2 * points, false, 1, strip);
    };
    bytes_ = Buffer<BytePack<T>>(count * strips_ * length_);
    const Buffer<Pack<T>> staging(threads * length_);
    std::atomic<bool> small = true;
    parallel_for(count * strips_, threads, [&](size_t task, size_t slot) {
      if (!small) return;
      read(task, &staging[slot * length_]);
      if (!narrow({&staging[slot * length_], length_}, &bytes_[task * length_])) small = false;
    });
    if (small) return;
    bytes_ = {};
    full_ = Buffer<Pack<T>>(count * strips_ * length_);
    parallel_for(count * strips_, threads,
                 [&](size_t task, size_t /*slot*/) { read(task, &full_[task * length_]); });
  }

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

  size_t strips_;
  size_t length_;
  Buffer<Pack<T>> full_;
  Buffer<BytePack<T>> bytes_;
};

}  // namespace unsquare
