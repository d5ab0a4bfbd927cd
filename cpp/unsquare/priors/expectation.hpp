// The step of expectation for one part of some blocks, one block in each lane.
#pragma once

#include <array>

#include "unsquare/priors/classes.hpp"
#include "unsquare/special.hpp"

namespace unsquare {

// c²/v at each frequency. One vector of padding keeps rows of them out of each other's places in
// the cache.
template <class T>
using Squares = std::array<Vec<T>, kBlockPoints + 1>;

template <class T>
class Expectation {
 public:
  using Posterior = std::array<Vec<T>, kClasses>;
  // The energies are a product of matrices, which is quick only for several vectors at a time.
  static constexpr size_t kHeld = 8;

  void clear() {
    count_ = {};
    energy_ = {};
    held_ = 0;
  }

  // π ∝ exp(log_weight − ½ Σ c²/V). The blocks count with that `share`, and their squares must stay
  // as they are for the next `kHeld` calls.
  UNSQUARE_INLINE Posterior classify(const Filters<T>& filters, const Squares<T>& squares,
                                     Vec<T> share) {
    const T* const gain = filters.gain.data();
    Posterior chances;
    for (size_t first = 0; first < kClasses; first += kTogether) {
      std::array<Vec<T>, kTogether> distance{};
      for (size_t q = 1; q < kBlockPoints; ++q) {
        const Vec<T> square = squares[q];
        unroll<kTogether>([&](auto k) UNSQUARE_INLINE_LAMBDA {
          distance[k] += square * gain[q * kClasses + first + k];
        });
      }
      unroll<kTogether>([&](auto k) UNSQUARE_INLINE_LAMBDA {
        chances[first + k] = filters.log_weight.data()[first + k] - distance[k] / 2;
      });
    }
    Vec<T> top = chances[0];
    for (const Vec<T>& chance : chances) top = at_least(chance, top);
    Vec<T> total{};
    // The floor keeps every product clear of the slow, subnormal numbers.
    for (Vec<T>& chance : chances) total += chance = exponential<T>(at_least(chance - top, T{-30}));
    total = 1 / total;
    for (size_t k = 0; k < kClasses; ++k) {
      chances[k] *= total;
      count_[k] += weights_[held_][k] = share * chances[k];
    }
    squares_[held_] = &squares;
    if (++held_ == kHeld) add_energies();
    return chances;
  }

  // The counts and energies of all the blocks since it was cleared.
  void sum_into(ClassSums& sums) {
    add_energies();
    const auto total = [](Vec<T> lanes) UNSQUARE_INLINE_LAMBDA { return fold_lanes<T>(lanes); };
    std::ranges::transform(count_, sums.count.data(), total);
    std::ranges::transform(energy_, sums.energy.data(), total);
  }

 private:
  // As many classes as the registers hold.
  static constexpr size_t kTogether = kVectorBytes == 64 ? 16 : 8;

  void add_energies() {
    constexpr size_t kWide = 4;
    constexpr size_t kTall = kTogether / kWide;
    for (size_t q = 0; held_ > 0 && q < kBlockPoints; q += kTall) {
      for (size_t k = 0; k < kClasses; k += kWide) {
        std::array<Vec<T>, kTogether> tile;
        const auto energy = [&](size_t i) UNSQUARE_INLINE_LAMBDA {
          return &energy_[(q + i / kWide) * kClasses + k + i % kWide];
        };
        unroll<kTogether>([&](auto i) UNSQUARE_INLINE_LAMBDA { tile[i] = *energy(i); });
        for (size_t at = 0; at < held_; ++at) {
          const Squares<T>& squares = *squares_[at];
          unroll<kTogether>([&](auto i) UNSQUARE_INLINE_LAMBDA {
            tile[i] += squares[q + i / kWide] * weights_[at][k + i % kWide];
          });
        }
        unroll<kTogether>([&](auto i) UNSQUARE_INLINE_LAMBDA { *energy(i) = tile[i]; });
      }
    }
    held_ = 0;
  }

  std::array<Posterior, kHeld> weights_;
  Posterior count_;
  std::array<Vec<T>, kBlockPoints * kClasses> energy_;
  std::array<const Squares<T>*, kHeld> squares_;
  size_t held_ = 0;
};

}  // namespace unsquare
