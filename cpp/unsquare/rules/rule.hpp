// What a pass does to z = Ax before it applies the adjoint.
#pragma once

#include <Eigen/Core>
#include <span>

#include "unsquare/prefetcher.hpp"
#include "unsquare/simd.hpp"

namespace unsquare {

// Totals that a rule gathers over an item's measurements; each rule says what they are.
using Sums = Eigen::Array<double, 6, 1>;

// One value for each measurement of each item, in the operator's packed order.
template <class T>
struct Packed {
  T* data = nullptr;
  size_t item_stride = 0;  // Zero if the items share their values.

  T* at(size_t item, size_t first) const { return data + item * item_stride + first; }
  Region region(size_t item, size_t first, size_t count) const {
    return {at(item, first), count * sizeof(T)};
  }
};

template <class T>
class Rule {
 public:
  virtual ~Rule() = default;

  // Rewrites z, the measurements of `item` from packed position `first` on. Lanes that pad the
  // packed order arrive as zeros. Threads call this at once, on different measurements.
  virtual Sums apply(std::span<Pack<T>> z, size_t item, size_t first) const = 0;

  // Lists the memory that `apply` will need for `count` measurements.
  virtual void prefetch(Prefetcher& prefetcher, size_t item, size_t first, size_t count) const = 0;
};

}  // namespace unsquare
