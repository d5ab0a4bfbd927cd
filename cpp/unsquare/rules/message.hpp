// The measurements' half of a G-VAMP iteration.
//
// The message to the channel is ω, with variance V, and the posterior mean is (1 + s) ω with a real
// gain s. Every Onsager and damping term of the next message is a multiple of ω or of sω, so
//     ω ← push · z + (keep + keep_gain · s) ω,   s ← posterior(y, ω, V),   z ← (echo + reach · s) ω
// is the whole step, and three numbers for each measurement are its whole state. Without that
// state, z is taken to be ω already.
#pragma once

#include <limits>

#include "unsquare/channels/phase.hpp"
#include "unsquare/channels/saturated.hpp"
#include "unsquare/passing/scalars.hpp"
#include "unsquare/rules/rule.hpp"

namespace unsquare {

template <class T>
struct MessageState {
  Measurements<T> data;             // Where there is none, the message is left as it is.
  Packed<T> real, imaginary, gain;  // May be null.
  Packed<const T> parameters;       // Of the channel, beyond its noise.
};

// In place of a channel that the core does not know: `y` holds the posterior mean's modulus.
template <class T>
struct GivenPosterior : Setting<T> {
  UNSQUARE_INLINE Moments<T> operator()(Values<T> y, Values<T> /*modulus*/) const {
    return {y, Values<T>{} + this->variance};
  }
};

// Its sums are MessageSums. It reads each item's scalars anew whenever it is applied.
template <class T>
class MessageRule : public Rule<T> {
 public:
  explicit MessageRule(MessageScalars* scalars) : scalars_(scalars) {}

  size_t sum_count() const final { return sizeof(MessageSums) / sizeof(double); }
  MessageScalars& scalars(size_t item) const { return scalars_[item]; }

 private:
  MessageScalars* scalars_;
};

template <class T, class Posterior>
class Message final : public MessageRule<T> {
 public:
  Message(MessageState<T> state, MessageScalars* scalars, bool real)
      : MessageRule<T>(scalars), state_(state), real_(real) {}

  void apply(std::span<Pack<T>> z, size_t item, size_t first, double* sums) const override {
    const MessageScalars& step = this->scalars(item);
    const auto push = static_cast<T>(step.push);
    const auto keep = static_cast<T>(step.keep);
    const auto keep_gain = static_cast<T>(step.keep_gain);
    const auto echo = static_cast<T>(step.echo);
    const auto reach = static_cast<T>(step.reach);
    const Posterior posterior{{static_cast<T>(step.assumed), static_cast<T>(step.noise), real_,
                               state_.parameters.at(item, 0)}};
    const T* const y = state_.data.y.at(item, first);
    const T* const saturated = state_.data.flags(item, first);
    const bool stored = state_.real.data != nullptr;
    T* const real = stored ? state_.real.at(item, first) : nullptr;
    T* const imaginary = stored ? state_.imaginary.at(item, first) : nullptr;
    T* const gains = stored ? state_.gain.at(item, first) : nullptr;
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
        Pack<T> next = omega;
        if (stored) {
          const Pack<T> before{load(real + at), load(imaginary + at)};
          omega = next = next * push + before * (keep + keep_gain * load(gains + at));
          store(real + at, next.re);
          store(imaginary + at, next.im);
        }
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
        if (stored) store(gains + at, gain.parts[i]);
        omega = omega * (echo + reach * gain.parts[i]);
      });
    }
    sums[0] += sum_lanes(falls);
    sums[1] += sum_lanes(moves);
    sums[2] += sum_lanes(outward);
  }

  void prefetch(Prefetcher& prefetcher, size_t item, size_t first, size_t count) const override {
    prefetcher.add(state_.data.y.region(item, first, count));
    if (state_.real.data == nullptr) return;
    for (const Packed<T>& part : {state_.real, state_.imaginary, state_.gain}) {
      prefetcher.add(part.region(item, first, count));
    }
  }

 private:
  MessageState<T> state_;
  bool real_;
};

}  // namespace unsquare
