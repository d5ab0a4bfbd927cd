// What a pass does to z = Ax before it applies the adjoint.
#pragma once

#include <Eigen/Core>
#include <span>

#include "unsquare/prefetcher.hpp"
#include "unsquare/simd.hpp"

namespace unsquare {

// Totals that a rule gathers: a row for each kind, and a column for each item or part of one.
using Sums = Eigen::ArrayXXd;

inline double* column(Sums& sums, size_t index) {
  return sums.data() + sums.rows() * static_cast<Eigen::Index>(index);
}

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

// The measurements that a rule reads.
template <class T>
struct Measurements {
  Packed<const T> y;          // NaN where there is none.
  Packed<const T> saturated;  // Not zero where y only bounds |z|² from below. May be null.

  const T* flags(size_t item, size_t first) const {
    return saturated.data == nullptr ? nullptr : saturated.at(item, first);
  }
};

template <class T>
class Rule {
 public:
  virtual ~Rule() = default;

  virtual size_t sum_count() const { return 0; }
  Sums no_sums(size_t columns) const {
    return Sums::Zero(static_cast<Eigen::Index>(sum_count()), static_cast<Eigen::Index>(columns));
  }

  // Rewrites z, the measurements of `item` from packed position `first` on, and adds to `sums`.
  // Lanes that pad the packed order arrive as zeros. Threads call this at once, on different
  // measurements.
  virtual void apply(std::span<Pack<T>> z, size_t item, size_t first, double* sums) const = 0;

  // Lists the memory that `apply` will need for `count` measurements.
  virtual void prefetch(Prefetcher& prefetcher, size_t item, size_t first, size_t count) const = 0;
};

}  // namespace unsquare
