// The one primitive that solvers are built from: the pass x ↦ Aᴴ rule(Ax).
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "unsquare/operators/places.hpp"
#include "unsquare/rules/rule.hpp"
#include "unsquare/simd.hpp"

namespace unsquare {

// Signals stored one after another, and which of them a pass is to work on.
template <class T>
struct Block {
  const T* input;
  T* output;  // Must not overlap the input.
  bool real;  // Real signals, and the real part of the result; else interleaved complex ones.
  std::span<const size_t> items;
  T scale;  // The pass uses scale · A, which keeps any units within the range of T.
  size_t threads;
  bool sums_only = false;  // Then the pass may skip the adjoint, and leave the output as it is.
};

// An operator visits its measurements in an order of its own, padded to whole packs. Whatever a
// rule reads for each measurement is put in that packed order once.
template <class T>
class Operator {
 public:
  // The places count from the measurement `origin`.
  using Visitor = std::function<void(size_t pack, size_t origin, const Places<T>&)>;

  Operator(size_t signal_size, size_t measurements)
      : signal_size_(signal_size), measurements_(measurements) {}
  virtual ~Operator() = default;

  size_t signal_size() const { return signal_size_; }
  size_t measurements() const { return measurements_; }
  virtual size_t packed_size() const { return ceil_div(measurements_, kLanes<T>) * kLanes<T>; }

  // Returns the rule's sums for each of the block's items. Threads may share an operator.
  virtual Sums pass(const Block<T>& block, const Rule<T>& rule) const = 0;

  void pack(const T* values, T padding, T* packed, size_t threads) const {
    visit_packs(threads, [=](size_t pack, size_t origin, const Places<T>& places) {
      store(packed + pack * kLanes<T>, gather_lanes<1>(values + origin, places, padding));
    });
  }

  void unpack(const T* packed, T* values, size_t threads) const {
    visit_packs(threads, [=](size_t pack, size_t origin, const Places<T>& places) {
      scatter_lanes(packed + pack * kLanes<T>, places, values + origin);
    });
  }

  // Visits every pack once. By default the packed order is the user's.
  virtual void visit_packs(size_t /*threads*/, const Visitor& visit) const {
    Places<T> places;
    for (size_t first = 0; first < measurements_; first += kLanes<T>) {
      for (size_t lane = 0; lane < kLanes<T>; ++lane) {
        places[lane] = first + lane < measurements_ ? first + lane : kPadding;
      }
      visit(first / kLanes<T>, 0, places);
    }
  }

 protected:
  size_t signal_stride(bool real) const { return real ? signal_size_ : 2 * signal_size_; }

 private:
  size_t signal_size_;
  size_t measurements_;
};

}  // namespace unsquare
