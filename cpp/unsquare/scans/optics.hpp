// What lies between a window and the detector: a layout's transform, and in the near field a
// transfer function and the way back.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "unsquare/buffer.hpp"
#include "unsquare/operators/choose_layout.hpp"
#include "unsquare/operators/images.hpp"
#include "unsquare/optics/space.hpp"

namespace unsquare {

// The free space before a near-field detector: its length in wavelengths, and the wavelength over
// the grid's spacing.
struct Gap {
  double distance, sine;
};

template <class T>
class Optics {
 public:
  // With no gap, the detector is in the far field.
  Optics(const Geometry& geometry, std::optional<Gap> gap)
      : shape_(geometry.pattern),
        layout_(choose_layout<T>(geometry, Transform::kAuto)),
        space_(*layout_, rows(), columns(), gap ? gap->sine : 0, geometry.centered),
        transfer_(Buffer<Pack<T>>::zeros(gap ? plane_size() : 0)),
        offsets_(Buffer<Pack<T>>::zeros(image_size())) {
    std::vector<T> offsets;
    for (size_t point = 0; point < points(); ++point) {
      const size_t row = point / columns();
      offsets.push_back(static_cast<T>(row) - static_cast<T>(rows()) / 2);
      offsets.push_back(static_cast<T>(point % columns()) - static_cast<T>(columns()) / 2);
    }
    read(offsets.data(), false, 1, offsets_.data());
    if (gap) {
      space_.make_transfer({gap->distance, 0, 0}, {0, plane_size()}, transfer_.data());
      pixels_ = points_of_image(*layout_, rows(), columns());
      return;
    }
    Places<T> places;
    for (size_t pack = 0; pack < sizes().pattern_strips * sizes().pattern_length; ++pack) {
      layout_->locate(pack / sizes().pattern_length, pack % sizes().pattern_length, places);
      for (const size_t place : places) {
        pixels_.push_back(static_cast<uint32_t>(std::min(place, points())));
      }
    }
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
  const Space<T>& space() const { return space_; }
  const Pack<T>* transfer() const { return transfer_.data(); }
  // Of an image's points from its middle: down in the real parts, and across in the imaginary ones.
  const Pack<T>* offsets() const { return offsets_.data(); }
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

 private:
  Shape shape_;
  std::unique_ptr<const Layout<T>> layout_;
  Space<T> space_;
  Buffer<Pack<T>> transfer_, offsets_;
  std::vector<uint32_t> pixels_;
};

}  // namespace unsquare
