// Free space on a periodic grid: the factor that it puts on each frequency, in a plane's order.
#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "unsquare/operators/images.hpp"
#include "unsquare/turn.hpp"

namespace unsquare {

// Where one frame was taken: its distance in wavelengths, and how far its picture has moved down
// and to the right, in points.
struct Pose {
  double distance, row, column;

  bool operator==(const Pose&) const = default;
};

// What is summed over each frame: the derivatives of its loss, then the stiffness against each.
enum Slopes : uint8_t {
  kByDistance,
  kByDown,
  kByAcross,
  kByLogLight,
  kDistanceStiffness,
  kDownStiffness,
  kAcrossStiffness,
  kLightStiffness,
  kSpaceSums
};

template <class T>
class Space {
 public:
  Space() = default;

  // `sine` is the wavelength over the grid's spacing. `centered` is that of the layout's pattern.
  Space(const Layout<T>& layout, size_t rows, size_t columns, double sine, bool centered = false)
      : frequencies_(Buffer<Pack<T>>::zeros(layout.plane_size())),
        lags_(Buffer<Exact>::zeros(layout.plane_size())),
        fades_(Buffer<Vec<T>>::zeros(sine * sine > 2 ? layout.plane_size() : 0)) {
    std::array<std::vector<double>, 2> along;
    for (size_t i = 0; i < rows; ++i) along[0].push_back(frequency_at(i, rows, centered));
    for (size_t i = 0; i < columns; ++i) along[1].push_back(frequency_at(i, columns, centered));
    const auto& sizes = layout.sizes();
    Places<T> places;
    for (size_t strip = 0; strip < sizes.pattern_strips; ++strip) {
      for (size_t position = 0; position < sizes.pattern_length; ++position) {
        const size_t at = strip * sizes.pattern_stride + position;
        layout.locate(strip, position, places);
        std::array<double, kLanes<T>> squares{};
        for (size_t lane = 0; lane < kLanes<T>; ++lane) {
          if (places[lane] == kPadding) continue;
          const double down = along[0][places[lane] / columns];
          const double across = along[1][places[lane] % columns];
          frequencies_[at].set(lane, {static_cast<T>(down), static_cast<T>(across)});
          squares[lane] = sine * sine * (down * down + across * across);
          if (squares[lane] > 1 && fades_.size() > 0) {
            fades_[at][lane] = static_cast<T>(2 * std::numbers::pi * std::sqrt(squares[lane] - 1));
          }
        }
        lags_[at] = std::bit_cast<Exact>(squares);
        for (Vec<double>& part : lags_[at]) {
          const Vec<double> inside = at_most(part, 1.0);
          part = -inside / (1 + square_root(1 - inside));  // cos θ − 1, without cancellation.
        }
      }
    }
  }

  // In turns for each point: down in the real parts, and across in the imaginary ones.
  const Pack<T>* frequencies() const { return frequencies_.data(); }

  // Fills a plane with the factor that moves an image down and to the right, by no distance.
  void make_ramp(std::array<double, 2> shift, Pack<T>* ramp) const {
    for (size_t i = 0; i < frequencies_.size(); ++i) ramp[i] = turned<T>(moved(i, shift));
  }

  // Fills those packs of `transfer`.
  void make_transfer(const Pose& pose, Range packs, Pack<T>* transfer) const {
    for (size_t i = packs.begin; i < packs.end; ++i) {
      // Any distance is allowed, so the whole turns go while there is double precision.
      const Vec<T> turns = narrowed(
          lags_[i], [&](Vec<double> lag) { return fraction<double>(lag * pose.distance); });
      transfer[i] = turned<T>(turns + moved(i, {pose.row, pose.column}));
      for (size_t lane = 0; fades_.size() > 0 && lane < kLanes<T>; ++lane) {
        if (fades_[i][lane] == 0) continue;
        const T exponent = fades_[i][lane] * static_cast<T>(std::abs(pose.distance));
        const T left = exponent > 30 ? 0 : std::exp(-exponent);
        transfer[i].re[lane] *= left;
        transfer[i].im[lane] *= left;
      }
    }
  }

  // `leaving` is the spectrum before the space, and `gradient` the loss's by its conjugate.
  // `weight` times the square of a change in `leaving` is what the loss gains by it.
  void add_slopes(const Pack<T>* leaving, const Pack<T>* gradient, Range packs, double weight,
                  double* sums) const {
    std::array<Vec<T>, kSpaceSums> totals{};
    for (size_t i = packs.begin; i < packs.end; ++i) {
      const Pack<T> product = gradient[i].template times<true>(leaving[i]);
      const Vec<T> power = leaving[i].norm();
      const std::array rates{narrowed(lags_[i], [](Vec<double> lag) { return lag; }),
                             -frequencies_[i].re, -frequencies_[i].im};
      unroll<3>([&](auto kind) UNSQUARE_INLINE_LAMBDA {
        totals[kByDistance + kind] += rates[kind] * product.im;
        totals[kDistanceStiffness + kind] += rates[kind] * power * rates[kind];
      });
      totals[kByLogLight] += product.re;
      totals[kLightStiffness] += power;
    }
    constexpr double kTurn = 2 * std::numbers::pi;
    for (size_t kind = 0; kind < kByLogLight; ++kind) {
      sums[kByDistance + kind] += 2 * kTurn * sum_lanes(totals[kByDistance + kind]);
      sums[kDistanceStiffness + kind] +=
          weight * kTurn * kTurn / 2 * sum_lanes(totals[kDistanceStiffness + kind]);
    }
    sums[kByLogLight] += sum_lanes(totals[kByLogLight]);
    sums[kLightStiffness] += weight / 4 * sum_lanes(totals[kLightStiffness]);
  }

 private:
  static constexpr size_t kParts = kLanes<T> / kLanes<double>;
  using Exact = std::array<Vec<double>, kParts>;

  // The turns of phase by which that pack's frequencies make a shift.
  UNSQUARE_INLINE Vec<T> moved(size_t i, std::array<double, 2> shift) const {
    return frequencies_[i].re * static_cast<T>(-shift[0]) +
           frequencies_[i].im * static_cast<T>(-shift[1]);
  }

  template <class Function>
  UNSQUARE_INLINE static Vec<T> narrowed(const Exact& values, Function function) {
    using Part = Vec<T, kLanes<double>>;
    const Part first = __builtin_convertvector(function(values.front()), Part);
    if constexpr (kParts == 1) {
      return first;
    } else {
      const Part second = __builtin_convertvector(function(values.back()), Part);
      return [&]<size_t... Lane>(std::index_sequence<Lane...>) UNSQUARE_INLINE_LAMBDA {
        return __builtin_shufflevector(first, second, Lane...);
      }(std::make_index_sequence<kLanes<T>>{});
    }
  }

  Buffer<Pack<T>> frequencies_;  // Down in the real parts, and across in the imaginary ones.
  Buffer<Exact> lags_;           // Turns for each wavelength of distance.
  Buffer<Vec<T>> fades_;         // The same for the decay of waves past the horizon, if any are.
};

}  // namespace unsquare
