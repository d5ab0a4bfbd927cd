// Exchanges lanes between vectors.
#pragma once

#include <array>
#include <bit>

#include "unsquare/simd.hpp"

namespace unsquare {

template <class T>
using Tile = std::array<Vec<T>, kLanes<T>>;

// Processors shuffle fastest within groups of 16 bytes, or with whole groups.
inline constexpr size_t kGroups = kVectorBytes / 16;
template <class T>
inline constexpr size_t kGroupLanes = 16 / sizeof(T);

// Replaces each pair of rows `Distance` apart by two shuffles of them.
template <size_t Distance, class V, size_t N, class Low, class High>
UNSQUARE_INLINE void mix_rows(std::array<V, N>& rows, Low low, High high) {
  unroll<N / 2>([&](auto pair) UNSQUARE_INLINE_LAMBDA {
    constexpr size_t kRow = pair / Distance * 2 * Distance + pair % Distance;
    const V a = rows[kRow];
    const V b = rows[kRow + Distance];
    rows[kRow] = shuffle(a, b, low);
    rows[kRow + Distance] = shuffle(a, b, high);
  });
}

// Transposes each group of lanes with the same group of the neighbouring rows.
template <class T, size_t N>
UNSQUARE_INLINE void exchange_in_groups(std::array<Vec<T>, N>& rows) {
  static constexpr size_t kGroup = kGroupLanes<T>;
  static constexpr auto kZip = [](size_t i) {
    return i / kGroup * kGroup + i % kGroup / 2 + i % 2 * kLanes<T>;
  };
  unroll<std::countr_zero(kGroup)>([&](auto step) UNSQUARE_INLINE_LAMBDA {
    mix_rows<(kGroup / 2 >> step)>(rows, kZip, [](size_t i) { return kZip(i) + kGroup / 2; });
  });
}

// Transposes the whole groups of rows that are `Distance` apart.
template <class T, size_t Distance = 1, size_t N>
UNSQUARE_INLINE void exchange_groups(std::array<Vec<T>, N>& rows) {
  static constexpr size_t kGroup = kGroupLanes<T>;
  static constexpr auto kEven = [](size_t i) { return i / kGroup * 2 * kGroup + i % kGroup; };
  unroll<std::countr_zero(kGroups)>([&](auto step) UNSQUARE_INLINE_LAMBDA {
    mix_rows<(Distance << step)>(rows, kEven, [](size_t i) { return kEven(i) + kGroup; });
  });
}

template <class T>
UNSQUARE_INLINE void transpose(Tile<T>& tile) {
  exchange_in_groups<T>(tile);
  exchange_groups<T, kGroupLanes<T>>(tile);
}

// The side of a square of interleaved complex numbers whose rows are vectors.
template <class T>
inline constexpr size_t kComplexLanes = kLanes<T> / 2;

// Copies such a square, transposed. The pitches count scalars.
template <class T>
UNSQUARE_INLINE void transpose_complex(const T* source, size_t source_pitch, T* target,
                                       size_t target_pitch) {
  // A complex number moves as one double, or as one whole group.
  std::array<Vec<double>, kComplexLanes<T>> rows;
  unroll<kComplexLanes<T>>([&](auto i) UNSQUARE_INLINE_LAMBDA {
    rows[i] = std::bit_cast<Vec<double>>(load(source + i * source_pitch));
  });
  if constexpr (std::is_same_v<T, float>) {
    transpose<double>(rows);
  } else {
    exchange_groups<double>(rows);
  }
  unroll<kComplexLanes<T>>([&](auto i) UNSQUARE_INLINE_LAMBDA {
    store(target + i * target_pitch, std::bit_cast<Vec<T>>(rows[i]));
  });
}

}  // namespace unsquare
