// A scan's frames, read where they lie and in their own type, and their loss against the fields.
#pragma once

#include <cstdint>
#include <limits>
#include <random>
#include <variant>

#include "unsquare/rules/loss.hpp"
#include "unsquare/scans/bench.hpp"

namespace unsquare {

// The intensities are scale · (values - dark), and the model's are exposure · Σ|z|² + background.
template <class T>
struct Recording {
  std::variant<const uint8_t*, const uint16_t*, const int16_t*, const uint32_t*, const int32_t*,
               const int64_t*, const float*, const double*>
      values;
  const bool* valid;  // For each pixel of each frame. May be null.
  const T* dark;      // For each pixel; NaN where no frame counts.
  T ceiling;          // Values from here up do not count.
  T scale;
  T background;
  T floor;  // Of the Poisson loss; zero for the amplitude loss.
  T lift;   // Added to both sides of the Poisson loss, to stand for read noise.
};

// What is summed over each frame. Derivatives are those of its loss.
enum Total : uint8_t {
  kLoss,
  kPower,  // Of the data.
  kCount,
  kByLogExposure,
  kByBackground,
  kBackgroundStiffness,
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
        raw_(Buffer<T>::zeros(points_ + 1)) {}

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
    exposure_ = static_cast<T>(frame.exposure);
    noise_ = static_cast<T>(frame.noise);
    if (noise_ != 0) signs_.seed(first + 1);
  }

  // z ↦ ∂loss/∂z̄.
  void compare(const Fields<T>& z, double* totals) {
    data_.floor > 0 ? compare_by<true>(z, totals) : compare_by<false>(z, totals);
  }

 private:
  static constexpr T kNone = std::numeric_limits<T>::quiet_NaN();

  template <bool Poisson>
  void compare_by(const Fields<T>& z, double* totals) {
    const Recording<T> data = data_;
    const T exposure = exposure_;
    const T lift = Poisson ? data.lift : 0;
    std::array<Vec<T>, kByRow> sums{};
    for (size_t i = 0; i < z.count; ++i) {
      const size_t lane = (z.first + i) * kLanes<T>;
      const Vec<T> raw = gather(raw_.data(), &pixels_[lane]);
      const Vec<T> measured = (raw - load(dark_ + lane)) * data.scale;
      const auto valid = raw < data.ceiling && measured >= std::numeric_limits<T>::lowest();
      // Values that read noise has made negative count as they are, as far as the lift allows.
      Vec<T> y = valid ? at_least(measured + lift, T{0}) : Vec<T>{};
      sums[kPower] += y;
      if (noise_ != 0) [[unlikely]] {
        y += noise_ * (2 * square_root(y) * random_signs() + (Poisson ? 0 : noise_));
      }
      const Vec<T> light = exposure * z.intensity(i);
      const Vec<T> model = light + data.background;
      const Slope<T> slope = Poisson ? PoissonLoss<T>::at(y, model + lift, data.floor)
                                     : AmplitudeLoss<T>::at(y, model);
      const Vec<T> derivative = valid ? slope.derivative : Vec<T>{};
      sums[kLoss] += valid ? slope.loss : Vec<T>{};
      sums[kCount] += valid ? Vec<T>{} + 1 : Vec<T>{};
      sums[kByLogExposure] += derivative * light;
      if (data.background > 0) {
        sums[kByBackground] += derivative;
        sums[kBackgroundStiffness] += valid ? T{0.25} / (model + data.floor + lift) : Vec<T>{};
      }
      for (size_t mode = 0; mode < z.modes; ++mode) {
        z.at(mode, i) = z.at(mode, i) * (exposure * derivative);
      }
    }
    for (size_t kind = 0; kind < sums.size(); ++kind) totals[kind] += sum_lanes(sums[kind]);
  }

  UNSQUARE_INLINE static Vec<T> gather(const T* values, const uint32_t* places) {
    return [&]<size_t... Lane>(std::index_sequence<Lane...>) UNSQUARE_INLINE_LAMBDA {
      return Vec<T>{values[places[Lane]]...};
    }(std::make_index_sequence<kLanes<T>>{});
  }

  // The same for a frame in every pass.
  Vec<T> random_signs() {
    using Whole = Vec<int32_t, kLanes<T>>;
    const Whole lanes = []<size_t... Lane>(std::index_sequence<Lane...>) {
      return Whole{Lane...};
    }(std::make_index_sequence<kLanes<T>>{});
    const Whole bits =
        (Whole{} + static_cast<int32_t>(signs_() >> 8U)) >> lanes;  // NOLINT(*-bitwise)
    return __builtin_convertvector(2 * (bits & 1) - 1, Vec<T>);
  }

  const std::vector<uint32_t>& pixels_;
  size_t points_;
  const Recording<T>& data_;
  const T* dark_;
  Buffer<T> raw_;
  T exposure_ = 1;
  T noise_ = 0;
  std::minstd_rand signs_{1};  // NOLINT(*-msc*, *-random-generator-seed): it must repeat.
};

}  // namespace unsquare
