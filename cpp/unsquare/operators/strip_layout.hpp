// The layout for most sizes: a pattern seen as a matrix, transformed along its rows and then its
// columns, with one line in each lane and one transposition between the sweeps.
#pragma once

#include <algorithm>
#include <vector>

#include "unsquare/fft/strip_fft.hpp"
#include "unsquare/operators/layout.hpp"
#include "unsquare/transpose.hpp"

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

}  // namespace unsquare
