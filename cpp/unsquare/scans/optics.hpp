// What lies between a window and the detector: a layout's transform, and in the near field a
// transfer function and the way back. An "image" is packs in the order of the signal's strips.
#pragma once

#include <cstdint>
#include <memory>
#include <numbers>
#include <numeric>
#include <vector>

#include "unsquare/buffer.hpp"
#include "unsquare/operators/choose_layout.hpp"

namespace unsquare {

template <class T>
class Optics {
 public:
  // `transfer` is interleaved, with the zero frequency first; null for the far field.
  Optics(const Geometry& geometry, const T* transfer)
      : shape_(geometry.pattern),
        layout_(choose_layout<T>(geometry, Transform::kAuto)),
        ones_(sizes().signal_length),
        frequencies_(Buffer<Pack<T>>::zeros(plane_size())),
        transfer_(Buffer<Pack<T>>::zeros(transfer == nullptr ? 0 : plane_size())) {
    std::fill_n(ones_.data(), ones_.size(), Pack<T>{Vec<T>{} + 1, Vec<T>{}});
    Places<T> places;
    for (size_t pack = 0; pack < sizes().pattern_strips * sizes().pattern_length; ++pack) {
      const size_t strip = pack / sizes().pattern_length;
      const size_t position = pack % sizes().pattern_length;
      const size_t at = strip * sizes().pattern_stride + position;
      layout_->locate(strip, position, places);
      for (size_t lane = 0; lane < kLanes<T>; ++lane) {
        const size_t place = places[lane];
        if (!near()) pixels_.push_back(static_cast<uint32_t>(std::min(place, points())));
        if (place == kPadding) continue;
        frequencies_[at].set(lane, {frequency(place / shape_[1], shape_[0], geometry.centered),
                                    frequency(place % shape_[1], shape_[1], geometry.centered)});
        if (near()) transfer_[at].set(lane, {transfer[2 * place], transfer[2 * place + 1]});
      }
    }
    if (near()) locate_in_image();
  }

  bool near() const { return transfer_.size() > 0; }
  size_t rows() const { return shape_[0]; }
  size_t columns() const { return shape_[1]; }
  size_t points() const { return product(shape_); }
  // Makes either transform unitary.
  T scale() const { return 1 / std::sqrt(static_cast<T>(points())); }
  const Layout<T>& layout() const { return *layout_; }
  const Layout<T>::Sizes& sizes() const { return layout_->sizes(); }
  size_t image_size() const { return sizes().signal_strips * sizes().signal_length; }
  size_t plane_size() const { return layout_->plane_size(); }
  Codes<T> ones() const { return {ones_.data(), nullptr}; }
  // In turns for each point: down in the real parts, and across in the imaginary ones.
  const Pack<T>* frequencies() const { return frequencies_.data(); }
  const Pack<T>* transfer() const { return transfer_.data(); }
  // The detector's pixel for each lane of its packs; `points()` where a lane has none.
  const std::vector<uint32_t>& pixels() const { return pixels_; }

  void read(const T* values, bool real, T scale, Pack<T>* image) const {
    for (size_t strip = 0; strip < sizes().signal_strips; ++strip) {
      layout_->read(strip, values, real, scale, image + strip * sizes().signal_length);
    }
  }

  void write(const Pack<T>* image, T scale, T* values) const {
    for (size_t strip = 0; strip < sizes().signal_strips; ++strip) {
      layout_->write(strip, image + strip * sizes().signal_length, scale, false, values, false);
    }
  }

  // The transform and its adjoint, neither normalised. The second overwrites the plane.
  void to_spectrum(const Pack<T>* image, Work<T> work, Pack<T>* plane) const {
    spread(image, work, plane);
    for (size_t strip = 0; strip < sizes().pattern_strips; ++strip) {
      layout_->forward(strip, plane + strip * sizes().pattern_stride, work);
    }
  }

  void to_image(Pack<T>* plane, Work<T> work, Pack<T>* image) const {
    for (size_t strip = 0; strip < sizes().pattern_strips; ++strip) {
      layout_->backward(strip, plane + strip * sizes().pattern_stride, work);
    }
    collect(plane, work, image);
  }

  // Their first and last sweeps.
  void spread(const Pack<T>* image, Work<T> work, Pack<T>* plane) const {
    for (size_t strip = 0; strip < sizes().signal_strips; ++strip) {
      layout_->spread(strip, image + strip * sizes().signal_length, ones(), work, plane);
    }
  }

  void collect(const Pack<T>* plane, Work<T> work, Pack<T>* image) const {
    for (size_t strip = 0; strip < sizes().signal_strips; ++strip) {
      layout_->collect(strip, plane, ones(), work, false, image + strip * sizes().signal_length);
    }
  }

  // The factor on a spectrum that moves its image down and to the right.
  void make_ramp(std::array<double, 2> shift, Pack<T>* ramp) const {
    using Whole = Vec<int32_t, kLanes<T>>;
    constexpr int kTerms = sizeof(T) == 4 ? 6 : 11;
    for (size_t i = 0; i < plane_size(); ++i) {
      const Vec<T> turns = frequencies_[i].re * static_cast<T>(shift[0]) +
                           frequencies_[i].im * static_cast<T>(shift[1]);
      const Whole nearest = __builtin_convertvector(
          turns + (turns < 0 ? Vec<T>{} - T{0.5} : Vec<T>{} + T{0.5}), Whole);
      // Taylor's series at half the angle, and then the square.
      const Vec<T> half =
          std::numbers::pi_v<T> * (__builtin_convertvector(nearest, Vec<T>) - turns);
      Pack<T> root{Vec<T>{} + 1, Vec<T>{} + 1};
      unroll<kTerms>([&](auto term) UNSQUARE_INLINE_LAMBDA {
        constexpr T kEven = 2 * (kTerms - decltype(term)::value);
        root = {1 - root.re * (half * half) * (1 / (kEven * (kEven - 1))),
                1 - root.im * (half * half) * (1 / (kEven * (kEven + 1)))};
      });
      root.im *= half;
      ramp[i] = root.template times<false>(root);
    }
  }

 private:
  // In turns for each point.
  static T frequency(size_t index, size_t length, bool centered) {
    const size_t middle = length / 2;
    const size_t shifted = centered ? index : (index + middle) % length;
    return (static_cast<T>(shifted) - static_cast<T>(middle)) / static_cast<T>(length);
  }

  // A near-field detector sees an image. Reading one of its own coordinates shows the order.
  void locate_in_image() {
    std::vector<T> coordinates;
    for (size_t point = 0; point < points(); ++point) {
      const size_t row = point / columns();
      coordinates.insert(coordinates.end(),
                         {static_cast<T>(row + 1), static_cast<T>(point % columns())});
    }
    const auto image = Buffer<Pack<T>>::zeros(image_size());
    read(coordinates.data(), false, 1, image.data());
    for (size_t i = 0; i < image_size() * kLanes<T>; ++i) {
      const auto row = static_cast<size_t>(image[i / kLanes<T>].re[i % kLanes<T>]);
      const auto column = static_cast<size_t>(image[i / kLanes<T>].im[i % kLanes<T>]);
      pixels_.push_back(
          static_cast<uint32_t>(row == 0 ? points() : (row - 1) * columns() + column));
    }
  }

  Shape shape_;
  std::unique_ptr<const Layout<T>> layout_;
  Buffer<Pack<T>> ones_;
  Buffer<Pack<T>> frequencies_;
  Buffer<Pack<T>> transfer_;
  std::vector<uint32_t> pixels_;
};

}  // namespace unsquare
