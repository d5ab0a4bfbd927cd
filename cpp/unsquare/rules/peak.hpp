// Another rule, and one more sum, which tells the largest value that the rule leaves.
#pragma once

#include <algorithm>
#include <memory>

#include "unsquare/rules/rule.hpp"

namespace unsquare {

// Totals can only be added, so this one is of so high a power that the largest term is most of it.
inline constexpr int kPeakPower = 32;

template <class T>
class WithPeak final : public Rule<T> {
 public:
  explicit WithPeak(std::unique_ptr<const Rule<T>> inner) : inner_(std::move(inner)) {}

  size_t sum_count() const override { return inner_->sum_count() + 1; }

  void apply(std::span<Pack<T>> z, size_t item, size_t first, double* sums) const override {
    inner_->apply(z, item, first, sums);
    Vec<T> largest{};
    for (const Pack<T>& value : z) largest = at_least(value.norm(), largest);
    double power = 0;
    for (size_t lane = 0; lane < kLanes<T>; ++lane) power = std::max<double>(power, largest[lane]);
    for (int exponent = 2; exponent < kPeakPower; exponent *= 2) power *= power;
    sums[inner_->sum_count()] += power;
  }

  void prefetch(Prefetcher& prefetcher, size_t item, size_t first, size_t count) const override {
    inner_->prefetch(prefetcher, item, first, count);
  }

 private:
  std::unique_ptr<const Rule<T>> inner_;
};

}  // namespace unsquare
