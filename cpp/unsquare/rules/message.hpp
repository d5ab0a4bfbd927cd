// The measurements' half of a G-VAMP iteration.
//
// The message to the channel is ω, with variance V, and the posterior mean is (1 + s) ω with a real
// gain s. Every Onsager and damping term of the next message is a multiple of ω or of sω, so
//     ω ← push · z + (keep + keep_gain · s) ω,   s ← posterior(y, ω, V),   z ← (1 + reach · s) ω
// is the whole step, and three numbers for each measurement are its whole state.
#pragma once

#include <algorithm>
#include <array>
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
};

// In place of a channel that the core does not know: `y` holds the posterior mean's modulus.
template <class T>
struct GivenPosterior : Setting<T> {
  UNSQUARE_INLINE Moments<T> operator()(Vec<T> y, Vec<T> /*modulus*/) const {
    return {y, Vec<T>{} + this->variance};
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
    const Posterior posterior{{static_cast<T>(step.variance), static_cast<T>(step.noise), real_}};
    const T* const y = state_.data.y.at(item, first);
    const T* const saturated = state_.data.flags(item, first);
    T* const real = state_.real.at(item, first);
    T* const imaginary = state_.imaginary.at(item, first);
    T* const gains = state_.gain.at(item, first);
    Vec<T> falls{};
    Vec<T> moves{};
    Vec<T> outward{};
    // In three short loops over a few packs: the processor cannot overlap the turns of a long one.
    constexpr size_t kRun = 16;
    std::array<Vec<T>, kRun> moduli, shifts;
    for (size_t done = 0; done < z.size(); done += kRun) {
      const auto for_each = [&](auto body) UNSQUARE_INLINE_LAMBDA {
        for (size_t i = 0; i < std::min(kRun, z.size() - done); ++i) {
          body(z[done + i], moduli[i], shifts[i], (done + i) * kLanes<T>);
        }
      };
      for_each([&](Pack<T>& omega, Vec<T>& modulus, Vec<T>&, size_t at) UNSQUARE_INLINE_LAMBDA {
        const Pack<T> before{load(real + at), load(imaginary + at)};
        const Pack<T> next = omega * push + before * (keep + keep_gain * load(gains + at));
        omega = next;
        store(real + at, next.re);
        store(imaginary + at, next.im);
        modulus = at_least(square_root(next.norm()), T{1e-15});
      });
      for_each([&](Pack<T>&, Vec<T> modulus, Vec<T>& move, size_t at) UNSQUARE_INLINE_LAMBDA {
        const Vec<T> measured = load(y + at);
        const auto valid = is_number(measured);
        Moments<T> moments = posterior(valid ? measured : Vec<T>{}, modulus);
        if (saturated != nullptr) [[unlikely]] {
          moments = either<T>(load(saturated + at) != 0, [&] {
            return at_least_as_bright(measured, modulus, posterior);
          }, [&] { return moments; });
        }
        move = valid ? moments.modulus - modulus : Vec<T>{};
        falls += valid ? posterior.variance - moments.variance : Vec<T>{};
      });
      for_each([&](Pack<T>& omega, Vec<T> modulus, Vec<T> move, size_t at) UNSQUARE_INLINE_LAMBDA {
        const Vec<T> gain = move / modulus;
        moves += move * move;
        outward += move * modulus;
        store(gains + at, gain);
        omega = omega * (1 + reach * gain);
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
