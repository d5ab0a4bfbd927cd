// One strip of one mask, as a sweep reads it.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>

#include "unsquare/fft/stage.hpp"
#include "unsquare/simd.hpp"

namespace unsquare {

template <class T>
using Bytes = Vec<int8_t, kLanes<T>>;

// GCC 12 would convert the bytes one by one.
template <class T>
UNSQUARE_INLINE Vec<T> widen(const Bytes<T>& bytes) {
  using Integers = Vec<int32_t, kLanes<T>>;
  Integers integers;
#ifdef __AVX2__
  __m128i packed{};
  std::memcpy(&packed, &bytes, sizeof bytes);
  if constexpr (kLanes<T> == 16) {
    integers = std::bit_cast<Integers>(_mm512_cvtepi8_epi32(packed));
  } else if constexpr (kLanes<T> == 8) {
    integers = std::bit_cast<Integers>(_mm256_cvtepi8_epi32(packed));
  } else {
    integers = std::bit_cast<Integers>(_mm_cvtepi8_epi32(packed));
  }
#else
  integers = __builtin_convertvector(bytes, Integers);
#endif
  return __builtin_convertvector(integers, Vec<T>);
}

template <class T>
struct BytePack {
  Bytes<T> re, im;
};

// At most one of the two forms is not null.
template <class T>
struct Codes {
  const Pack<T>* full;
  const BytePack<T>* bytes;

  // A mask of ones.
  static Codes clear() { return {nullptr, nullptr}; }

  // Calls body(code), where code(i) is the i-th pack, so that a loop is compiled for each form.
  template <class Body>
  UNSQUARE_INLINE void visit(Body body) const {
    if (full != nullptr) {
      body([values = full](size_t i) UNSQUARE_INLINE_LAMBDA { return values[i]; });
    } else if (bytes == nullptr) {
      body([](size_t /*i*/) UNSQUARE_INLINE_LAMBDA { return Pack<T>{Vec<T>{} + 1, Vec<T>{}}; });
    } else {
      body([values = bytes](size_t i) UNSQUARE_INLINE_LAMBDA {
        return Pack<T>{widen<T>(values[i].re), widen<T>(values[i].im)};
      });
    }
  }

  // values = mask · x
  void modulate(Range range, const Pack<T>* x, Pack<T>* values) const {
    visit([=](auto code) UNSQUARE_INLINE_LAMBDA {
      for (size_t i = range.begin; i < range.end; ++i)
        values[i] = x[i].template times<false>(code(i));
    });
  }

  // x = conj(mask) · values, plus what it held if `add`.
  void demodulate(Range range, const Pack<T>* values, bool add, Pack<T>* x) const {
    visit([=](auto code) UNSQUARE_INLINE_LAMBDA {
      for (size_t i = range.begin; i < range.end; ++i) {
        const Pack<T> term = values[i].template times<true>(code(i));
        x[i] = add ? x[i] + term : term;
      }
    });
  }
};

}  // namespace unsquare
