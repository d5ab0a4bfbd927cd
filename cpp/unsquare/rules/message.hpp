// The measurements' half of a G-VAMP iteration.
//
// The message to the channel is ω, with variance V, and the posterior mean is (1 + s) ω with a real
// gain s. Every Onsager and damping term of the next message is a multiple of ω or of sω, so
//     ω ← push · z + (keep + keep_gain · s) ω,   s ← posterior(y, ω, V),   z ← (1 + reach · s) ω
// is the whole step, and three numbers for each measurement are its whole state.
#pragma once

#include <limits>
#include <vector>

#include "unsquare/channels/phase.hpp"
#include "unsquare/channels/saturated.hpp"
#include "unsquare/rules/rule.hpp"

namespace unsquare {

struct MessageStep {
  double push, keep, keep_gain, reach, variance, noise;
};

template <class T>
struct MessageState {
  Measurements<T> data;  // Where there is none, the message is left as it is.
  Packed<T> real, imaginary, gain;
  Packed<const T> parameters;  // Of the channel, beyond its noise.
};

// In place of a channel that the core does not know: `y` holds the posterior mean's modulus.
template <class T>
struct GivenPosterior : Setting<T> {
  UNSQUARE_INLINE Moments<T> operator()(Values<T> y, Values<T> /*modulus*/) const {
    return {y, Values<T>{} + this->variance};
  }
};

// The sums, over the measurements, are of V less the posterior variance, |sω|² and s|ω|².
template <class T, class Posterior>
class Message final : public Rule<T> {
 public:
  Message(MessageState<T> state, std::vector<MessageStep> steps, bool real)
      : state_(state), steps_(std::move(steps)), real_(real) {}

  size_t sum_count() const override { return 3; }

  void apply(std::span<Pack<T>> z, size_t item, size_t first, double* sums) const override {
    const MessageStep& step = steps_[item];
    const auto push = static_cast<T>(step.push);
    const auto keep = static_cast<T>(step.keep);
    const auto keep_gain = static_cast<T>(step.keep_gain);
    const auto reach = static_cast<T>(step.reach);
    const Posterior posterior{{static_cast<T>(step.variance), static_cast<T>(step.noise), real_,
                               state_.parameters.at(item, 0)}};
    const T* const y = state_.data.y.at(item, first);
    const T* const saturated = state_.data.flags(item, first);
    T* const real = state_.real.at(item, first);
    T* const imaginary = state_.imaginary.at(item, first);
    T* const gains = state_.gain.at(item, first);
    Vec<T> falls{};
    Vec<T> moves{};
    Vec<T> outward{};
    for (size_t done = 0; done < z.size(); done += kAbreast) {
      // Parts past the end of z stay as they begin, with no measurement.
      const auto for_each = [&](auto body) UNSQUARE_INLINE_LAMBDA {
        unroll<kAbreast>([&](auto i) UNSQUARE_INLINE_LAMBDA {
          if (done + i < z.size()) body(i, z[done + i], (done + i) * kLanes<T>);
        });
      };
      Values<T> modulus = Values<T>{} + 1;
      Values<T> measured = Values<T>{} + std::numeric_limits<T>::quiet_NaN();
      for_each([&](size_t i, Pack<T>& omega, size_t at) UNSQUARE_INLINE_LAMBDA {
        const Pack<T> before{load(real + at), load(imaginary + at)};
        const Pack<T> next = omega * push + before * (keep + keep_gain * load(gains + at));
        omega = next;
        store(real + at, next.re);
        store(imaginary + at, next.im);
        modulus.parts[i] = at_least(square_root(next.norm()), T{1e-15});
        measured.parts[i] = load(y + at);
      });
      const auto valid = is_number(measured);
      Moments<T> moments = posterior(where(valid, measured, {}), modulus);
      if (saturated != nullptr) [[unlikely]] {
        Values<T> flags{};
        for_each([&](size_t i, Pack<T>&, size_t at) { flags.parts[i] = load(saturated + at); });
        moments = either<T>(flags > 0, [&] {
          return at_least_as_bright<T>(measured, modulus, posterior);
        }, [&] { return moments; });
      }
      const Values<T> move = where(valid, moments.modulus - modulus, {});
      const Values<T> fall = where(valid, posterior.variance - moments.variance, {});
      const Values<T> gain = move / modulus;
      for_each([&](size_t i, Pack<T>& omega, size_t at) UNSQUARE_INLINE_LAMBDA {
        falls += fall.parts[i];
        moves += move.parts[i] * move.parts[i];
        outward += move.parts[i] * modulus.parts[i];
        store(gains + at, gain.parts[i]);
        omega = omega * (1 + reach * gain.parts[i]);
      });
    }
    sums[0] += sum_lanes(falls);
    sums[1] += sum_lanes(moves);
    sums[2] += sum_lanes(outward);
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
