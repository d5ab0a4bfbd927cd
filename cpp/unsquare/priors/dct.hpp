// The orthonormal cosine transform of 8 × 8 blocks, one block in each lane.
#pragma once

#include <array>

#include "unsquare/simd.hpp"

namespace unsquare {

inline constexpr size_t kBlockSide = 8;
inline constexpr size_t kBlockPoints = kBlockSide * kBlockSide;

// Of eight values that are `Stride` apart. Even frequencies see only the sums of mirrored points,
// and odd ones their differences. Both matrices are symmetric, so the inverse shares them.
template <class T, bool Inverse, size_t Stride>
UNSQUARE_INLINE void dct_line(Vec<T>* x) {
  // cos(πk/16)/2
  constexpr T kC1 = 0.49039264020161522, kC2 = 0.46193976625564337, kC3 = 0.41573480615127262;
  constexpr T kC4 = 0.35355339059327376, kC5 = 0.27778511650980111, kC6 = 0.19134171618254489;
  constexpr T kC7 = 0.097545161008064134;
  using Four = std::array<Vec<T>, 4>;
  const auto odd = [](const Four& d) UNSQUARE_INLINE_LAMBDA {
    return Four{kC1 * d[0] + kC3 * d[1] + kC5 * d[2] + kC7 * d[3],
                kC3 * d[0] - kC7 * d[1] - kC1 * d[2] - kC5 * d[3],
                kC5 * d[0] - kC1 * d[1] + kC7 * d[2] + kC3 * d[3],
                kC7 * d[0] - kC5 * d[1] + kC3 * d[2] - kC1 * d[3]};
  };
  const auto even = [](const Four& e) UNSQUARE_INLINE_LAMBDA {
    return Four{kC4 * (e[0] + e[2]), kC2 * e[1] + kC6 * e[3], kC4 * (e[0] - e[2]),
                kC6 * e[1] - kC2 * e[3]};
  };
  const auto at = [x](size_t i) -> Vec<T>& { return x[i * Stride]; };
  if constexpr (Inverse) {
    const Four e = even({at(0), at(2), at(4), at(6)});
    const Four sums{e[0] + e[1], e[2] + e[3], e[2] - e[3], e[0] - e[1]};
    const Four differences = odd({at(1), at(3), at(5), at(7)});
    unroll<4>([&](auto i) UNSQUARE_INLINE_LAMBDA {
      at(i) = sums[i] + differences[i];
      at(7 - i) = sums[i] - differences[i];
    });
  } else {
    const Four s{at(0) + at(7), at(1) + at(6), at(2) + at(5), at(3) + at(4)};
    const Four odds = odd({at(0) - at(7), at(1) - at(6), at(2) - at(5), at(3) - at(4)});
    const Four evens = even({s[0] + s[3], s[0] - s[3], s[1] + s[2], s[1] - s[2]});
    unroll<4>([&](auto i) UNSQUARE_INLINE_LAMBDA {
      at(2 * i) = evens[i];
      at(2 * i + 1) = odds[i];
    });
  }
}

// In place, on points that are `Stride` apart.
template <class T, bool Inverse, size_t Stride>
void dct_block(Vec<T>* block) {
  constexpr size_t kRow = kBlockSide * Stride;
  for (size_t i = 0; i < kBlockSide; ++i) dct_line<T, Inverse, Stride>(block + i * kRow);
  for (size_t j = 0; j < kBlockSide; ++j) dct_line<T, Inverse, kRow>(block + j * Stride);
}

}  // namespace unsquare
