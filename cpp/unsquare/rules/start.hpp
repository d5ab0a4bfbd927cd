// The data matrix that starts a reconstruction. Its weights come from y as the pass goes, since
// they are used too few times to be worth storing.
#pragma once

#include <span>

#include "unsquare/rules/rule.hpp"
#include "unsquare/vectors.hpp"

namespace unsquare {

// T(y) − 1 for T = (y − 1)/(y + offset), with a negative y taken as zero.
template <class T>
UNSQUARE_INLINE Vec<T> start_weight(Vec<T> y, T offset) {
  return (-1 - offset) / (at_least(y, T{0}) + offset);
}

// For each item, over its measurements: the sums of y, y², the weight and its square.
template <class T>
Eigen::ArrayXXd start_sums(const T* packed, T offset, std::span<const size_t> items, size_t length,
                           size_t threads) {
  return sweep_vectors<T, 4>(items, length, threads, [=](size_t /*item*/) {
    return [=](size_t at, size_t n, auto& totals) UNSQUARE_INLINE_LAMBDA {
      const Vec<T> measured = load(packed + at, n);
      const Vec<T> y = at_least(measured, T{0});
      const Vec<T> weight = is_number(measured) ? start_weight(y, offset) : Vec<T>{};
      totals[0] += y;
      totals[1] += y * y;
      totals[2] += weight;
      totals[3] += weight * weight;
    };
  });
}

// z ↦ (weight − the item's centre) · z, or zero where there is no measurement. The sum is of that
// factor times |z|².
template <class T>
class StartWeights final : public Rule<T> {
 public:
  StartWeights(Packed<const T> y, T offset, const double* centres)
      : y_(y), offset_(offset), centres_(centres) {}

  size_t sum_count() const override { return 1; }

  void apply(std::span<Pack<T>> z, size_t item, size_t first, double* sums) const override {
    const T* measurements = y_.at(item, first);
    const T offset = offset_;
    const auto centre = static_cast<T>(centres_[item]);
    Vec<T> total{};
    for (Pack<T>& value : z) {
      const Vec<T> y = load(measurements);
      const Vec<T> factor = is_number(y) ? start_weight(y, offset) - centre : Vec<T>{};
      total += factor * value.norm();
      value = value * factor;
      measurements += kLanes<T>;
    }
    sums[0] += sum_lanes(total);
  }

  void prefetch(Prefetcher& prefetcher, size_t item, size_t first, size_t count) const override {
    prefetcher.add(y_.region(item, first, count));
  }

 private:
  Packed<const T> y_;
  T offset_;
  const double* centres_;
};

}  // namespace unsquare
