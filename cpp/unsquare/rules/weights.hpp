// z ↦ w · z, which makes a pass the product with the data matrix.
#pragma once

#include "unsquare/rules/rule.hpp"

namespace unsquare {

template <class T>
class Weights final : public Rule<T> {
 public:
  explicit Weights(Packed<const T> weights) : weights_(weights) {}

  void apply(std::span<Pack<T>> z, size_t item, size_t first, double* /*sums*/) const override {
    const T* weight = weights_.at(item, first);
    for (Pack<T>& value : z) {
      value = value * load(weight);
      weight += kLanes<T>;
    }
  }

  void prefetch(Prefetcher& prefetcher, size_t item, size_t first, size_t count) const override {
    prefetcher.add(weights_.region(item, first, count));
  }

 private:
  Packed<const T> weights_;
};

}  // namespace unsquare
