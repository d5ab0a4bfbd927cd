// FFTW on one axis, or on thin or tiny arrays: the plane is one strip in row-major order, and one
// plan transforms it whole.
#pragma once

#include <algorithm>

#include "unsquare/operators/fftw_layout.hpp"
#include "unsquare/operators/padded_fftw.hpp"

namespace unsquare {

template <class T>
class FftwWholeLayout final : public FftwLayout<T> {
 public:
  explicit FftwWholeLayout(const Geometry& geometry)
      : FftwLayout<T>(geometry),
        fftw_(geometry, {}),
        geometry_(geometry),
        size_(product(geometry.pattern)) {
    const size_t signal_packs = ceil_div(product(geometry.signal), kWidth);
    const size_t strips = ceil_div(signal_packs, kLongestStrip);
    const size_t length = ceil_div(signal_packs, strips);
    const size_t packs = ceil_div(size_, kWidth);
    this->set_sizes({
        .signal_strips = strips,
        .signal_length = length,
        .pattern_strips = 1,
        .pattern_length = packs,
        .pattern_stride = std::max(packs, strips * length),
        .work = packs + fftw_.scratch_size(),
        .cost = 16,
    });
  }

  std::string_view name() const override { return "FFTW whole"; }

  void spread(size_t strip, const Pack<T>* x, Codes<T> mask, Work<T> work,
              Pack<T>* plane) const override {
    this->modulate(x, mask, work.prefetcher, plane + strip * this->length());
  }

  void collect(size_t strip, const Pack<T>* plane, Codes<T> mask, Work<T> work, bool add,
               Pack<T>* x) const override {
    this->demodulate(plane + strip * this->length(), mask, work.prefetcher, add, x);
  }

  void forward(size_t /*strip*/, Pack<T>* values, Work<T> work) const override {
    const size_t packs = this->sizes().pattern_length;
    work.packs[packs - 1] = Pack<T>{};  // The pattern may not fill it.
    fftw_.forward(scalars(values), scalars(work.packs), scalars(work.packs + packs));
    for (size_t i = 0; i < packs; ++i)
      values[i] = load_pack(scalars(work.packs + i), false, kWidth);
  }

  void backward(size_t /*strip*/, Pack<T>* values, Work<T> work) const override {
    const size_t packs = this->sizes().pattern_length;
    for (size_t i = 0; i < packs; ++i) {
      store_pack(scalars(work.packs + i), values[i].conjugate(), false, kWidth);
    }
    fftw_.transposed(scalars(work.packs), scalars(values), scalars(work.packs + packs));
    this->clear_past_the_end(0, values);
  }

  void locate(size_t /*strip*/, size_t position, Places<T>& places) const override {
    for (size_t lane = 0; lane < kWidth; ++lane) {
      const size_t k = position * kWidth + lane;
      places[lane] = k < size_ ? geometry_.shifted(k, 0, geometry_.pattern.size()) : kPadding;
    }
  }

 private:
  using FftwLayout<T>::scalars;
  static constexpr size_t kWidth = kLanes<T>;
  static constexpr size_t kLongestStrip = 256;

  PaddedFftw<T> fftw_;
  Geometry geometry_;
  size_t size_;
};

}  // namespace unsquare
