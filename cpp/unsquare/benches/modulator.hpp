// Masks whose transmission is a polynomial in what the modulator was asked to show.
#pragma once

#include <array>
#include <complex>

#include "unsquare/operators/masks.hpp"

namespace unsquare {

inline constexpr size_t kResponseTerms = 8;

// The weights of Chebyshev's polynomials.
template <class T>
using Response = std::array<std::complex<T>, kResponseTerms>;

template <class T>
class Modulator {
 public:
  // `shown` lies between -1 and 1 at each point of each mask. It is null for fixed masks.
  Modulator(const Layout<T>& layout, const T* masks, const T* shown, size_t count, size_t points,
            size_t threads)
      : strips_(layout.sizes().signal_strips),
        length_(layout.sizes().signal_length),
        masks_(layout, masks, count, points, threads),
        shown_(shown == nullptr ? 0 : count * strips_ * length_) {
    const Buffer<Pack<T>> values(length_);
    for (size_t task = 0; task < shown_.size() / length_; ++task) {
      layout.read(task % strips_, shown + task / strips_ * points, true, 1, values.data());
      for (size_t i = 0; i < length_; ++i) shown_[task * length_ + i] = values[i].re;
    }
  }

  bool responds() const { return shown_.size() > 0; }

  // One strip of a mask, which may be made in `room`.
  Codes<T> codes(size_t mask, size_t strip, const Response<T>& response, Pack<T>* room) const {
    if (!responds()) return masks_.codes(mask, strip);
    const Vec<T>* shown = &shown_[(mask * strips_ + strip) * length_];
    masks_.codes(mask, strip).visit([&, weights = response](auto code) UNSQUARE_INLINE_LAMBDA {
      for (size_t i = 0; i < length_; ++i) {
        Pack<T> factor{};
        for_each_term(shown[i], [&](size_t k, Vec<T> term) UNSQUARE_INLINE_LAMBDA {
          factor = {factor.re + term * weights[k].real(), factor.im + term * weights[k].imag()};
        });
        room[i] = code(i).template times<false>(factor);
      }
    });
    return {room, nullptr};
  }

  // Adds the loss's derivatives by the conjugates of the response, given that by the wave's.
  void add_slopes(size_t mask, size_t strip, const Pack<T>* x, const Pack<T>* gradient,
                  double* sums) const {
    const Vec<T>* shown = &shown_[(mask * strips_ + strip) * length_];
    std::array<Pack<T>, kResponseTerms> totals{};
    masks_.codes(mask, strip).visit([&](auto code) UNSQUARE_INLINE_LAMBDA {
      for (size_t i = 0; i < length_; ++i) {
        const Pack<T> product =
            gradient[i].template times<true>(x[i].template times<false>(code(i)));
        for_each_term(shown[i], [&](size_t k, Vec<T> term) UNSQUARE_INLINE_LAMBDA {
          totals[k] = totals[k] + product * term;
        });
      }
    });
    for (size_t k = 0; k < kResponseTerms; ++k) {
      sums[2 * k] += sum_lanes(totals[k].re);
      sums[2 * k + 1] += sum_lanes(totals[k].im);
    }
  }

 private:
  template <class Body>
  UNSQUARE_INLINE static void for_each_term(Vec<T> at, Body body) {
    Vec<T> last = at;
    Vec<T> term = Vec<T>{} + 1;
    unroll<kResponseTerms>([&](auto k) UNSQUARE_INLINE_LAMBDA {
      body(k, term);
      last = std::exchange(term, 2 * at * term - last);
    });
  }

  size_t strips_, length_;
  Masks<T> masks_;
  Buffer<Vec<T>> shown_;
};

}  // namespace unsquare
