// Chooses the stages of a strip's DFT.
#include "unsquare/fft/strip_fft.hpp"

#include <algorithm>
#include <array>
#include <limits>

#include "unsquare/fft/prime_stages.hpp"

namespace unsquare {
namespace {

// A radix and the relative time that its stage takes for each value.
struct SmallRadix {
  size_t radix;
  double cost;
};

constexpr std::array<SmallRadix, 12> kSmallRadices{{{13, 2.2},
                                                    {12, 1.3},
                                                    {11, 2.0},
                                                    {10, 1.3},
                                                    {9, 1.45},
                                                    {8, 1.1},
                                                    {7, 1.3},
                                                    {6, 1.0},
                                                    {5, 1.05},
                                                    {4, 0.9},
                                                    {3, 0.9},
                                                    {2, 0.75}}};
constexpr size_t kLargestDensePrime = 103;

struct Factors {
  std::vector<size_t> radices;
  double cost = 0;
};

// The cheapest way to write n with the small radices from `first` on; infinite cost if none.
Factors smooth_factors(size_t n, size_t first = 0) {
  if (n == 1) return {};
  Factors best{{}, std::numeric_limits<double>::infinity()};
  for (size_t i = first; i < kSmallRadices.size(); ++i) {
    const auto [radix, cost] = kSmallRadices[i];
    if (n % radix != 0) continue;
    Factors rest = smooth_factors(n / radix, i);
    rest.cost += cost;
    rest.radices.push_back(radix);
    if (rest.cost < best.cost) best = std::move(rest);
  }
  return best;
}

size_t rough_part(size_t n) {
  for (const size_t prime : {2U, 3U, 5U, 7U, 11U, 13U}) {
    while (n % prime == 0) n /= prime;
  }
  return n;
}

// Rising radices: the largest comes last, where it has no twiddles and reads neighbours.
std::vector<size_t> choose_radices(size_t n) {
  size_t rough = rough_part(n);
  std::vector<size_t> radices = smooth_factors(n / rough).radices;
  for (size_t prime = 17; prime * prime <= rough; prime += 2) {
    for (; rough % prime == 0; rough /= prime) radices.push_back(prime);
  }
  if (rough > 1) radices.push_back(rough);
  return radices;
}

size_t cheapest_length(size_t least) {
  size_t best = 0;
  double best_cost = std::numeric_limits<double>::infinity();
  for (size_t length = least; best == 0 || length < least + least / 4; ++length) {
    if (rough_part(length) != 1) continue;
    const double cost = smooth_factors(length).cost * static_cast<double>(length);
    if (cost < best_cost) {
      best = length;
      best_cost = cost;
    }
  }
  return best;
}

template <class T>
std::unique_ptr<const Stage<T>> make_stage(const StageShape& shape) {
  std::unique_ptr<const Stage<T>> stage;
  unroll<kSmallRadices.size()>([&](auto i) {
    constexpr size_t kRadix = kSmallRadices[i].radix;
    if (shape.radix == kRadix) stage = std::make_unique<SmallStage<T, kRadix>>(shape);
  });
  if (stage) return stage;
  if (shape.radix <= kLargestDensePrime) return std::make_unique<DenseStage<T>>(shape);
  return std::make_unique<ChirpStage<T>>(shape, cheapest_length(2 * shape.radix - 1));
}

}  // namespace

template <class T>
StripFft<T>::StripFft(const std::vector<size_t>& shape) {
  for (const size_t length : shape) size_ *= length;
  size_t trailing = size_;
  for (const size_t length : shape) {
    trailing /= length;
    size_t rest = length;
    for (const size_t radix : choose_radices(length)) {
      frequency_steps_.push_back(length / rest * trailing);
      rest /= radix;
      stages_.push_back(make_stage<T>({radix, rest, trailing}));
      scratch_size_ = std::max(scratch_size_, stages_.back()->scratch_size());
    }
  }
}

template <class T>
std::vector<size_t> StripFft<T>::frequencies() const {
  std::vector<size_t> index(size_);
  for (size_t position = 0; position < size_; ++position) {
    for (size_t i = 0; i < stages_.size(); ++i) {
      index[position] +=
          position / stages_[i]->stride() % stages_[i]->radix() * frequency_steps_[i];
    }
  }
  return index;
}

template class StripFft<double>;
template class StripFft<float>;

}  // namespace unsquare
