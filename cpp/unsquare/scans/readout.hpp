// A scan's frames, read where they lie and in their own type, and their loss against the fields.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <utility>
#include <variant>

#include "unsquare/optics/detector.hpp"
#include "unsquare/optics/sensor.hpp"
#include "unsquare/rules/loss.hpp"
#include "unsquare/scans/bench.hpp"

namespace unsquare {

// The intensities are scale · (values - dark), and the model's are exposure · Σ|z|², as a camera
// with those flaws sees it, plus the background.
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
  Flaws<T> flaws;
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
  kByRowTilt,
  kByColumnTilt,
  kTotals
};

template <class T>
class Readout {
 public:
  Readout(const Optics<T>& optics, const Recording<T>& data, const T* packed_dark)
      : pixels_(optics.pixels()),
        points_(optics.points()),
        rows_{0, optics.rows()},
        data_(data),
        dark_(packed_dark),
        raw_(Buffer<T>::zeros(points_ + 1)),
        own_dark_(Buffer<T>::zeros(data.own_dark == nullptr ? 0 : points_ + 1)),
        measured_(pixels_.size() / kLanes<T>),
        models_(measured_.size()) {
    if (data.flaws.values != nullptr) sensor_.emplace(optics.rows(), optics.columns());
  }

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

  // Whether `compare` needs all the pieces of a frame at once.
  bool is_flawed() const { return sensor_.has_value(); }

  // z ↦ ∂loss/∂z̄.
  void compare(Pieces<T> pieces, double* totals) {
    if (sensor_) return compare_sensed(pieces, *sensor_, totals);
    for (const Fields<T>& z : pieces) {
      const T exposure = exposure_;
      compare_with(z, totals,
                   [&](size_t i) UNSQUARE_INLINE_LAMBDA { return exposure * z.intensity(i); },
                   [&](size_t i, Vec<T> slope)
                       UNSQUARE_INLINE_LAMBDA { return turn_back(z, i, exposure * slope); });
    }
  }

  // Adds the derivatives by the camera's flaws, over all the frames so far.
  void report() {
    if (sensor_) sensor_->report(data_.flaws.slopes);
  }

 private:
  static constexpr T kNone = std::numeric_limits<T>::quiet_NaN();

  // Multiplies a pack of fields by the loss's derivative by their intensity, and returns that
  // derivative times the intensity.
  UNSQUARE_INLINE static Vec<T> turn_back(const Fields<T>& z, size_t i, Vec<T> slope) {
    const Vec<T> product = slope * z.intensity(i);
    for (size_t mode = 0; mode < z.modes; ++mode) z.at(mode, i) = z.at(mode, i) * slope;
    return product;
  }

  // A blur mixes the pieces, so the light goes by way of the frame's own order.
  void compare_sensed(Pieces<T> pieces, Sensor<T>& sensor, double* totals) {
    const auto places = [&](const Fields<T>& z, size_t i)
                            UNSQUARE_INLINE_LAMBDA { return &pixels_[(z.first + i) * kLanes<T>]; };
    for (const Fields<T>& z : pieces) {
      for (size_t i = 0; i < z.count; ++i) {
        scatter(exposure_ * z.intensity(i), places(z, i), sensor.light());
      }
    }
    sensor.expose(data_.flaws.values, rows_);
    for (const Fields<T>& z : pieces) {
      compare_with(z, totals, [&](size_t i) UNSQUARE_INLINE_LAMBDA {
        return gather(sensor.model(), places(z, i));
      }, [&](size_t i, Vec<T> slope) UNSQUARE_INLINE_LAMBDA {
        scatter(slope, places(z, i), sensor.slope());
        return Vec<T>{};
      });
    }
    sensor.absorb(data_.flaws.values, rows_);
    sensor.release(data_.flaws.values, rows_);
    Vec<T> by_exposure{};
    for (const Fields<T>& z : pieces) {
      for (size_t i = 0; i < z.count; ++i) {
        by_exposure += turn_back(z, i, exposure_ * gather(sensor.slope(), places(z, i)));
      }
    }
    totals[kByLogExposure] += sum_lanes(by_exposure);
  }

  template <class Light, class Take>
  void compare_with(const Fields<T>& z, double* totals, Light light_at, Take take) {
    data_.floor > 0 ? compare_by<true>(z, totals, light_at, take)
                    : compare_by<false>(z, totals, light_at, take);
  }

  // In three short loops. One long chain through the logarithm would leave the core waiting.
  // light_at(i) is the model of a pack. take(i, the loss's derivative by that) returns the pack's
  // part of `kByLogExposure`.
  template <bool Poisson, class Light, class Take>
  void compare_by(const Fields<T>& z, double* totals, Light light_at, Take take) {
    const T lift = Poisson ? data_.lift : 0;
    const auto slope = [floor = data_.floor](Vec<T> y, Vec<T> model) UNSQUARE_INLINE_LAMBDA {
      return Poisson ? PoissonLoss<T>::at(y, model, floor) : AmplitudeLoss<T>::at(y, model);
    };
    Vec<T>* const measured = measured_.data();
    Vec<T>* const models = models_.data();
    read_packs(z, lift);

    const T level = data_.background + lift;
    const T floor = data_.floor;
    const bool has_background = data_.background > 0;
    std::array<Vec<T>, kPeak> sums{};
    for (size_t i = 0; i < z.count; ++i) {
      const Vec<T> light = light_at(i);
      const Reading<T> pixels(measured[i], light + level, models[i]);
      const Vec<T> derivative = pixels.counted(slope(pixels.y, pixels.model).derivative);
      measured[i] = pixels.y;
      models[i] = pixels.model;
      sums[kPower] += pixels.y;
      sums[kByLogExposure] += take(i, derivative);
      if (has_background) {
        sums[kByBackground] += derivative;
        sums[kBackgroundStiffness] += pixels.counted(T{0.25} / (pixels.model + floor));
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

  UNSQUARE_INLINE static void scatter(Vec<T> lanes, const uint32_t* places, T* values) {
    const auto spilled = std::bit_cast<std::array<T, kLanes<T>>>(lanes);
    for (size_t lane = 0; lane < kLanes<T>; ++lane) values[places[lane]] = spilled[lane];
  }

  const std::vector<uint32_t>& pixels_;
  size_t points_;
  Range rows_;
  const Recording<T>& data_;
  const T* dark_;
  Buffer<T> raw_, own_dark_;
  Buffer<Vec<T>> measured_, models_;
  std::optional<Sensor<T>> sensor_;
  T exposure_ = 1;
};

}  // namespace unsquare
