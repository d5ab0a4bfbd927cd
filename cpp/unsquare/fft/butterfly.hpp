// Small DFTs that stay in registers, one independent transform in each lane.
#pragma once

#include <array>
#include <cmath>
#include <numbers>
#include <numeric>

#include "unsquare/simd.hpp"

namespace unsquare {

// exp(-2πi k/n).
template <class T>
UNSQUARE_INLINE std::complex<T> root_of_unity(size_t k, size_t n) {
  const double angle = -2 * std::numbers::pi * static_cast<double>(k % n) / static_cast<double>(n);
  return {static_cast<T>(std::cos(angle)), static_cast<T>(std::sin(angle))};
}

// z · exp(∓2πi K/N), with the upper sign forward.
template <size_t K, size_t N, bool Inverse, class T>
UNSQUARE_INLINE Pack<T> rotate(const Pack<T>& z) {
  if constexpr (K == 0) {
    return z;
  } else if constexpr (4 * K == N) {
    return Inverse ? Pack<T>{-z.im, z.re} : Pack<T>{z.im, -z.re};
  } else {
    return z.template times<Inverse>(root_of_unity<T>(K, N));
  }
}

// The factor to split off a DFT of size n; n itself if it is prime.
constexpr size_t leading_factor(size_t n) {
  if (n % 4 == 0 && n > 4) return 4;
  size_t factor = 2;
  while (n % factor != 0) ++factor;
  return factor;
}

// The unnormalised DFT of z, in place and in natural order.
template <bool Inverse, class T, size_t N>
UNSQUARE_INLINE void butterfly(std::array<Pack<T>, N>& z) {
  constexpr size_t kA = leading_factor(N);
  constexpr size_t kB = N / kA;
  if constexpr (N == 2) {
    // Not by assigning the array, which GCC leaves as a call in a large translation unit.
    const Pack<T> difference = z[0] - z[1];
    z[0] = z[0] + z[1];
    z[1] = difference;
  } else if constexpr (kB == 1) {
    // An odd prime: outputs k and N - k share their cosine and sine sums.
    std::array<Pack<T>, N / 2> sums, differences;
    const Pack<T> first = z[0];
    unroll<N / 2>([&](auto j) UNSQUARE_INLINE_LAMBDA {
      sums[j] = z[j + 1] + z[N - 1 - j];
      differences[j] = z[j + 1] - z[N - 1 - j];
      z[0] = z[0] + sums[j];
    });
    unroll<N / 2>([&](auto k) UNSQUARE_INLINE_LAMBDA {
      Pack<T> even = first;
      Pack<T> odd{};
      unroll<N / 2>([&](auto j) UNSQUARE_INLINE_LAMBDA {
        const std::complex<T> root = root_of_unity<T>((j + 1) * (k + 1), N);
        even = even + sums[j] * root.real();
        odd = j == 0 ? differences[j] * root.imag() : odd + differences[j] * root.imag();
      });
      const Pack<T> turned = rotate<1, 4, Inverse>(odd);
      z[k + 1] = even - turned;
      z[N - 1 - k] = even + turned;
    });
  } else {
    // Good-Thomas when the factors are coprime, which needs no twiddles; else Cooley-Tukey.
    constexpr bool kCoprime = std::gcd(kA, kB) == 1;
    std::array<std::array<Pack<T>, kB>, kA> middle;
    unroll<kB>([&](auto b) UNSQUARE_INLINE_LAMBDA {
      std::array<Pack<T>, kA> column;
      unroll<kA>([&](auto a) UNSQUARE_INLINE_LAMBDA {
        column[a] = z[(a * kB + b * (kCoprime ? kA : 1)) % N];
      });
      butterfly<Inverse>(column);
      unroll<kA>([&](auto a) UNSQUARE_INLINE_LAMBDA {
        middle[a][b] = rotate<(kCoprime ? 0 : a() * decltype(b)::value), N, Inverse>(column[a]);
      });
    });
    unroll<kA>([&](auto a) UNSQUARE_INLINE_LAMBDA { butterfly<Inverse>(middle[a]); });
    unroll<N>([&](auto k)
                  UNSQUARE_INLINE_LAMBDA { z[k] = middle[k % kA][kCoprime ? k % kB : k / kA]; });
  }
}

}  // namespace unsquare
