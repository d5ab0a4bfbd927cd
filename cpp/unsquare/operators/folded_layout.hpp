// One axis of length N = rows · width, folded by Cooley-Tukey: point j · rows + i is column j of
// row i, and frequency k of a row and l of a column make frequency k + width · l.
#pragma once

#include <algorithm>
#include <complex>
#include <vector>

#include "unsquare/operators/strip_layout.hpp"

namespace unsquare {

template <class T>
class FoldedLayout final : public StripLayout<T> {
 public:
  FoldedLayout(const Geometry& geometry, size_t rows)
      : FoldedLayout(geometry, rows, geometry.pattern[0] / rows) {}

  std::string_view name() const override { return "folded strips"; }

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
