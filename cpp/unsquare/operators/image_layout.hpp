// Strips of two or three axes: those from `split` on make the rows.
#pragma once

#include <algorithm>
#include <span>
#include <utility>

#include "unsquare/operators/strip_layout.hpp"

namespace unsquare {

template <class T>
class ImageLayout final : public StripLayout<T> {
 public:
  ImageLayout(const Geometry& geometry, size_t split)
      : StripLayout<T>(side(geometry, split, geometry.pattern.size()), side(geometry, 0, split),
                       [&](size_t k) {
                         return geometry.shifted(k, split, geometry.pattern.size());
                       }, [&](size_t k) {
                         return geometry.shifted(k, 0, split) *
                                product(std::span(geometry.pattern).subspan(split));
                       }) {}

  std::string_view name() const override { return "image strips"; }

  // A complex row is a real one of twice the length, and a strip of packs is an array of vectors
  // in the same order: so the transposition also parts real from imaginary.
  void read(size_t strip, const T* signal, bool real, T scale, Pack<T>* values) const override {
    for_each_tile(strip, signal, real, [&](auto parts, const TileAt& at) UNSQUARE_INLINE_LAMBDA {
      Tile<T> tile;
      unroll<kWidth>([&](auto i) UNSQUARE_INLINE_LAMBDA {
        tile[i] =
            i < at.rows ? load(signal + at.offset + i * at.stride, at.scalars) * scale : Vec<T>{};
      });
      transpose<T>(tile);
      unroll<kWidth / parts()>([&](auto i) UNSQUARE_INLINE_LAMBDA {
        if (i * parts >= at.scalars) return;
        values[at.column + i] = {tile[parts * i],
                                 parts == 2 ? tile[parts * (i + 1) - 1] : Vec<T>{}};
      });
    });
  }

  void write(size_t strip, const Pack<T>* values, T scale, bool add, T* signal,
             bool real) const override {
    for_each_tile(strip, signal, real, [&](auto parts, const TileAt& at) UNSQUARE_INLINE_LAMBDA {
      Tile<T> tile;
      unroll<kWidth>([&](auto i) UNSQUARE_INLINE_LAMBDA {
        const Pack<T>& z = values[at.column + (i < at.scalars ? i / parts : 0)];
        // Scaled here, or only some tiles would get a fused multiply-add, and the rounding would
        // depend on the address of the array.
        tile[i] = (i % parts == 0 ? z.re : z.im) * scale;
      });
      transpose<T>(tile);
      unroll<kWidth>([&](auto i) UNSQUARE_INLINE_LAMBDA {
        if (i >= at.rows) return;
        T* const target = signal + at.offset + i * at.stride;
        store(target, add ? load(target, at.scalars) + tile[i] : tile[i], at.scalars);
      });
    });
  }

  Region signal_region(size_t strip, const T* signal, bool real) const override {
    const size_t scalars = (real ? 1 : 2) * this->sizes().signal_length;
    return {signal + strip * kWidth * scalars, this->rows_in(strip) * scalars * sizeof(T)};
  }

 private:
  static constexpr size_t kWidth = kLanes<T>;

  static Side side(const Geometry& geometry, size_t from, size_t to) {
    return {geometry.axes(from, to).pattern, geometry.embedding(from, to)};
  }

  // A tile's first column, and its rows as runs of scalars in the signal.
  struct TileAt {
    size_t column, offset, stride, rows, scalars;
  };

  // Calls body(scalars in a point, tile) along a strip. Whole tiles get a body of their own.
  template <class Body>
  UNSQUARE_INLINE void for_each_tile(size_t strip, const T* signal, bool real, Body body) const {
    const auto along = [&](auto parts) UNSQUARE_INLINE_LAMBDA {
      const size_t stride = parts * this->sizes().signal_length;
      const size_t rows = this->rows_in(strip);
      // NumPy aligns to 16 bytes only. A short first tile keeps the others within cache lines.
      const size_t skew = reinterpret_cast<uintptr_t>(signal) % kVectorBytes / sizeof(T);
      size_t most = stride % kWidth == 0 && skew % parts == 0 ? kWidth - skew : kWidth;
      for (size_t start = 0; start < stride; start += std::exchange(most, kWidth)) {
        const size_t scalars = std::min(most, stride - start);
        const size_t offset = strip * kWidth * stride + start;
        if (rows == kWidth && scalars == kWidth) {
          body(parts, TileAt{start / parts, offset, stride, kWidth, kWidth});
        } else {
          body(parts, TileAt{start / parts, offset, stride, rows, scalars});
        }
      }
    };
    if (real) {
      along(std::integral_constant<size_t, 1>{});
    } else {
      along(std::integral_constant<size_t, 2>{});
    }
  }
};

}  // namespace unsquare
