// What lies between a window and the detector: a layout's transform, and in the near field a
// transfer function and the way back.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "unsquare/buffer.hpp"
#include "unsquare/operators/choose_layout.hpp"
#include "unsquare/operators/images.hpp"
#include "unsquare/turn.hpp"

namespace unsquare {

template <class T>
class Optics {
 public:
  // `transfer` is interleaved, with the zero frequency first; null for the far field.
  Optics(const Geometry& geometry, const T* transfer)
      : shape_(geometry.pattern),
        layout_(choose_layout<T>(geometry, Transform::kAuto)),
        frequencies_(Buffer<Pack<T>>::zeros(plane_size())),
        transfer_(Buffer<Pack<T>>::zeros(transfer == nullptr ? 0 : plane_size())) {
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
        const auto along = [&](size_t axis, size_t index) {
          return static_cast<T>(frequency_at(index, shape_[axis], geometry.centered));
        };
        frequencies_[at].set(lane, {along(0, place / shape_[1]), along(1, place % shape_[1])});
        if (near()) transfer_[at].set(lane, {transfer[2 * place], transfer[2 * place + 1]});
      }
    }
    if (near()) pixels_ = points_of_image(*layout_, rows(), columns());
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
      layout_->spread(strip, image + strip * sizes().signal_length, Codes<T>::clear(), work, plane);
    }
  }

  void collect(const Pack<T>* plane, Work<T> work, Pack<T>* image) const {
    for (size_t strip = 0; strip < sizes().signal_strips; ++strip) {
      layout_->collect(strip, plane, Codes<T>::clear(), work, false,
                       image + strip * sizes().signal_length);
    }
  }

  // The factor on a spectrum that moves its image down and to the right.
  void make_ramp(std::array<double, 2> shift, Pack<T>* ramp) const {
    for (size_t i = 0; i < plane_size(); ++i) {
      ramp[i] = turned<T>(frequencies_[i].re * static_cast<T>(-shift[0]) +
                          frequencies_[i].im * static_cast<T>(-shift[1]));
    }
  }

 private:
  Shape shape_;
  std::unique_ptr<const Layout<T>> layout_;
  Buffer<Pack<T>> frequencies_;
  Buffer<Pack<T>> transfer_;
  std::vector<uint32_t> pixels_;
};

}  // namespace unsquare
