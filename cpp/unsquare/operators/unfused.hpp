// A pass for operators that the core cannot see into: the fields are made whole, then rewritten.
#pragma once

#include <algorithm>
#include <array>

#include "unsquare/rules/rule.hpp"
#include "unsquare/threads.hpp"

namespace unsquare {

// Applies a rule to the `count` real or interleaved complex fields of each item in turn, in place.
template <class T>
Sums apply_rule(const Rule<T>& rule, T* fields, size_t count, bool real,
                std::span<const size_t> items, size_t threads) {
  constexpr size_t kPacks = 64;
  const size_t parts = real ? 1 : 2;
  const size_t chunks = ceil_div(count, kPacks * kLanes<T>);
  Sums sums = rule.no_sums(items.size() * chunks);
  parallel_for(items.size() * chunks, useful_threads(threads, items.size() * count),
               [&](size_t task, size_t) {
    const size_t first = task % chunks * kPacks * kLanes<T>;
    const size_t packs = std::min(kPacks, ceil_div(count - first, kLanes<T>));
    T* const values = fields + (task / chunks * count + first) * parts;
    std::array<Pack<T>, kPacks> z;
    for (size_t i = 0; i < packs; ++i) {
      z[i] = load_pack(values + i * kLanes<T> * parts, real, count - first - i * kLanes<T>);
    }
    rule.apply({z.data(), packs}, items[task / chunks], first, column(sums, task));
    for (size_t i = 0; i < packs; ++i) {
      store_pack(values + i * kLanes<T> * parts, z[i], real, count - first - i * kLanes<T>);
    }
  });
  return sum_parts(sums, items.size());
}

}  // namespace unsquare
