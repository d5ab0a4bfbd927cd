// A scan's frames, read where they lie and in their own type, and their loss against the fields.
#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <utility>
#include <variant>

#include "unsquare/optics/detector.hpp"
#include "unsquare/rules/loss.hpp"
#include "unsquare/scans/bench.hpp"

namespace unsquare {

// The intensities are scale · (values - dark), and the model's are exposure · Σ|z|² + background.
template <class T>
struct Recording {
  std::variant<const uint8_t*, const uint16_t*, const int16_t*, const uint32_t*, const int32_t*,
               const int64_t*, const float*, const double*>
      values;
  const bool* valid;                 // For each pixel of each frame. May be null.
  std::span<const int64_t> dropped;  // Further values that do not count, in order.
  const T* dark;                     // For each pixel; NaN where no frame counts.
  const T* own_dark;  // For each pixel of each frame, subtracted as well. May be null.
  T ceiling;          // Values from here up do not count.
  T saturation;       // Values from here up say only that the intensity is at least this.
  T scale;
  T background;
  T floor;  // Of the Poisson loss; zero for the amplitude loss.
  T lift;   // Added to both sides of the Poisson loss, to stand for read noise.
};

// What is summed over each frame. Derivatives are those of its loss.
enum Total : uint8_t {
  kLoss,
  kPower,  // Of the data.
  kByLogExposure,
  kByBackground,
  kBackgroundStiffness,
  kPeak,  // Not a sum, but the largest loss of one pixel.
  kByRow,
  kByColumn,
  kByRowShift,  // Of all the frames that share a shift, with the last of them.
  kByColumnShift,
  kTotals
};

template <class T>
class Readout {
 public:
  Readout(const Optics<T>& optics, const Recording<T>& data, const T* packed_dark)
      : pixels_(optics.pixels()),
        points_(optics.points()),
        data_(data),
        dark_(packed_dark),
        raw_(Buffer<T>::zeros(points_ + 1)),
        own_dark_(Buffer<T>::zeros(data.own_dark == nullptr ? 0 : points_ + 1)),
        measured_(pixels_.size() / kLanes<T>),
        models_(measured_.size()) {}

  static Buffer<T> pack_dark(const Optics<T>& optics, const T* dark) {
    Buffer<T> packed(optics.pixels().size());
    std::ranges::transform(optics.pixels(), packed.data(), [&](size_t pixel) {
      return pixel < optics.points() ? dark[pixel] : kNone;
    });
    return packed;
  }

  // Converting in the frame's own order streams it, and leaves the gathering to the cache.
  void load_frame(const Frame& frame) {
    const size_t first = static_cast<size_t>(frame.index) * points_;
    T* const raw = raw_.data();
    std::visit([=, count = points_](const auto* values) {
      for (size_t i = 0; i < count; ++i) raw[i] = static_cast<T>(values[first + i]);
    }, data_.values);
    for (size_t i = 0; data_.valid != nullptr && i < points_; ++i) {
      if (!data_.valid[first + i]) raw[i] = kNone;
    }
    const auto start = static_cast<int64_t>(first);
    for (auto at = std::ranges::lower_bound(data_.dropped, start);
         at != data_.dropped.end() && std::cmp_less(*at, first + points_); ++at) {
      raw[*at - start] = kNone;
    }
    if (data_.own_dark != nullptr) std::copy_n(data_.own_dark + first, points_, own_dark_.data());
    exposure_ = static_cast<T>(frame.exposure);
  }

  // z ↦ ∂loss/∂z̄.
  void compare(const Fields<T>& z, double* totals) {
    data_.floor > 0 ? compare_by<true>(z, totals) : compare_by<false>(z, totals);
  }

 private:
  static constexpr T kNone = std::numeric_limits<T>::quiet_NaN();

  // In three short loops. One long chain through the logarithm would leave the core waiting.
  template <bool Poisson>
  void compare_by(const Fields<T>& z, double* totals) {
    const T lift = Poisson ? data_.lift : 0;
    const auto slope = [floor = data_.floor](Vec<T> y, Vec<T> model) UNSQUARE_INLINE_LAMBDA {
      return Poisson ? PoissonLoss<T>::at(y, model, floor) : AmplitudeLoss<T>::at(y, model);
    };
    Vec<T>* const measured = measured_.data();
    Vec<T>* const models = models_.data();
    read_packs(z, lift);

    const T exposure = exposure_;
    const T level = data_.background + lift;
    const T floor = data_.floor;
    const bool has_background = data_.background > 0;
    std::array<Vec<T>, kPeak> sums{};
    for (size_t i = 0; i < z.count; ++i) {
      const Vec<T> light = exposure * z.intensity(i);
      const Reading<T> pixels(measured[i], light + level, models[i]);
      const Vec<T> derivative = pixels.counted(slope(pixels.y, pixels.model).derivative);
      measured[i] = pixels.y;
      models[i] = pixels.model;
      sums[kPower] += pixels.y;
      sums[kByLogExposure] += derivative * light;
      if (has_background) {
        sums[kByBackground] += derivative;
        sums[kBackgroundStiffness] += pixels.counted(T{0.25} / (pixels.model + floor));
      }
      for (size_t mode = 0; mode < z.modes; ++mode) {
        z.at(mode, i) = z.at(mode, i) * (exposure * derivative);
      }
    }

    Vec<T> peak{};
    for (size_t i = 0; i < z.count; ++i) {
      const Vec<T> loss = slope(measured[i], models[i]).loss;
      sums[kLoss] += loss;
      peak = at_least(loss, peak);
    }
    for (size_t kind = 0; kind < sums.size(); ++kind) totals[kind] += sum_lanes(sums[kind]);
    const auto larger = [](Vec<T> a, Vec<T> b) UNSQUARE_INLINE_LAMBDA { return at_least(a, b); };
    totals[kPeak] = std::max<double>(totals[kPeak], join_lanes(peak, larger));
  }

  // Fills `measured_`, with NaN for gaps, and `models_` with the most that a model counts as.
  void read_packs(const Fields<T>& z, T lift) {
    const Recording<T> data = data_;
    constexpr T kLargest = std::numeric_limits<T>::max();
    for (size_t i = 0; i < z.count; ++i) {
      const size_t lane = (z.first + i) * kLanes<T>;
      const Vec<T> raw = gather(raw_.data(), &pixels_[lane]);
      const auto saturated = raw >= data.saturation;
      Vec<T> dark = load(dark_ + lane);
      if (data.own_dark != nullptr) [[unlikely]] {
        dark += gather(own_dark_.data(), &pixels_[lane]);
      }
      const Vec<T> value = ((saturated ? Vec<T>{} + data.saturation : raw) - dark) * data.scale;
      // Values that read noise has made negative count as they are, as far as the lift allows.
      const Vec<T> y = at_least(value + lift, T{0});
      measured_[i] = raw < data.ceiling && value >= -kLargest ? y : Vec<T>{} + kNone;
      models_[i] = saturated ? y : Vec<T>{} + Reading<T>::kUnbounded;
    }
  }

  UNSQUARE_INLINE static Vec<T> gather(const T* values, const uint32_t* places) {
    return [&]<size_t... Lane>(std::index_sequence<Lane...>) UNSQUARE_INLINE_LAMBDA {
      return Vec<T>{values[places[Lane]]...};
    }(std::make_index_sequence<kLanes<T>>{});
  }

  const std::vector<uint32_t>& pixels_;
  size_t points_;
  const Recording<T>& data_;
  const T* dark_;
  Buffer<T> raw_, own_dark_;
  Buffer<Vec<T>> measured_, models_;
  T exposure_ = 1;
};

}  // namespace unsquare
