// FFTW on two or three axes, seen as a matrix. It is quickest on contiguous lines, so the first
// sweep transforms a few rows and stores them transposed, and the second a few columns.
#pragma once

#include <algorithm>
#include <vector>

#include "unsquare/operators/fftw_layout.hpp"
#include "unsquare/operators/padded_fftw.hpp"
#include "unsquare/transpose.hpp"

namespace unsquare {

template <class T>
class FftwLinesLayout final : public FftwLayout<T> {
 public:
  // The axes from `split` on make the rows.
  FftwLinesLayout(const Geometry& geometry, size_t split)
      : FftwLinesLayout(geometry, geometry.axes(split, geometry.pattern.size()),
                        geometry.axes(0, split)) {}

  std::string_view name() const override { return "FFTW lines"; }

  void spread(size_t strip, const Pack<T>* x, Codes<T> mask, Work<T> work,
              Pack<T>* plane) const override {
    T* const rows = scalars(work.packs + this->length());
    T* const columns = scalars(plane) + 2 * strip * kLines;
    this->modulate(x, mask, work.prefetcher, work.packs);
    row_fftw_.forward(scalars(work.packs), rows, rows + 2 * kLines * row_pitch_);
    // The columns that fill out the last strip.
    for (size_t row = 0; row < kLines; ++row) {
      T* const start = rows + 2 * row * row_pitch_;
      std::fill(start + 2 * width_, start + 2 * row_offsets_.size(), T{0});
    }
    for_each_square(columns, [=](Square in_rows, Square in_columns) UNSQUARE_INLINE_LAMBDA {
      transpose_complex(rows + in_rows.start, in_rows.pitch, columns + in_columns.start,
                        in_columns.pitch);
    });
  }

  void collect(size_t strip, const Pack<T>* plane, Codes<T> mask, Work<T> work, bool add,
               Pack<T>* x) const override {
    T* const rows = scalars(work.packs + this->length());
    const T* const columns = scalars(plane) + 2 * strip * kLines;
    for_each_square(columns, [=](Square in_rows, Square in_columns) UNSQUARE_INLINE_LAMBDA {
      transpose_complex(columns + in_columns.start, in_columns.pitch, rows + in_rows.start,
                        in_rows.pitch);
    });
    row_fftw_.transposed(rows, scalars(work.packs), rows + 2 * kLines * row_pitch_);
    if (strip + 1 == this->sizes().signal_strips) this->clear_past_the_end(strip, work.packs);
    this->demodulate(work.packs, mask, work.prefetcher, add, x);
  }

  void forward(size_t /*strip*/, Pack<T>* values, Work<T> work) const override {
    column_fftw_.forward(scalars(values), scalars(work.packs), scalars(work.packs + column_pitch_));
    to_packs({0, height()}, work, values);
  }

  void backward(size_t /*strip*/, Pack<T>* values, Work<T> work) const override {
    from_packs({0, height()}, values, work);
    column_fftw_.transposed(scalars(work.packs), scalars(values),
                            scalars(work.packs + column_pitch_));
  }

  void round_trip(size_t /*strip*/, Pack<T>* values, Work<T> work,
                  const OnRange& rewrite) const override {
    T* const scratch = scalars(work.packs + column_pitch_);
    column_fftw_.forward(scalars(values), scalars(work.packs), scratch);
    for (size_t begin = 0; begin < height(); begin += kPiece) {
      const Range range{begin, std::min(begin + kPiece, height())};
      to_packs(range, work, values);
      rewrite(range);
      from_packs(range, values, work);
    }
    column_fftw_.transposed(scalars(work.packs), scalars(values), scratch);
  }

  Region signal_region(size_t strip, const T* signal, bool real) const override {
    const size_t count = (real ? 1 : 2) * this->length() * kWidth;
    return {signal + strip * count, count * sizeof(T)};
  }

  void locate(size_t strip, size_t position, Places<T>& places) const override {
    const size_t* across = &row_offsets_[strip * kWidth];
    const size_t down = column_offsets_[position];
    for (size_t lane = 0; lane < kWidth; ++lane) {
      places[lane] = across[lane] == kPadding ? kPadding : across[lane] + down;
    }
  }

 private:
  using FftwLayout<T>::scalars;
  static constexpr size_t kWidth = kLanes<T>;
  static constexpr size_t kSide = kComplexLanes<T>;
  // The rows in a strip: they fill two cache lines of each column.
  static constexpr size_t kLines = kCacheLine / sizeof(T);
  // The packs that the rule gets at once, in the first-level cache.
  static constexpr size_t kPiece = 8192 / sizeof(Pack<T>);

  FftwLinesLayout(const Geometry& geometry, const Geometry& row, const Geometry& column)
      : FftwLayout<T>(geometry),
        width_(product(row.pattern)),
        row_pitch_(pitch(row)),
        column_pitch_(pitch(column)),
        row_fftw_(row, {kLines, product(row.signal), row_pitch_}),
        column_fftw_(column, {kWidth, column_pitch_, column_pitch_}),
        row_offsets_(offsets(row, 1)),
        column_offsets_(offsets(column, width_)) {
    const size_t length = kLines * product(row.signal) / kWidth;
    const size_t strips = ceil_div(width_, kWidth);
    row_offsets_.resize(strips * kWidth, kPadding);
    this->set_sizes({
        .signal_strips = ceil_div(product(column.signal), kLines),
        .signal_length = length,
        .pattern_strips = strips,
        .pattern_length = height(),
        .pattern_stride = column_pitch_,
        .work = std::max(length + kLines * row_pitch_ / kWidth + row_fftw_.scratch_size(),
                         column_pitch_ + column_fftw_.scratch_size()),
        .cost = 2,
    });
  }

  // An odd multiple, or the lines would share cache sets.
  static size_t pitch(const Geometry& side) {
    return (ceil_div(product(side.pattern), kLines) | 1U) * kLines;
  }

  // What each frequency along a side adds to the index of a measurement.
  static std::vector<size_t> offsets(const Geometry& side, size_t step) {
    std::vector<size_t> found(product(side.pattern));
    for (size_t k = 0; k < found.size(); ++k) {
      found[k] = side.shifted(k, 0, side.pattern.size()) * step;
    }
    return found;
  }

  size_t height() const { return column_offsets_.size(); }

  // The hardware does not prefetch across columns, so a sweep asks this far ahead.
  static constexpr size_t kAhead = 32;

  // In scalars.
  struct Square {
    size_t start, pitch;
  };

  // Calls body(in the rows, in the plane) for each square that a strip's transposition moves.
  template <class Body>
  UNSQUARE_INLINE void for_each_square(const T* plane, Body body) const {
    const size_t across = 2 * row_pitch_;
    const size_t down = 2 * column_pitch_;
    const size_t columns = row_offsets_.size();
    const bool streamed = this->streamed();
    for (size_t column = 0; column < columns; column += kSide) {
      for (size_t i = 0; streamed && i < kSide; ++i) {
        prefetch(reinterpret_cast<uintptr_t>(plane) + (column + kAhead + i) * down * sizeof(T),
                 2 * kLines * sizeof(T));
      }
      for (size_t row = 0; row < kLines; row += kSide) {
        body(Square{row * across + 2 * column, across}, Square{column * down + 2 * row, down});
      }
    }
  }

  // From the columns in `work` to one column in each lane. An interleaved column is a real one of
  // twice the length, so the transposition also parts real from imaginary. The pitch leaves room
  // for a last tile that goes past the range.
  void to_packs(Range range, Work<T> work, Pack<T>* values) const {
    const size_t down = 2 * column_pitch_;
    for (size_t k = range.begin; k < range.end; k += kSide) {
      work.prefetcher.advance(4 * kSide);
      Tile<T> tile;
      unroll<kWidth>([&](auto i) UNSQUARE_INLINE_LAMBDA {
        tile[i] = load(scalars(work.packs) + i * down + 2 * k);
      });
      transpose<T>(tile);
      unroll<kSide>([&](auto i)
                        UNSQUARE_INLINE_LAMBDA { values[k + i] = {tile[2 * i], tile[2 * i + 1]}; });
    }
  }

  // The way back, which conjugates.
  void from_packs(Range range, const Pack<T>* values, Work<T> work) const {
    const size_t down = 2 * column_pitch_;
    for (size_t k = range.begin; k < range.end; k += kSide) {
      work.prefetcher.advance(4 * kSide);
      Tile<T> tile;
      unroll<kSide>([&](auto i) UNSQUARE_INLINE_LAMBDA {
        tile[2 * i] = values[k + i].re;
        tile[2 * i + 1] = -values[k + i].im;
      });
      transpose<T>(tile);
      unroll<kWidth>([&](auto i) UNSQUARE_INLINE_LAMBDA {
        store(scalars(work.packs) + i * down + 2 * k, tile[i]);
      });
    }
  }

  size_t width_;
  size_t row_pitch_;  // Both count complex numbers.
  size_t column_pitch_;
  PaddedFftw<T> row_fftw_;
  PaddedFftw<T> column_fftw_;
  std::vector<size_t> row_offsets_;
  std::vector<size_t> column_offsets_;
};

}  // namespace unsquare
