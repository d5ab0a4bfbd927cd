// The measurements' half of a G-VAMP iteration.
//
// The message to the channel is ω, with variance V, and the posterior mean is (1 + s) ω with a real
// gain s. Every Onsager and damping term of the next message is a multiple of ω or of sω, so
//     ω ← z + (keep + keep_gain · s) ω,   then   s ← posterior(y, ω, V),   z ← (1 + reach · s) ω
// is the whole step, and three numbers for each measurement are its whole state.
#pragma once

#include <limits>
#include <vector>

#include "unsquare/channels/phase.hpp"
#include "unsquare/channels/saturated.hpp"
#include "unsquare/rules/rule.hpp"

namespace unsquare {

struct MessageStep {
  double keep, keep_gain, reach, variance, noise;
};

template <class T>
struct MessageState {
  Measurements<T> data;  // Where there is none, the message is left as it is.
  Packed<T> real, imaginary, gain;
};

// In place of a channel that the core does not know: `y` holds the posterior mean's modulus.
template <class T>
struct GivenPosterior : Setting<T> {
  UNSQUARE_INLINE Moments<T> operator()(Vec<T> y, Vec<T> /*modulus*/) const {
    return {y, Vec<T>{} + this->variance};
  }
};

// The sums, over the measurements, are of V less the posterior variance, and of |sω|².
template <class T, class Posterior>
class Message final : public Rule<T> {
 public:
  Message(MessageState<T> state, std::vector<MessageStep> steps, bool real)
      : state_(state), steps_(std::move(steps)), real_(real) {}

  size_t sum_count() const override { return 2; }

  void apply(std::span<Pack<T>> z, size_t item, size_t first, double* sums) const override {
    const MessageStep& step = steps_[item];
    const auto keep = static_cast<T>(step.keep);
    const auto keep_gain = static_cast<T>(step.keep_gain);
    const auto reach = static_cast<T>(step.reach);
    const Posterior posterior{{static_cast<T>(step.variance), static_cast<T>(step.noise), real_}};
    const T* const y = state_.data.y.at(item, first);
    const T* const saturated = state_.data.flags(item, first);
    T* const real = state_.real.at(item, first);
    T* const imaginary = state_.imaginary.at(item, first);
    T* const gains = state_.gain.at(item, first);
    Vec<T> falls{};
    Vec<T> moves{};
    for (size_t i = 0, at = 0; i < z.size(); ++i, at += kLanes<T>) {
      const Pack<T> before{load(real + at), load(imaginary + at)};
      const Pack<T> omega = z[i] + before * (keep + keep_gain * load(gains + at));
      const Vec<T> modulus = at_least(square_root(omega.norm()), T{1e-15});
      const Vec<T> measured = load(y + at);
      const auto valid = measured == measured;  // NOLINT(misc-redundant-expression)
      Moments<T> moments = posterior(valid ? measured : Vec<T>{}, modulus);
      if (saturated != nullptr) [[unlikely]] {
        moments = either<T>(load(saturated + at) != 0, [&] {
          return at_least_as_bright(measured, modulus, posterior);
        }, [&] { return moments; });
      }
      const Vec<T> move = valid ? moments.modulus - modulus : Vec<T>{};
      const Vec<T> gain = move / modulus;
      falls += valid ? posterior.variance - moments.variance : Vec<T>{};
      moves += move * move;
      store(real + at, omega.re);
      store(imaginary + at, omega.im);
      store(gains + at, gain);
      z[i] = omega * (1 + reach * gain);
    }
    sums[0] += sum_lanes(falls);
    sums[1] += sum_lanes(moves);
  }

  void prefetch(Prefetcher& prefetcher, size_t item, size_t first, size_t count) const override {
    prefetcher.add(state_.data.y.region(item, first, count));
    for (const Packed<T>& part : {state_.real, state_.imaginary, state_.gain}) {
      prefetcher.add(part.region(item, first, count));
    }
  }

 private:
  MessageState<T> state_;
  std::vector<MessageStep> steps_;
  bool real_;
};

}  // namespace unsquare
