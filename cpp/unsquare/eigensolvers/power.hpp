// The power iteration of Mondelli and Montanari, section 7.2: x ← (M + αI) x, until
// |<x_t, x_{t-10}>| > 1 - tolerance for the normalised iterates.
#pragma once

#include <array>
#include <cmath>

#include "unsquare/buffer.hpp"
#include "unsquare/eigensolvers/eigenproblem.hpp"

namespace unsquare {

// With g_t = |(M + αI) x_{t-1}| and M Hermitian, <x_t, x_{t-10}> = (g_{t-9} ... g_{t-5}) /
// (g_{t-4} ... g_t). So the test is made at every step without keeping ten vectors. The g are
// summed in double precision: 1 - 1e-7 is one rounding error of single.
class Growth {
 public:
  void record(double factor) {
    std::ranges::rotate(factors_, factors_.begin() + 1);
    factors_.back() = factor;
  }

  double last() const { return factors_.back(); }

  // Zero until there have been ten steps.
  double overlap() const {
    if (factors_.front() == 0) return 0;
    double ratio = 1;
    for (size_t i = 0; i < kLag / 2; ++i) ratio *= factors_[i] / factors_[i + kLag / 2];
    return ratio;
  }

 private:
  static constexpr size_t kLag = 10;
  std::array<double, kLag> factors_{};
};

// Finds the eigenvalue of M + αI that is largest in modulus, and returns it less α.
template <class T>
std::vector<Eigenpair> power_iteration(const Eigenproblem<T>& problem,
                                       std::span<const double> shifts) {
  using Wide = Vec<double, kLanes<T>>;
  T* const vectors = problem.vectors;
  const Buffer<T> images(problem.items * problem.length);
  std::vector<Eigenpair> pairs(problem.items);
  std::vector<Growth> growth(problem.items);
  std::vector<double> rescale(problem.items, 1.0);

  problem.iterate(pairs, [&](auto active) {
    problem.map(vectors, images.data(), active);
    const auto sums = problem.template sweep<3, Wide>(active, [&](size_t item) {
      return [vectors, mapped = images.data(), shift = shifts[item], scale = rescale[item]](
                 size_t at, size_t available, auto& totals) UNSQUARE_INLINE_LAMBDA {
        const Wide x = __builtin_convertvector(load(vectors + at, available), Wide);
        const Wide image = __builtin_convertvector(load(mapped + at, available), Wide);
        const Wide next = image + shift * x;
        totals[0] += x * x;
        totals[1] += x * image;
        totals[2] += next * next;
        store(vectors + at, __builtin_convertvector(next * scale, Vec<T>), available);
      };
    });
    for (size_t i = 0; i < active.size(); ++i) {
      const size_t item = active[i];
      pairs[item].value = sums(1, as_index(i)) / sums(0, as_index(i));
      growth[item].record(std::sqrt(sums(2, as_index(i)) / sums(0, as_index(i))));
      // The norm is known only after the sweep, so each step divides by a prediction of it.
      rescale[item] = 1 / (std::sqrt(sums(2, as_index(i))) * rescale[item] * growth[item].last());
      pairs[item].converged = growth[item].overlap() > 1 - problem.tolerance;
    }
  });
  return pairs;
}

}  // namespace unsquare
