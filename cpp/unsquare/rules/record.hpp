// Keeps the modulus of each field, and sends nothing back.
#pragma once

#include "unsquare/rules/rule.hpp"

namespace unsquare {

template <class T>
class Record final : public Rule<T> {
 public:
  explicit Record(Packed<T> moduli) : moduli_(moduli) {}

  void apply(std::span<Pack<T>> z, size_t item, size_t first, double* /*sums*/) const override {
    for (size_t i = 0; i < z.size(); ++i) {
      store(moduli_.at(item, first + i * kLanes<T>), square_root(z[i].norm()));
      z[i] = Pack<T>{};
    }
  }

  void prefetch(Prefetcher& /*prefetcher*/, size_t /*item*/, size_t /*first*/,
                size_t /*count*/) const override {}

 private:
  Packed<T> moduli_;
};

}  // namespace unsquare
