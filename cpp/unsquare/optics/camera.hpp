// A camera in the middle of the grid, each of whose pixels sums a square of points.
#pragma once

#include <algorithm>
#include <vector>

#include "unsquare/operators/images.hpp"
#include "unsquare/operators/masks.hpp"

namespace unsquare {

// Calls apply(fields) with one real field for each of `count` vectors of light, and replaces the
// light by the factor that this puts on the true fields. Returns the sum of those factors.
template <class T, class Apply>
double respond_to_light(Vec<T>* light, size_t count, T background, Pack<T>* fields, Apply apply) {
  for (size_t i = 0; i < count; ++i) {
    light[i] = at_least(square_root(light[i] + background), T{1e-15});
    fields[i] = {light[i], Vec<T>{}};
  }
  apply(std::span(fields, count));
  Vec<T> total{};
  for (size_t i = 0; i < count; ++i) total += light[i] = fields[i].re / light[i];
  return sum_lanes(total);
}

// Its packed order is cut into pieces: the image's strips or, if it bins, its own rows.
template <class T>
class Camera {
 public:
  Camera(const Layout<T>& layout, const Shape& grid, const Shape& pixels, size_t binning)
      : rows_(grid[0]),
        columns_(grid[1]),
        pixels_(pixels),
        binning_(binning),
        top_((grid[0] - binning * pixels[0]) / 2),
        left_((grid[1] - binning * pixels[1]) / 2),
        pieces_(bins() ? pixels[0] : layout.sizes().signal_strips),
        length_(bins() ? ceil_div(pixels[1], kLanes<T>) : layout.sizes().signal_length),
        window_(layout, seen(grid).data(), 1, product(grid), 1) {
    if (bins()) return;
    std::vector<uint32_t> pixel_at(product(grid) + 1, kNoPixel);
    for (size_t row = 0; row < pixels[0]; ++row) {
      std::iota(&pixel_at[start_of(row)], &pixel_at[start_of(row) + pixels[1]], row * pixels[1]);
    }
    places_ = points_of_image(layout, grid[0], grid[1]);
    for (uint32_t& place : places_) place = pixel_at[place];
  }

  // Of the grid.
  size_t rows() const { return rows_; }
  size_t columns() const { return columns_; }
  bool bins() const { return binning_ > 1; }
  size_t pixels() const { return product(pixels_); }
  size_t pieces() const { return pieces_; }
  size_t length() const { return length_; }  // Of a piece, in packs.
  // One where the camera looks, and zero elsewhere.
  Codes<T> window(size_t strip) const { return window_.codes(0, strip); }

  void locate(size_t piece, size_t position, Places<T>& places) const {
    for (size_t lane = 0; lane < kLanes<T>; ++lane) {
      const size_t along = position * kLanes<T> + lane;
      if (bins()) {
        places[lane] = along < pixels_[1] ? piece * pixels_[1] + along : kPadding;
      } else {
        const uint32_t place = places_[piece * length_ * kLanes<T> + along];
        places[lane] = place == kNoPixel ? kPadding : place;
      }
    }
  }

  // From the light at each point of the grid to that on one row of pixels. It spoils those points.
  void bin(size_t row, T* points, T* light) const {
    T* const first = points + start_of(row);
    for (size_t line = 1; line < binning_; ++line) {
      for (size_t i = 0; i < width(); ++i) first[i] += first[line * columns_ + i];
    }
    std::fill_n(light, length_ * kLanes<T>, T{0});
    with_binning([&](auto step) {
      for (size_t i = 0; i < pixels_[1]; ++i) {
        for (size_t j = 0; j < step; ++j) light[i] += first[i * step + j];
      }
    });
  }

  // Gives each point of a row of pixels its pixel's value.
  void unbin(size_t row, const T* values, T* points) const {
    T* const first = points + start_of(row);
    with_binning([&](auto step) {
      for (size_t i = 0; i < pixels_[1]; ++i) {
        for (size_t j = 0; j < step; ++j) first[i * step + j] = values[i];
      }
    });
    for (size_t line = 1; line < binning_; ++line) {
      std::copy_n(first, width(), first + line * columns_);
    }
  }

 private:
  static constexpr uint32_t kNoPixel = UINT32_MAX;

  size_t width() const { return binning_ * pixels_[1]; }
  size_t start_of(size_t row) const { return (top_ + row * binning_) * columns_ + left_; }

  // The usual binning gets a loop of its own, which can be vectorised.
  template <class Body>
  void with_binning(Body body) const {
    binning_ == 2 ? body(std::integral_constant<size_t, 2>{}) : body(binning_);
  }

  Buffer<T> seen(const Shape& grid) const {
    auto values = Buffer<T>::zeros(2 * product(grid));
    for (size_t line = 0; line < binning_ * pixels_[0]; ++line) {
      for (size_t i = 0; i < width(); ++i) values[2 * (start_of(0) + line * columns_ + i)] = 1;
    }
    return values;
  }

  size_t rows_, columns_;
  Shape pixels_;
  size_t binning_, top_, left_, pieces_, length_;
  Masks<T> window_;
  std::vector<uint32_t> places_;
};

}  // namespace unsquare
