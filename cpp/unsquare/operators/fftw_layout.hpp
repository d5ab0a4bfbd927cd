// The general layout, for shapes that cannot fill the lanes of a strip (prime lengths, thin or
// tiny arrays): the plane is one strip in row-major order, and FFTW transforms it whole.
#pragma once

#include <algorithm>
#include <vector>

#include "unsquare/fft/fftw_plan.hpp"
#include "unsquare/operators/layout.hpp"

namespace unsquare {

template <class T>
class FftwLayout final : public Layout<T> {
 public:
  explicit FftwLayout(const Geometry& geometry)
      : geometry_(geometry),
        points_(product(geometry.signal)),
        size_(product(geometry.pattern)),
        line_places_(geometry.embedding(0, geometry.signal.size() - 1)),
        plan_(geometry.pattern) {
    const size_t signal_packs = ceil_div(points_, kWidth);
    const size_t strips = ceil_div(signal_packs, kLongestStrip);
    const size_t length = ceil_div(signal_packs, strips);
    const size_t packs = ceil_div(size_, kWidth);
    this->set_sizes({
        .signal_strips = strips,
        .signal_length = length,
        .pattern_strips = 1,
        .pattern_length = packs,
        .pattern_stride = std::max(packs, strips * length),
        .work = 2 * packs,
        .cost = 16,
    });
  }

  void read(size_t strip, const T* signal, bool real, T scale, Pack<T>* values) const override {
    for (size_t i = 0; i < length(); ++i) {
      values[i] = this->read_points(signal, real, (strip * length() + i) * kWidth, points_) * scale;
    }
  }

  void write(size_t strip, const Pack<T>* values, T scale, bool add, T* signal,
             bool real) const override {
    for (size_t i = 0; i < length(); ++i) {
      this->write_points(values[i] * scale, add, signal, real, (strip * length() + i) * kWidth,
                         points_);
    }
  }

  void spread(size_t strip, const Pack<T>* x, Codes<T> mask, Work<T> /*work*/,
              Pack<T>* plane) const override {
    mask.modulate({0, length()}, x, plane + strip * length());
  }

  void collect(size_t strip, const Pack<T>* plane, Codes<T> mask, Work<T> /*work*/, bool add,
               Pack<T>* x) const override {
    mask.demodulate({0, length()}, plane + strip * length(), add, x);
  }

  void forward(size_t /*strip*/, Pack<T>* values, Work<T> work) const override {
    auto [input, output] = halves(work.packs);
    interleave<false>(values, points_, points_ < size_ ? output : input);
    if (points_ < size_) {
      std::fill_n(input, 2 * size_, T{0});
      for_each_line([&](size_t dense, size_t padded, size_t count) {
        std::copy_n(output + dense, count, input + padded);
      });
    }
    plan_.run(input, output);
    deinterleave<false>(output, size_, values);
  }

  // The adjoint DFT is the forward one between two conjugations.
  void backward(size_t /*strip*/, Pack<T>* values, Work<T> work) const override {
    auto [input, output] = halves(work.packs);
    interleave<true>(values, size_, input);
    plan_.run(input, output);
    if (points_ < size_) {
      for_each_line([&](size_t dense, size_t padded, size_t count) {
        std::copy_n(output + padded, count, input + dense);
      });
    }
    deinterleave<true>(points_ < size_ ? input : output, points_, values);
  }

  void locate(size_t /*strip*/, size_t position, Places<T>& places) const override {
    for (size_t lane = 0; lane < kWidth; ++lane) {
      const size_t k = position * kWidth + lane;
      places[lane] = k < size_ ? geometry_.shifted(k, 0, geometry_.pattern.size()) : kPadding;
    }
  }

 private:
  static constexpr size_t kWidth = kLanes<T>;
  static constexpr size_t kLongestStrip = 256;

  size_t length() const { return this->sizes().signal_length; }

  std::array<T*, 2> halves(Pack<T>* work) const {
    return {reinterpret_cast<T*>(work), reinterpret_cast<T*>(work + this->sizes().pattern_length)};
  }

  // Calls body(offset without padding, offset with it, length), in scalars, along the last axis.
  template <class Body>
  void for_each_line(Body body) const {
    const size_t dense = 2 * geometry_.signal.back();
    const size_t padded = 2 * geometry_.pattern.back();
    for (size_t line = 0; line < line_places_.size(); ++line) {
      body(line * dense, line_places_[line] * padded, dense);
    }
  }

  template <bool Conjugate>
  static void interleave(const Pack<T>* values, size_t count, T* target) {
    for (size_t first = 0; first < count; first += kWidth, ++values) {
      store_pack(target + 2 * first, Conjugate ? values->conjugate() : *values, false, kWidth);
    }
  }

  template <bool Conjugate>
  static void deinterleave(const T* source, size_t count, Pack<T>* values) {
    for (size_t first = 0; first < count; first += kWidth, ++values) {
      const Pack<T> z = load_pack(source + 2 * first, false, count - first);
      *values = Conjugate ? z.conjugate() : z;
    }
  }

  Geometry geometry_;
  size_t points_;
  size_t size_;
  std::vector<size_t> line_places_;
  FftwPlan<T> plan_;
};

}  // namespace unsquare
