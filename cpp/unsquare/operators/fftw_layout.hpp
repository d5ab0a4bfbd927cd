// What the layouts that give their transforms to FFTW share. A signal's strip is a run of
// neighbouring points. Planes hold interleaved complex numbers, which become packs only for the
// rule; on the way back they are conjugated, so that forward plans serve for the adjoint too.
#pragma once

#include <algorithm>

#include "unsquare/operators/layout.hpp"

namespace unsquare {

template <class T>
class FftwLayout : public Layout<T> {
 public:
  void read(size_t strip, const T* signal, bool real, T scale, Pack<T>* values) const final {
    const size_t count = length();
    for (size_t i = 0; i < count; ++i) {
      values[i] = this->read_points(signal, real, (strip * count + i) * kWidth, points_) * scale;
    }
  }

  void write(size_t strip, const Pack<T>* values, T scale, bool add, T* signal,
             bool real) const final {
    const size_t count = length();
    for (size_t i = 0; i < count; ++i) {
      this->write_points(values[i] * scale, add, signal, real, (strip * count + i) * kWidth,
                         points_);
    }
  }

 protected:
  static constexpr size_t kWidth = kLanes<T>;

  explicit FftwLayout(const Geometry& geometry) : points_(product(geometry.signal)) {}

  size_t length() const { return this->sizes().signal_length; }

  static T* scalars(Pack<T>* packs) { return reinterpret_cast<T*>(packs); }
  static const T* scalars(const Pack<T>* packs) { return reinterpret_cast<const T*>(packs); }

  // Zeroes what lies past the signal's end in `source`, the interleaved points from the start of
  // that strip on. FFTW leaves it as it was, and not every caller has a mask that is zero there.
  void clear_past_the_end(size_t strip, Pack<T>* source) const {
    const size_t first = strip * length() * kWidth;
    const size_t end = this->sizes().signal_strips * length() * kWidth;
    std::fill(scalars(source) + 2 * (points_ - first), scalars(source) + 2 * (end - first), T{0});
  }

  // target = mask · x, interleaved.
  void modulate(const Pack<T>* x, Codes<T> mask, Prefetcher& prefetcher, Pack<T>* target) const {
    mask.visit([&, count = length(), streamed = this->streamed()](auto code)
                   UNSQUARE_INLINE_LAMBDA {
      for (size_t i = 0; i < count; ++i) {
        if (streamed) prefetcher.advance(4);
        store_pack(scalars(target + i), x[i].template times<false>(code(i)), false, kWidth);
      }
    });
  }

  // x = conj(mask · the interleaved source), plus what it held if `add`.
  void demodulate(const Pack<T>* source, Codes<T> mask, Prefetcher& prefetcher, bool add,
                  Pack<T>* x) const {
    mask.visit([&, count = length(), streamed = this->streamed()](auto code)
                   UNSQUARE_INLINE_LAMBDA {
      for (size_t i = 0; i < count; ++i) {
        if (streamed) prefetcher.advance(4);
        const Pack<T> term =
            load_pack(scalars(source + i), false, kWidth).conjugate().template times<true>(code(i));
        x[i] = add ? x[i] + term : term;
      }
    });
  }

 private:
  size_t points_;
};

}  // namespace unsquare
