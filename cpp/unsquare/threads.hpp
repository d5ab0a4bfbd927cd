// A parallel loop that stays quick on a busy machine and works after fork.
#pragma once

#include <Eigen/Core>
#include <cstddef>
#include <functional>

namespace unsquare {

// How many of `threads` it pays to wake for a loop over about `values` numbers.
size_t useful_threads(size_t threads, size_t values);

// Calls body(index, slot) for each index below `count`, on at most `threads` threads. No two
// threads share a slot, and slots are below `threads`. The caller works too, and never waits for
// a helper that has not started. The first exception of any call is rethrown.
void parallel_for(size_t count, size_t threads, const std::function<void(size_t, size_t)>& body);

// Adds up each of `groups` equal runs of columns, where a column is the result of one index of a
// loop. The order is fixed, so the rounding does not depend on which thread did what.
Eigen::ArrayXXd sum_parts(const Eigen::ArrayXXd& parts, size_t groups);

inline Eigen::Index as_index(size_t value) { return static_cast<Eigen::Index>(value); }

}  // namespace unsquare
