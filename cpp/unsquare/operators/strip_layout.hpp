// The fast layout: a pattern seen as a matrix, transformed along its rows and then its columns,
// with one line in each lane and one transposition between the sweeps.
#pragma once

#include <algorithm>
#include <vector>

#include "unsquare/fft/strip_fft.hpp"
#include "unsquare/operators/layout.hpp"

namespace unsquare {

// One side of that matrix.
struct Side {
  Shape shape;                // The axes that are transformed along it.
  std::vector<size_t> place;  // For each of the signal's points along it, where padding puts it.
};

template <class T>
class StripLayout : public Layout<T> {
 public:
  void spread(size_t strip, const Pack<T>* x, Codes<T> mask, Work<T> work,
              Pack<T>* plane) const final {
    Pack<T>* const line = work.packs;
    const auto fill = [&](Range range) { mask.modulate(range, x, line); };
    if (padded_rows()) {
      fill({0, row_places_.size()});
      pad(line, row_places_, row_fft_.size(), /*gathered=*/true);
    }
    std::fill(line + row_fft_.size(), line + row_room(), Pack<T>{});
    size_t done = 0;
    row_fft_.forward(line, work.after(row_room()), [&](Range range) {
      if (!padded_rows()) fill(range);
    }, [&](Range range) {
      const size_t ready = range.end == row_fft_.size() ? row_room() : range.end;
      for (; done + kWidth <= ready; done += kWidth) {
        work.prefetcher.advance(kWidth);
        tile_to_plane(strip, line + done, plane + done / kWidth * this->sizes().pattern_stride);
      }
    });
  }

  void collect(size_t strip, const Pack<T>* plane, Codes<T> mask, Work<T> work, bool add,
               Pack<T>* x) const final {
    Pack<T>* const line = work.packs;
    const auto use = [&](Range range) { mask.demodulate(range, line, add, x); };
    size_t done = 0;
    row_fft_.backward(line, work.after(row_room()), [&](Range range) {
      for (; done < range.end; done += kWidth) {
        work.prefetcher.advance(kWidth);
        tile_from_plane(strip, plane + done / kWidth * this->sizes().pattern_stride, line + done);
      }
    }, [&](Range range) {
      if (!padded_rows()) use(range);
    });
    if (padded_rows()) {
      for (size_t i = 0; i < row_places_.size(); ++i) line[i] = line[row_places_[i]];
      use({0, row_places_.size()});
    }
  }

  void forward(size_t strip, Pack<T>* values, Work<T> work) const final {
    prepare_column(strip, values);
    column_fft_.forward(values, work, Nothing{}, Nothing{});
  }

  void backward(size_t strip, Pack<T>* values, Work<T> work) const final {
    column_fft_.backward(values, work, Nothing{}, Nothing{});
    between_sweeps(strip, values, true);
  }

  void round_trip(size_t strip, Pack<T>* values, Work<T> work, const OnRange& rewrite) const final {
    prepare_column(strip, values);
    column_fft_.round_trip(values, work, std::cref(rewrite));
    between_sweeps(strip, values, true);
  }

  Region plane_region(size_t strip, const Pack<T>* plane) const final {
    return {plane + column_places_[strip * kWidth], rows_in(strip) * sizeof(Pack<T>),
            this->sizes().pattern_strips, this->sizes().pattern_stride * sizeof(Pack<T>)};
  }

  void locate(size_t strip, size_t position, Places<T>& places) const final {
    const size_t size = row_fft_.size() * column_fft_.size();
    const size_t* across = &row_offsets_[strip * kWidth];
    const size_t down = column_offsets_[position];
    for (size_t lane = 0; lane < kWidth; ++lane) {
      const size_t index = across[lane] + down;
      places[lane] = across[lane] == kPadding ? kPadding : index - (index >= size ? size : 0);
    }
  }

 protected:
  static constexpr size_t kWidth = kLanes<T>;

  // A measurement's index is row_offset(its row frequency) + column_offset(its column
  // frequency), modulo the pattern's size.
  template <class RowOffset, class ColumnOffset>
  StripLayout(Side row, Side column, RowOffset row_offset, ColumnOffset column_offset)
      : row_fft_(row.shape),
        column_fft_(column.shape),
        row_places_(std::move(row.place)),
        column_places_(std::move(column.place)),
        row_offsets_(row_fft_.frequencies()),
        column_offsets_(column_fft_.frequencies()) {
    std::ranges::transform(row_offsets_, row_offsets_.begin(), row_offset);
    std::ranges::transform(column_offsets_, column_offsets_.begin(), column_offset);
    row_offsets_.resize(row_room(), kPadding);
    this->set_sizes({
        .signal_strips = ceil_div(column_places_.size(), kWidth),
        .signal_length = row_places_.size(),
        .pattern_strips = row_room() / kWidth,
        .pattern_length = column_fft_.size(),
        .pattern_stride = column_fft_.size() | 1U,  // Odd, or the strips would share cache sets.
        .work = row_room() + std::max(row_fft_.scratch_size(), column_fft_.scratch_size()),
    });
  }

  virtual void between_sweeps(size_t /*strip*/, Pack<T>* /*values*/, bool /*adjoint*/) const {}

  const StripFft<T>& row_fft() const { return row_fft_; }
  size_t rows_in(size_t strip) const {
    return std::min(kWidth, column_places_.size() - strip * kWidth);
  }

 private:
  size_t row_room() const { return ceil_div(row_fft_.size(), kWidth) * kWidth; }

  bool padded_rows() const { return row_places_.size() < row_fft_.size(); }

  void prepare_column(size_t strip, Pack<T>* values) const {
    pad(values, column_places_, column_fft_.size(), /*gathered=*/false);
    between_sweeps(strip, values, false);
  }

  // Calls body(part, rows, place) for the real and the imaginary parts of a tile, where row i of
  // the strip belongs at place(i) of a column. The usual case gets a body of its own.
  template <class Body>
  UNSQUARE_INLINE void for_each_part(size_t strip, Body body) const {
    const size_t rows = rows_in(strip);
    const size_t* places = &column_places_[strip * kWidth];
    const auto both = [&](size_t count, auto place) UNSQUARE_INLINE_LAMBDA {
      body(&Pack<T>::re, count, place);
      body(&Pack<T>::im, count, place);
    };
    if (rows == kWidth && places[kWidth - 1] == places[0] + kWidth - 1) {
      both(kWidth, [first = places[0]](size_t i) { return first + i; });
    } else {
      both(rows, [=](size_t i) { return places[i]; });
    }
  }

  void tile_to_plane(size_t strip, const Pack<T>* line, Pack<T>* column) const {
    for_each_part(strip, [&](auto part, size_t rows, auto place) UNSQUARE_INLINE_LAMBDA {
      Tile<T> tile;
      unroll<kWidth>([&](auto i) UNSQUARE_INLINE_LAMBDA { tile[i] = line[i].*part; });
      transpose<T>(tile);
      unroll<kWidth>([&](auto i) UNSQUARE_INLINE_LAMBDA {
        if (i < rows) column[place(i)].*part = tile[i];
      });
    });
  }

  void tile_from_plane(size_t strip, const Pack<T>* column, Pack<T>* line) const {
    for_each_part(strip, [&](auto part, size_t rows, auto place) UNSQUARE_INLINE_LAMBDA {
      Tile<T> tile;
      unroll<kWidth>([&](auto i) UNSQUARE_INLINE_LAMBDA {
        tile[i] = i < rows ? column[place(i)].*part : Vec<T>{};
      });
      transpose<T>(tile);
      unroll<kWidth>([&](auto i) UNSQUARE_INLINE_LAMBDA { line[i].*part = tile[i]; });
    });
  }

  // Zeroes the padding of a line, first moving its points into place if they are `gathered` at
  // its start.
  static void pad(Pack<T>* line, const std::vector<size_t>& places, size_t size, bool gathered) {
    size_t end = size;
    size_t count = places.size();
    for (; end > count && count > 0; end = places[--count]) {
      std::fill(line + places[count - 1] + 1, line + end, Pack<T>{});
      if (gathered) line[places[count - 1]] = line[count - 1];
    }
  }

  StripFft<T> row_fft_;
  StripFft<T> column_fft_;
  std::vector<size_t> row_places_;
  std::vector<size_t> column_places_;
  std::vector<size_t> row_offsets_;
  std::vector<size_t> column_offsets_;
};

// Two or three axes: those from `split` on make the rows.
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
    const auto axes = std::span(geometry.pattern).subspan(from, to - from);
    return {Shape(axes.begin(), axes.end()), geometry.embedding(from, to)};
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

// One axis of length N = rows · width, folded by Cooley-Tukey: point j · rows + i is column j of
// row i, and frequency k of a row and l of a column make frequency k + width · l.
template <class T>
class FoldedLayout final : public StripLayout<T> {
 public:
  FoldedLayout(const Geometry& geometry, size_t rows)
      : FoldedLayout(geometry, rows, geometry.pattern[0] / rows) {}

  void read(size_t strip, const T* signal, bool real, T scale, Pack<T>* values) const override {
    for (size_t j = 0; j < this->sizes().signal_length; ++j) {
      values[j] = this->read_points(signal, real, j * rows_ + strip * kWidth, end(j)) * scale;
    }
  }

  void write(size_t strip, const Pack<T>* values, T scale, bool add, T* signal,
             bool real) const override {
    for (size_t j = 0; j < this->sizes().signal_length; ++j) {
      this->write_points(values[j] * scale, add, signal, real, j * rows_ + strip * kWidth, end(j));
    }
  }

 private:
  static constexpr size_t kWidth = kLanes<T>;

  FoldedLayout(const Geometry& geometry, size_t rows, size_t width)
      : StripLayout<T>(side(width, ceil_div(geometry.signal[0], rows)), side(rows, rows),
                       [&](size_t k) { return geometry.shifted(k, 0, 1); },
                       [&](size_t l) { return l * width; }),
        rows_(rows),
        points_(geometry.signal[0]),
        twiddles_(this->sizes().pattern_strips * rows) {
    // exp(-2πi ik/N) from two short tables: a sine for each point would cost many passes.
    const size_t size = rows * width;
    std::vector<std::complex<double>> fine(rows), coarse(width);
    for (size_t i = 0; i < rows; ++i) fine[i] = root_of_unity<double>(i, size);
    for (size_t j = 0; j < width; ++j) coarse[j] = root_of_unity<double>(j, width);
    const std::vector<size_t> frequencies = this->row_fft().frequencies();
    for (size_t position = 0; position < width; ++position) {
      for (size_t i = 0; i < rows; ++i) {
        const size_t power = i * frequencies[position];
        const std::complex<double> root = coarse[power / rows] * fine[power % rows];
        Pack<T>& twiddle = twiddles_[position / kWidth * rows + i];
        twiddle.re[position % kWidth] = static_cast<T>(root.real());
        twiddle.im[position % kWidth] = static_cast<T>(root.imag());
      }
    }
  }

  static Side side(size_t length, size_t points) {
    return {{length}, Geometry{{points}, {length}, false}.embedding(0, 1)};
  }

  size_t end(size_t column) const { return std::min(points_, (column + 1) * rows_); }

  void between_sweeps(size_t strip, Pack<T>* values, bool adjoint) const override {
    const Pack<T>* twiddle = &twiddles_[strip * rows_];
    for (size_t i = 0; i < rows_; ++i) {
      values[i] = adjoint ? values[i].template times<true>(twiddle[i])
                          : values[i].template times<false>(twiddle[i]);
    }
  }

  size_t rows_;
  size_t points_;
  std::vector<Pack<T>> twiddles_;
};

}  // namespace unsquare
