// The classes of the block mixture, and how expectation-maximisation learns them.
#pragma once

#include <Eigen/Core>
#include <cmath>

#include "unsquare/priors/blocks.hpp"

namespace unsquare {

inline constexpr size_t kClasses = 16;
// Shifted blocks overlap, so any number of shifts tell no more than this many unrelated ones.
inline constexpr double kIndependentShifts = 3;

template <class T>
using PerClass = Eigen::Array<T, kClasses, 1, Eigen::DontAlign>;
// A column for each frequency. The first is the block's mean, which says nothing of its class.
template <class T>
using PerFrequency = Eigen::Array<T, kClasses, kBlockPoints, Eigen::DontAlign>;

// The signal's part of a mean square, in units of the noise's, which noise alone would scatter by
// that much. What stands out by less is mostly chance, though what seems empty may hold a little.
inline constexpr double kHiddenPower = 0.2;  // In units of that scatter.
inline double power_above_noise(double seen, double scatter) {
  const double above = (seen - 1) / scatter;
  return scatter * std::max(above - above / (1 + above * above), kHiddenPower);
}

// Over the blocks, each weighted by the share of its points that it answers for.
struct ClassSums {
  PerClass<double> count;       // Σ π
  PerFrequency<double> energy;  // Σ π c²/v
  double removed;               // Σ (hc)²/v, without the mean.
  double cross;                 // Σ c c′/v with the other part, likewise.
};

// For one part, real or imaginary, of one image.
struct Classes {
  PerClass<double> weight;
  PerFrequency<double> power;  // S
  // The part of each S that was only allowed for because noise might hide it, over that noise.
  PerClass<double> hidden;
  double learned_at;  // The variance of that noise.

  // Less noise hides less.
  void expect_noise(double v) {
    if (v >= learned_at) return;
    for (auto at_frequency : power.rightCols<kBlockPoints - 1>().colwise()) {
      at_frequency = (at_frequency - hidden * (learned_at - v)).max(hidden * v);
    }
    learned_at = v;
  }

  // v/V
  PerFrequency<double> gain(double v) const { return v / (power + v); }

  // From an image's mean energy at each frequency: six scales of it, and five more that lean each
  // way.
  void begin(const Eigen::Array<double, 1, kBlockPoints>& energy, double v) {
    static const PerFrequency<double> kFactors = [] {
      PerFrequency<double> factors;
      const auto scales = [](Eigen::Index count, double least, double most) {
        return Eigen::ArrayXd::LinSpaced(count, std::log(least), std::log(most)).exp().eval();
      };
      for (size_t q = 0; q < kBlockPoints; ++q) {
        const size_t row = q / kBlockSide;
        const auto down = static_cast<double>(row * row);
        const auto across = static_cast<double>(q % kBlockSide * (q % kBlockSide));
        const double lean = 3 * (down - across) / std::max(down + across, 1.0);
        factors.col(static_cast<Eigen::Index>(q)) << scales(6, 0.01, 10),
            scales(5, 0.3, 8) * std::exp(lean - 2), scales(5, 0.3, 8) * std::exp(-lean - 2);
      }
      return factors;
    }();
    weight.setConstant(1.0 / kClasses);
    power = kFactors.rowwise() * ((energy - 1).max(0.05) * v);
  }

  // The step of maximisation. The blocks cover each point `cover` times.
  // Returns how many numbers, in effect, it has fitted to the noise.
  double learn(const ClassSums& sums, double v, double cover) {
    const double unrelated = std::min(1.0, kIndependentShifts / cover);
    // One block of the old variances holds an empty class where it was.
    const PerFrequency<double> mean = (sums.energy + power / v + 1).colwise() / (sums.count + 1);
    const PerClass<double> scatter = (2 / (sums.count * unrelated + 1)).sqrt();
    PerClass<double> fitted = PerClass<double>::Zero();
    for (Eigen::Index q = 1; q < mean.cols(); ++q) {
      for (Eigen::Index k = 0; k < mean.rows(); ++k) {
        power(k, q) = v * power_above_noise(mean(k, q), scatter[k]);
        fitted[k] += (mean(k, q) > 1 + scatter[k] ? 1 : 0) / mean(k, q);
      }
    }
    hidden = kHiddenPower * scatter;
    learned_at = v;
    weight = (sums.count + 1) / (sums.count + 1).sum();
    return (sums.count > cover).select(fitted, 0).sum() * 2 / std::min(cover, kIndependentShifts);
  }
};

// What a sweep reads of the classes, at one variance of the noise.
template <class T>
struct Filters {
  PerClass<T> log_weight;  // Less ½ Σ log V.
  PerFrequency<T> gain;

  Filters(const Classes& classes, double v) : gain(classes.gain(v).cast<T>()) {
    const Eigen::Array<T, kClasses, kBlockPoints> logarithms = gain.max(T{1e-30}).log();
    const PerClass<double> evidence =
        classes.weight.log() +
        logarithms.template rightCols<kBlockPoints - 1>().template cast<double>().rowwise().sum() /
            2;
    log_weight = (evidence - evidence.maxCoeff()).template cast<T>();
  }
};

// All that is learned of one image. It starts as zeros.
template <size_t Parts>
struct Mixture {
  // From the phase of a block's mean to the direction in which its points vary most.
  double turn;
  std::array<Classes, Parts> parts;

  // Whether it has been learned, and under not much more noise, which would have hidden detail.
  bool holds_at(double v) const { return parts[0].learned_at > 0 && parts[0].learned_at < 4 * v; }

  // The blocks' means have one variance in every class and part.
  void learn_means(double energy, double v) {
    for (Classes& part : parts) part.power.col(0).setConstant(v * std::max(energy - 1, 1e-3));
  }
};

// The turn that would leave two parts uncorrelated, if they clearly are not. The sums are over that
// many coefficients of each.
inline double principal_angle(double first, double second, double cross, double values,
                              double cover) {
  const double least = std::max(4 * std::sqrt(values * std::max(cover, kIndependentShifts)),
                                0.15 * (first + second - 2 * values));
  if (!(std::abs(cross) > least)) return 0;
  return std::atan(2 * cross / (first == second ? 1e-30 : first - second)) / 2;
}

}  // namespace unsquare
