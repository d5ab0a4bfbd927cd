// Another rule, and one more sum, which tells how large the largest values that it leaves are.
#pragma once

#include <algorithm>
#include <memory>

#include "unsquare/rules/rule.hpp"

namespace unsquare {

// The sum is of the 16th powers of their moduli, so that the largest terms are most of it.
template <class T>
class WithPeak final : public Rule<T> {
 public:
  explicit WithPeak(std::unique_ptr<const Rule<T>> inner) : inner_(std::move(inner)) {}

  size_t sum_count() const override { return inner_->sum_count() + 1; }

  void apply(std::span<Pack<T>> z, size_t item, size_t first, double* sums) const override {
    inner_->apply(z, item, first, sums);
    Vec<T> largest{};
    for (const Pack<T>& value : z) largest = at_least(value.norm(), largest);
    const T peak = std::ranges::max(std::bit_cast<std::array<T, kLanes<T>>>(largest));
    const auto eighth_power = [](auto square) UNSQUARE_INLINE_LAMBDA {
      unroll<3>([&](auto /*squaring*/) UNSQUARE_INLINE_LAMBDA { square *= square; });
      return square;
    };
    // Against the peak, and with a floor, so that no power overflows or is subnormal.
    const T unit = 1 / std::max(peak, T{1e-30});
    Vec<T> total{};
    for (const Pack<T>& value : z) total += eighth_power(at_least(value.norm() * unit, T{1e-3}));
    sums[inner_->sum_count()] += sum_lanes(total) * eighth_power(double{peak});
  }

  void prefetch(Prefetcher& prefetcher, size_t item, size_t first, size_t count) const override {
    inner_->prefetch(prefetcher, item, first, count);
  }

 private:
  std::unique_ptr<const Rule<T>> inner_;
};

}  // namespace unsquare
