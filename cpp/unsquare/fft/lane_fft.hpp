// The DFT across the lanes of each of a few packs at once.
//
// A lane's number has two digits: its group of 16 bytes, and its place in the group. Each digit in
// turn is exchanged with the pack's number, so that an ordinary butterfly can transform it.
#pragma once

#include <algorithm>
#include <array>
#include <span>
#include <vector>

#include "unsquare/fft/stage.hpp"
#include "unsquare/transpose.hpp"

namespace unsquare {

template <class T>
class LaneFft {
 public:
  // How many packs are transformed together.
  static constexpr size_t kPacks = std::max(kGroups, kGroupLanes<T>);

  // What a lane of one of those packs holds after the forward transform.
  struct Source {
    size_t pack, frequency;
  };
  static constexpr Source source(size_t pack, size_t lane) {
    const size_t between = pack / kGroupLanes<T> * kGroupLanes<T> + lane % kGroupLanes<T>;
    return {between / kGroups * kGroups + lane / kGroupLanes<T>,
            between % kGroups + kGroups * (pack % kGroupLanes<T>)};
  }

  // `twiddles` multiply a strip's packs before the forward DFT, and repeat along the strip.
  explicit LaneFft(std::vector<Pack<T>> twiddles) : twiddles_(std::move(twiddles)) {
    for (size_t k = 0; k < kGroups; ++k) {
      for (size_t lane = 0; lane < kLanes<T>; ++lane) {
        roots_[k].set(lane, root_of_unity<T>(lane % kGroupLanes<T> * k, kLanes<T>));
      }
    }
  }

  // The range's ends and the number of twiddles must be multiples of kPacks.
  template <bool Inverse>
  void run(Pack<T>* strip, Range range, Prefetcher& prefetcher) const {
    const Roots roots = roots_;
    const std::span twiddles(twiddles_);
    size_t column = range.begin % twiddles.size();
    size_t at = range.begin;
    const auto take_runs_of = [&](auto count) UNSQUARE_INLINE_LAMBDA {
      for (; at + count <= range.end; at += count) {
        prefetcher.advance(2 * count);
        std::array<const Pack<T>*, count() / kPacks> twiddle{};
        for (const Pack<T>*& next : twiddle) {
          next = &twiddles[column];
          column = column + kPacks == twiddles.size() ? 0 : column + kPacks;
        }
        transform<Inverse, count()>(strip + at, twiddle, roots);
      }
    };
    // The steps wait on each other, so as many packs go abreast as the registers hold.
    if constexpr (kVectorBytes == 64) take_runs_of(std::integral_constant<size_t, 2 * kPacks>{});
    take_runs_of(std::integral_constant<size_t, kPacks>{});
  }

 private:
  template <size_t N>
  using Packs = std::array<Pack<T>, N>;
  using Roots = Packs<kGroups>;

  template <bool Inverse, size_t N>
  UNSQUARE_INLINE static void transform(Pack<T>* packs,
                                        const std::array<const Pack<T>*, N / kPacks>& twiddle,
                                        const Roots& roots) {
    Packs<N> z;
    const auto turn = [&]() UNSQUARE_INLINE_LAMBDA {
      unroll<N>([&](auto i) UNSQUARE_INLINE_LAMBDA {
        z[i] = z[i].template times<Inverse>(twiddle[i / kPacks][i % kPacks]);
      });
    };
    const auto turn_between_digits = [&]() UNSQUARE_INLINE_LAMBDA {
      unroll<N>([&](auto i) UNSQUARE_INLINE_LAMBDA {
        if (i % kGroups > 0) z[i] = z[i].template times<Inverse>(roots[i % kGroups]);
      });
    };
    const auto high_digit = [](auto& rows) UNSQUARE_INLINE_LAMBDA { exchange_groups<T>(rows); };
    const auto low_digit = [](auto& rows) UNSQUARE_INLINE_LAMBDA { exchange_in_groups<T>(rows); };

    unroll<N>([&](auto i) UNSQUARE_INLINE_LAMBDA { z[i] = packs[i]; });
    if constexpr (Inverse) {
      butterflies<true, kGroupLanes<T>>(z);
      on_both_parts(z, low_digit);
      turn_between_digits();
      butterflies<true, kGroups>(z);
      on_both_parts(z, high_digit);
      turn();
    } else {
      turn();
      on_both_parts(z, high_digit);
      butterflies<false, kGroups>(z);
      turn_between_digits();
      on_both_parts(z, low_digit);
      butterflies<false, kGroupLanes<T>>(z);
    }
    unroll<N>([&](auto i) UNSQUARE_INLINE_LAMBDA { packs[i] = z[i]; });
  }

  template <size_t N, class Exchange>
  UNSQUARE_INLINE static void on_both_parts(Packs<N>& z, Exchange exchange) {
    std::array<Vec<T>, N> re, im;
    unroll<N>([&](auto i) UNSQUARE_INLINE_LAMBDA {
      re[i] = z[i].re;
      im[i] = z[i].im;
    });
    exchange(re);
    exchange(im);
    unroll<N>([&](auto i) UNSQUARE_INLINE_LAMBDA { z[i] = {re[i], im[i]}; });
  }

  // One for each run of Radix neighbours.
  template <bool Inverse, size_t Radix, size_t N>
  UNSQUARE_INLINE static void butterflies(Packs<N>& z) {
    if constexpr (Radix > 1) {
      unroll<N / Radix>([&](auto run) UNSQUARE_INLINE_LAMBDA {
        Packs<Radix> some;
        unroll<Radix>([&](auto j) UNSQUARE_INLINE_LAMBDA { some[j] = z[run * Radix + j]; });
        butterfly<Inverse>(some);
        unroll<Radix>([&](auto j) UNSQUARE_INLINE_LAMBDA { z[run * Radix + j] = some[j]; });
      });
    }
  }

  std::vector<Pack<T>> twiddles_;
  Roots roots_{};
};

}  // namespace unsquare
