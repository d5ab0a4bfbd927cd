// The top eigenvector by the Lanczos recurrence, in six vectors however long it runs.
//
// The Lanczos vectors are not kept or reorthogonalised. Each is folded at once into three running
// sums, chosen so that the Ritz vector will still lie in their span later; see ritz.hpp.
#pragma once

#include <limits>
#include <utility>
#include <vector>

#include "unsquare/buffer.hpp"
#include "unsquare/eigensolvers/eigenproblem.hpp"
#include "unsquare/eigensolvers/ritz.hpp"

namespace unsquare {

// Stops when the estimated angle between the iterate and the eigenvector is below the tolerance.
template <class T>
std::vector<Eigenpair> lanczos(const Eigenproblem<T>& problem) {
  const size_t size = problem.items * problem.length;
  // The offsets keep the streams out of each other's cache sets.
  const size_t room = ceil_div(size, 1024) * 1024 + 10 * kLanes<T>;
  const auto memory = Buffer<T>::zeros(5 * room);
  const std::array<T*, Ritz::kSums> sums{problem.vectors, &memory[0], &memory[room]};
  T* previous = &memory[2 * room];
  T* current = &memory[3 * room];
  T* next = &memory[4 * room];
  std::vector<Eigenpair> pairs(problem.items);
  std::vector<Ritz> ritz(problem.items, Ritz(std::numeric_limits<T>::epsilon()));

  problem.iterate(pairs, [&](auto active) {
    for (const size_t item : active) {
      const size_t first = item * problem.length;
      if (ritz[item].starting()) std::copy_n(sums[0] + first, problem.length, current + first);
    }
    problem.map(current, next, active);
    const auto products = problem.template sweep<2>(active, [&](size_t /*item*/) {
      return [current, next](size_t at, size_t n, auto& totals) UNSQUARE_INLINE_LAMBDA {
        const Vec<T> v = load(current + at, n);
        totals[0] += v * v;
        totals[1] += v * load(next + at, n);
      };
    });
    parallel_for(active.size(), problem.threads, [&](size_t i, size_t /*slot*/) {
      ritz[active[i]].extend(products(0, as_index(i)), products(1, as_index(i)));
    });

    // β_k v_{k+1} = M v_k - α_k v_k - β_{k-1} v_{k-1}, while v_k joins the sums.
    const auto norms = problem.template sweep<1>(active, [&](size_t item) {
      const Eigen::Matrix<T, 3, 1> term = ritz[item].recurrence().template cast<T>();
      const Eigen::Matrix<T, Ritz::kSums + 1, Ritz::kSums> mix =
          ritz[item].mix().template cast<T>();
      return [sums, previous, current, next, term, mix](size_t at, size_t n, auto& totals)
                 UNSQUARE_INLINE_LAMBDA {
        const Vec<T> v = load(current + at, n);
        const Vec<T> w =
            term[0] * load(next + at, n) + term[1] * v + term[2] * load(previous + at, n);
        store(next + at, w, n);
        totals[0] += w * w;
        const Vec<T> a = load(sums[0] + at, n);
        const Vec<T> b = load(sums[1] + at, n);
        const Vec<T> c = load(sums[2] + at, n);
        unroll<Ritz::kSums>([&](auto j) UNSQUARE_INLINE_LAMBDA {
          store(sums[j] + at, mix(0, j()) * a + mix(1, j()) * b + mix(2, j()) * c + mix(3, j()) * v,
                n);
        });
      };
    });
    previous = std::exchange(current, std::exchange(next, previous));
    for (size_t i = 0; i < active.size(); ++i) {
      Ritz& state = ritz[active[i]];
      pairs[active[i]].value = state.value();
      pairs[active[i]].converged = state.settle(norms(0, as_index(i)), problem.tolerance);
    }
  });
  return pairs;
}

}  // namespace unsquare
