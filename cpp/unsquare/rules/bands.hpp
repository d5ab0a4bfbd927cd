// z ↦ gain[band] · z. Behind a mask of ones, that makes a pass a filter on bands of frequencies.
#pragma once

#include <cstdint>

#include "unsquare/rules/rule.hpp"

namespace unsquare {

// The sums are of |z|² in each band, before the gain: the periodogram.
template <class T>
class Bands final : public Rule<T> {
 public:
  // Each of `bands`, in packed order, is below `count`; `gains` has `count` for each item.
  Bands(const uint8_t* bands, const T* gains, size_t count)
      : bands_(bands), gains_(gains), count_(count) {}

  size_t sum_count() const override { return count_; }

  void apply(std::span<Pack<T>> z, size_t item, size_t first, double* sums) const override {
    const uint8_t* band = bands_ + first;
    const T* const gains = gains_ + item * count_;
    for (Pack<T>& value : z) {
      const Vec<T> power = value.norm();
      Vec<T> gain;
      unroll<kLanes<T>>([&](auto lane) UNSQUARE_INLINE_LAMBDA {
        gain[lane()] = gains[band[lane]];
        sums[band[lane]] += power[lane()];
      });
      value = value * gain;
      band += kLanes<T>;
    }
  }

  void prefetch(Prefetcher& prefetcher, size_t /*item*/, size_t first,
                size_t count) const override {
    prefetcher.add({bands_ + first, count});
  }

 private:
  const uint8_t* bands_;
  const T* gains_;
  size_t count_;
};

}  // namespace unsquare
