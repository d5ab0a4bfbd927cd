// One strip of one mask, as a sweep reads it.
#pragma once

#include "unsquare/fft/stage.hpp"
#include "unsquare/simd.hpp"

namespace unsquare {

template <class T>
struct BytePack {
  Bytes<T> re, im;
};

// Exactly one of the two forms is not null.
template <class T>
struct Codes {
  const Pack<T>* full;
  const BytePack<T>* bytes;

  // Calls body(code), where code(i) is the i-th pack, so that a loop is compiled for each form.
  template <class Body>
  UNSQUARE_INLINE void visit(Body body) const {
    if (full != nullptr) {
      body([values = full](size_t i) UNSQUARE_INLINE_LAMBDA { return values[i]; });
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
