// What G-VAMP knows of one item beside its arrays, and how the channel's step revises that.
#pragma once

#include <algorithm>
#include <cmath>

namespace unsquare {

// The message to the channel is ω, and the posterior mean is ẑ = (1 + s) ω with a real gain s.
struct MessageScalars {
  // A rule that keeps ω renews it first: ω ← push · z + (keep + keep_gain · s) ω.
  double push, keep, keep_gain;
  // The rule sends back (echo + reach · s) ω.
  double echo, reach;
  double assumed;  // The variance of z about ω that the posterior is taken with.
  double noise;    // The channel's first parameter.

  double variance;    // V, the part of `assumed` that is the error of ω.
  double excess;      // The rest: noise on z that the channel does not account for.
  double most_noise;  // If `noise` is a learned gain, the most that y bears out; or else zero.
  double outward;     // The share to take of the part of ẑ − ω that only rescales ω.

  // The channel's message is r = (1 + shift) ω + reach · (ẑ − ω), with this variance.
  double shift, r_variance;
};

// Over the measurements of one group.
struct MessageSums {
  double fall;     // Of the variance, from `assumed` to the posterior's.
  double moved;    // |ẑ − ω|²
  double outward;  // Re (ẑ − ω) ω̄
};

struct Weighing {
  double measurements;  // In one group.
  double parts;         // The real numbers in each z.
  double least_variance;
  // Above about this variance, the one that is predicted counts for more than the one that is seen.
  double trusted_below;
  // The share of `excess` that each step learns anew.
  double learning_rate;
};

// Unlike std::clamp, it takes bounds in either order of size, and keeps NaN.
inline double clip(double value, double least, double most) {
  return std::min(std::max(value, least), most);
}

// The fit shows a learned gain better than the dark values did, up to their limit. `misfit` is
// below one if the noise is less than was assumed.
inline void revise_gain(MessageScalars& s, double misfit, double parts) {
  const double worth = parts / 4;  // The variance of noise on z that a unit of gain stands for.
  s.noise *= std::pow(misfit, worth * s.noise / (worth * s.noise + s.variance));
  if (s.variance >= worth * s.most_noise) return;
  const double taken = clip(worth * (s.most_noise - s.noise), 0, s.excess / 2);
  s.noise += taken / worth;
  s.excess -= taken;
}

// Finds the channel's message r = (ẑ − αω)/(1 − α), where α is the posterior's divergence.
// `power` is the mean of |z|² in the group.
inline void weigh(MessageScalars& s, const MessageSums& sums, const Weighing& weighing,
                  double power = 1) {
  const double fall = sums.fall / (weighing.measurements * s.assumed);
  const double moved = sums.moved / (weighing.measurements * s.assumed);
  // For a true variance, 1 − α is also `moved`. Half of it bounds 1 − α when ω is overfitted, as a
  // spectral start is.
  const double alpha = clip(std::min(1 - fall, std::max(1 - moved / 2, 0.5)), 1e-3, 1 - 1e-6);
  s.reach = 1 / (1 - alpha);
  s.shift = (s.outward - 1) * s.reach * sums.outward / (weighing.measurements * power);

  // So the two measure the variance, and what the prediction lacks is noise. While the variance is
  // large that measurement is unstable, and the prediction stands.
  const double size = s.assumed / (weighing.trusted_below * power);
  const double ratio = std::pow(clip(moved * s.reach, 0.01, 100), 1 / (1 + size * size));
  const double seen = clip(s.assumed * ratio, weighing.least_variance * power, power);
  s.excess = seen * std::lerp(std::min(s.excess / s.assumed, 1.0),
                              std::max(1 - s.variance / seen, 0.0), weighing.learning_rate);
  s.variance = seen - s.excess;
  s.r_variance = seen * alpha * s.reach + s.excess;
  if (s.most_noise > 0) revise_gain(s, std::min(seen / s.assumed, 1.0), weighing.parts);
}

}  // namespace unsquare
