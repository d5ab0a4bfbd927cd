// What the eigensolvers share. A Hermitian map on complex vectors is a symmetric one on their
// real and imaginary parts, so they work on real vectors throughout.
#pragma once

#include <Eigen/Core>
#include <algorithm>
#include <functional>
#include <numeric>
#include <span>
#include <vector>

#include "unsquare/vectors.hpp"

namespace unsquare {

struct Eigenpair {
  double value = 0;
  size_t passes = 0;
  bool converged = false;
};

// One problem for each item of a block, solved in step. Items drop out as they finish.
template <class T>
struct Eigenproblem {
  using Items = std::span<const size_t>;

  // output = M · input for the given items, each `length` apart.
  std::function<void(const T* input, T* output, Items items)> map;
  // Called after each pass with the items that took it. It may throw to stop the solve.
  std::function<void(size_t passes, Items items)> monitor;
  T* vectors;  // The starts, not zero; then the iterates; at the end the eigenvectors, to a scale.
  size_t items;
  size_t length;
  double tolerance;
  size_t max_passes;
  size_t threads;

  // Runs step(items), which makes one pass and marks the items that converged, until all have.
  template <class Step>
  void iterate(std::vector<Eigenpair>& pairs, Step step) const {
    std::vector<size_t> active(items);
    std::iota(active.begin(), active.end(), 0);
    for (size_t passes = 1; passes <= max_passes && !active.empty(); ++passes) {
      for (const size_t item : active) pairs[item].passes = passes;
      step(Items(active));
      monitor(passes, active);
      std::erase_if(active, [&](size_t item) { return pairs[item].converged; });
    }
  }

  template <size_t N, class Total = Vec<T>, class MakeBody>
  Eigen::ArrayXXd sweep(Items active, MakeBody make_body) const {
    return sweep_vectors<T, N, Total>(active, length, threads, make_body);
  }
};

}  // namespace unsquare
