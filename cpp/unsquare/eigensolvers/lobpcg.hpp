// The top eigenvector by LOBPCG with one vector (Knyazev 2001): each step maximises the Rayleigh
// quotient over the iterate x, its residual r and the last step p. It converges like Lanczos, in
// five vectors and with nothing to reorthogonalise.
#pragma once

#include <vector>

#include "unsquare/buffer.hpp"
#include "unsquare/eigensolvers/eigenproblem.hpp"
#include "unsquare/eigensolvers/ritz.hpp"

namespace unsquare {

// Stops when the estimated angle between x and the eigenvector is below the tolerance.
template <class T>
std::vector<Eigenpair> lobpcg(const Eigenproblem<T>& problem) {
  const size_t size = problem.items * problem.length;
  // The offsets keep the streams out of each other's cache sets.
  const size_t room = ceil_div(size, 1024) * 1024 + 10 * kLanes<T>;
  const auto memory = Buffer<T>::zeros(4 * room);
  T* const x = problem.vectors;
  T* const r = &memory[0];  // (M - λ) x, which makes keeping M x needless.
  T* const p = &memory[room];
  T* const mr = &memory[2 * room];
  T* const excess = &memory[3 * room];  // (M - λ) p
  std::vector<Eigenpair> pairs(problem.items);
  std::vector<Ritz> ritz(problem.items, Ritz(std::numeric_limits<T>::epsilon()));

  // The first step has the start in the place of r, and nothing else to choose from.
  std::copy_n(x, size, r);
  problem.iterate(pairs, [&](auto active) {
    problem.map(r, mr, active);
    const auto residual_sums = problem.template sweep<2>(active, [&](size_t /*item*/) {
      return [=](size_t at, size_t n, auto& totals) UNSQUARE_INLINE_LAMBDA {
        const Vec<T> residual = load(r + at, n);
        totals[0] += residual * residual;
        totals[1] += residual * load(mr + at, n);
      };
    });
    for (size_t i = 0; i < active.size(); ++i) {
      ritz[active[i]].solve(residual_sums[i][0], residual_sums[i][1]);
    }

    // The same sweep takes the step and gathers what the next one needs.
    const auto sums = problem.template sweep<Ritz::kProducts>(active, [&](size_t item) {
      const Ritz& state = ritz[item];
      const auto of_x = static_cast<T>(state.weights()[0]);
      const auto of_r = static_cast<T>(state.weights()[1]);
      const auto of_p = static_cast<T>(state.weights()[2]);
      const auto value = static_cast<T>(state.value());
      const auto rise = static_cast<T>(state.rise());
      return [=](size_t at, size_t n, auto& totals) UNSQUARE_INLINE_LAMBDA {
        const Vec<T> old_x = load(x + at, n);
        const Vec<T> old_r = load(r + at, n);
        const Vec<T> old_p = load(p + at, n);
        const Vec<T> new_p = of_r * old_r + of_p * old_p;
        const Vec<T> new_x = of_x * old_x + new_p;
        const Vec<T> new_excess = of_r * (load(mr + at, n) - value * old_r) +
                                  of_p * (load(excess + at, n) - rise * old_p);
        const Vec<T> new_r = of_x * (old_r - rise * old_x) + new_excess;
        store(x + at, new_x, n);
        store(r + at, new_r, n);
        store(p + at, new_p, n);
        store(excess + at, new_excess, n);
        totals[Ritz::kXX] += new_x * new_x;
        totals[Ritz::kXR] += new_x * new_r;
        totals[Ritz::kXP] += new_x * new_p;
        totals[Ritz::kRR] += new_r * new_r;
        totals[Ritz::kRP] += new_r * new_p;
        totals[Ritz::kPP] += new_p * new_p;
        totals[Ritz::kRExcess] += new_r * new_excess;
        totals[Ritz::kPExcess] += new_p * new_excess;
      };
    });
    for (size_t i = 0; i < active.size(); ++i) {
      Ritz& state = ritz[active[i]];
      state.advance(sums[i]);
      pairs[active[i]].value = state.value();
      pairs[active[i]].converged = state.distance() <= problem.tolerance;
    }
  });
  return pairs;
}

}  // namespace unsquare
