// Fienup's iterations on one pattern, with a support that follows the estimate.
#pragma once

#include <memory>
#include <span>
#include <string_view>

#include "unsquare/buffer.hpp"
#include "unsquare/operators/choose_layout.hpp"

namespace unsquare {

// Some steps, and then perhaps a new support. With p the nearest signal to u that fits the pattern,
// a step is u ← s · p + (1 - s) · other, for a support s between zero and one. All the fields are
// doubles, so that a table is a NumPy array.
struct Leg {
  double steps;
  double beta;      // Fienup's hybrid input-output has other = u - beta · p. Zero means other = 0.
  double momentum;  // Nesterov's extrapolation, which suits only a beta of zero.
  double values;    // What the object may be: 0 complex, 1 real, 2 not negative.
  double floor;     // Added to both intensities before their roots are compared.
  // The new support is q⁴ / (1 + q⁴), where q is |p|, blurred by this many points, over the larger
  // of `share` of its peak and `contrast` times its mean outside. A blur of zero keeps the old one.
  double blur, share, contrast;
};

template <class T>
class Reflections {
 public:
  // One start, in the user's order.
  struct State {
    T* iterate;  // u, interleaved.
    T* support;  // s.
  };

  // Any intensity between `least` and `most` fits. No support leaves `allowed`.
  Reflections(const Shape& shape, const T* least, const T* most, const T* allowed,
              Transform transform);

  std::string_view layout() const { return layout_->name(); }
  size_t points() const { return points_; }
  // Returns the misfit of the last u that was projected: its squared distance from the pattern.
  double run(const State& state, std::span<const Leg> legs) const;

 private:
  class Run;

  size_t points_;
  std::unique_ptr<const Layout<T>> layout_;
  Buffer<Pack<T>> ones_;
  Buffer<Pack<T>> bounds_;      // The least in the real parts, and the most in the imaginary ones.
  Buffer<Vec<T>> frequencies_;  // Squared, in radians for each point.
  Buffer<Vec<T>> allowed_;
};

}  // namespace unsquare
