// Sweeps over a block of signals, seen as real vectors stored one after another.
#pragma once

#include <Eigen/Core>
#include <algorithm>
#include <array>
#include <span>

#include "unsquare/simd.hpp"
#include "unsquare/threads.hpp"

namespace unsquare {

// Calls make_body(item)(offset, available, totals) for each vector's worth of each item, where
// `offset` counts from the start of the block. The N lane-wise totals are moved into double
// precision every few steps. Returns their sums, in a column for each of `items`.
template <class T, size_t N, class Total = Vec<T>, class MakeBody>
Eigen::ArrayXXd sweep_vectors(std::span<const size_t> items, size_t length, size_t threads,
                              MakeBody make_body) {
  constexpr size_t kRun = 64 * kLanes<T>;
  constexpr size_t kChunk = 16384;
  const size_t chunks = ceil_div(length, kChunk);
  Eigen::ArrayXXd parts(N, items.size() * chunks);
  const size_t workers = useful_threads(threads, items.size() * length / 4);
  parallel_for(items.size() * chunks, workers, [&](size_t task, size_t /*slot*/) {
    const size_t item = items[task / chunks];
    const auto body = make_body(item);
    const size_t end = item * length + std::min(length, (task % chunks + 1) * kChunk);
    Eigen::Array<double, N, 1> part = Eigen::Array<double, N, 1>::Zero();
    for (size_t at = item * length + task % chunks * kChunk; at < end;) {
      std::array<Total, N> totals{};
      const size_t stop = std::min(end, at + kRun);
      for (; at + kLanes<T> <= stop; at += kLanes<T>) body(at, kLanes<T>, totals);
      if (at < stop) body(at, stop - at, totals);
      at = stop;
      unroll<N>([&](auto i) { part[i()] += sum_lanes(totals[i]); });
    }
    parts.col(as_index(task)) = part;
  });
  return sum_parts(parts, items.size());
}

inline constexpr size_t kMostTerms = 4;

// output = Σ_k weights[k][item] · terms[k]. Returns its squared norms. It may be one of the terms,
// or null if only the norms are wanted.
template <class T>
Eigen::ArrayXXd combine(T* output, std::span<const T* const> terms, const double* weights,
                        std::span<const size_t> items, size_t length, size_t threads) {
  Eigen::ArrayXXd norms;
  unroll<kMostTerms>([&](auto last) {
    constexpr size_t kTerms = last + 1;
    if (terms.size() != kTerms) return;
    norms = sweep_vectors<T, 1>(items, length, threads, [&](size_t item) {
      std::array<const T*, kTerms> term;
      std::array<T, kTerms> weight;
      for (size_t k = 0; k < kTerms; ++k) {
        term[k] = terms[k];
        weight[k] = static_cast<T>(weights[k * items.size() + item]);
      }
      return [=](size_t at, size_t n, auto& totals) UNSQUARE_INLINE_LAMBDA {
        Vec<T> sum{};
        unroll<kTerms>([&](auto k)
                           UNSQUARE_INLINE_LAMBDA { sum += weight[k] * load(term[k] + at, n); });
        if (output != nullptr) store(output + at, sum, n);
        totals[0] += sum * sum;
      };
    });
  });
  return norms;
}

// In double precision throughout, so that single-precision values cannot overflow.
template <class T>
Eigen::ArrayXXd squared_norms(const T* values, std::span<const size_t> items, size_t length,
                              size_t threads) {
  return sweep_vectors<T, 1, Vec<double>>(items, length, threads, [=](size_t /*item*/) {
    return [=](size_t at, size_t n, auto& totals) UNSQUARE_INLINE_LAMBDA {
      using Parts = std::array<Vec<T, kLanes<double>>, kLanes<T> / kLanes<double>>;
      Vec<double> sum{};
      for (const auto& part : std::bit_cast<Parts>(load(values + at, n))) {
        const auto value = __builtin_convertvector(part, Vec<double>);
        sum += value * value;
      }
      totals[0] += sum;
    };
  });
}

// The real part of each item's scalar product.
template <class T>
Eigen::ArrayXXd dots(const T* a, const T* b, std::span<const size_t> items, size_t length,
                     size_t threads) {
  return sweep_vectors<T, 1>(items, length, threads, [=](size_t /*item*/) {
    return [=](size_t at, size_t n, auto& totals)
               UNSQUARE_INLINE_LAMBDA { totals[0] += load(a + at, n) * load(b + at, n); };
  });
}

}  // namespace unsquare
