// z ↦ ∂ loss / ∂ z̄, which makes a pass the gradient of a loss.
#pragma once

#include "unsquare/optics/detector.hpp"
#include "unsquare/rules/rule.hpp"
#include "unsquare/special.hpp"

namespace unsquare {

// One measurement's loss, and its derivative by the intensity |z|².
template <class T>
struct Slope {
  Vec<T> loss;
  Vec<T> derivative;
};

// (|z| - √y)²
template <class T>
struct AmplitudeLoss {
  UNSQUARE_INLINE static Slope<T> at(Vec<T> y, Vec<T> intensity) {
    const Vec<T> modulus = at_least(square_root(intensity), T{1e-15});
    const Vec<T> misfit = modulus - square_root(at_least(y, T{0}));
    return {misfit * misfit, misfit / modulus};
  }
};

// (|z|² - y)² / 2
template <class T>
struct IntensityLoss {
  UNSQUARE_INLINE static Slope<T> at(Vec<T> y, Vec<T> intensity) {
    return {(intensity - y) * (intensity - y) / 2, intensity - y};
  }
};

// Half the Poisson deviance, which is the amplitude loss near a fit. A floor is added to both
// sides, to bound the curvature in the dark: by default 0.1% of the mean intensity.
template <class T>
struct PoissonLoss {
  UNSQUARE_INLINE static Slope<T> at(Vec<T> y, Vec<T> intensity, T floor = T{1e-3}) {
    const Vec<T> count = at_least(y, T{0}) + floor;
    const Vec<T> rate = intensity + floor;
    const Vec<T> e = (rate - count) / count;
    const Vec<T> series = e * e * (T{1} / 2 - e * (T{1} / 3 - e * (T{1} / 4 - e * (T{1} / 5))));
    return {count * (e * e < T{1e-4} ? series : e - logarithm<T>(rate / count)) / 2,
            (rate - count) / (2 * rate)};
  }
};

// The sums, over the measurements, are of the loss, |z|² and |z|⁴. Any |z|² ≥ y fits a saturated y.
template <class T, class Loss>
class Gradient final : public Rule<T> {
 public:
  explicit Gradient(Measurements<T> data) : data_(data) {}

  size_t sum_count() const override { return kSums; }

  void apply(std::span<Pack<T>> z, size_t item, size_t first, double* sums) const override {
    const T* measurements = data_.y.at(item, first);
    const T* saturated = data_.flags(item, first);
    std::array<Vec<T>, kSums> totals{};
    for (Pack<T>& value : z) {
      const Vec<T> measured = load(measurements);
      Vec<T> most = Vec<T>{} + Reading<T>::kUnbounded;
      if (saturated != nullptr) [[unlikely]] {
        most = load(saturated) != 0 ? measured : most;
        saturated += kLanes<T>;
      }
      const Reading<T> pixels(measured, value.norm(), most);
      const Slope<T> slope = Loss::at(pixels.y, pixels.model);
      totals[0] += pixels.counted(slope.loss);
      totals[1] += pixels.model;
      totals[2] += pixels.model * pixels.model;
      value = value * pixels.counted(slope.derivative);
      measurements += kLanes<T>;
    }
    for (size_t i = 0; i < kSums; ++i) sums[i] += sum_lanes(totals[i]);
  }

  void prefetch(Prefetcher& prefetcher, size_t item, size_t first, size_t count) const override {
    prefetcher.add(data_.y.region(item, first, count));
  }

 private:
  static constexpr size_t kSums = 3;
  Measurements<T> data_;
};

}  // namespace unsquare
