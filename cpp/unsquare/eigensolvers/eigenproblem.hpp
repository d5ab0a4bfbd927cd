// What the eigensolvers share. A Hermitian map on complex vectors is a symmetric one on their
// real and imaginary parts, so they work on real vectors throughout.
#pragma once

#include <Eigen/Core>
#include <algorithm>
#include <functional>
#include <numeric>
#include <span>
#include <vector>

#include "unsquare/simd.hpp"
#include "unsquare/threads.hpp"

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

  // Calls body(item, offset, available) for each vector's worth of each item, where `offset`
  // counts from the start of the block. It adds to N lane-wise totals, which are moved into double
  // precision every few steps and summed in a fixed order. Returns them for each of `active`.
  template <size_t N, class Total = Vec<T>, class MakeBody>
  auto sweep(Items active, MakeBody make_body) const {
    using Totals = Eigen::Array<double, N, 1>;
    constexpr size_t kRun = 64 * kLanes<T>;
    constexpr size_t kChunk = 16384;
    const size_t chunks = ceil_div(length, kChunk);
    std::vector<Totals> parts(active.size() * chunks, Totals::Zero());
    const size_t workers = useful_threads(threads, active.size() * length / 2);
    parallel_for(parts.size(), workers, [&](size_t task, size_t /*slot*/) {
      const size_t item = active[task / chunks];
      const auto body = make_body(item);
      const size_t end = item * length + std::min(length, (task % chunks + 1) * kChunk);
      for (size_t at = item * length + task % chunks * kChunk; at < end;) {
        std::array<Total, N> totals{};
        const size_t stop = std::min(end, at + kRun);
        for (; at + kLanes<T> <= stop; at += kLanes<T>) body(at, kLanes<T>, totals);
        if (at < stop) body(at, stop - at, totals);
        at = stop;
        unroll<N>([&](auto i) { parts[task][i()] += sum_lanes(totals[i]); });
      }
    });
    return sum_parts(parts, active.size());
  }
};

}  // namespace unsquare
