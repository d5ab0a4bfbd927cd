#include "unsquare/lone/reflections.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numbers>
#include <vector>

namespace unsquare {
namespace {

// In row-major order, with the zero frequency first.
template <class T>
std::vector<T> squared_frequencies(const Shape& shape) {
  std::vector<T> squares{0};
  for (const size_t length : shape) {
    std::vector<T> finer;
    finer.reserve(squares.size() * length);
    const T step = 2 * std::numbers::pi_v<T> / static_cast<T>(length);
    for (const T square : squares) {
      for (size_t k = 0; k < length; ++k) {
        const T frequency = step * static_cast<T>(std::min(k, length - k));
        finer.push_back(square + frequency * frequency);
      }
    }
    squares = std::move(finer);
  }
  return squares;
}

// A real array, in the order of the signal's strips.
template <class T>
Buffer<Vec<T>> read_real(const Layout<T>& layout, const T* values) {
  const size_t length = layout.sizes().signal_length;
  Buffer<Vec<T>> image(layout.sizes().signal_strips * length);
  const auto packs = Buffer<Pack<T>>::zeros(length);
  for (size_t strip = 0; strip < layout.sizes().signal_strips; ++strip) {
    layout.read(strip, values, true, 1, packs.data());
    for (size_t i = 0; i < length; ++i) image[strip * length + i] = packs[i].re;
  }
  return image;
}

}  // namespace

template <class T>
Reflections<T>::Reflections(const Shape& shape, const T* least, const T* most, const T* allowed,
                            Transform transform)
    : points_(product(shape)),
      layout_(choose_layout<T>({shape, shape, false}, transform)),
      ones_(layout_->sizes().signal_length),
      bounds_(layout_->sizes().pattern_strips * layout_->sizes().pattern_length),
      frequencies_(bounds_.size()),
      allowed_(read_real(*layout_, allowed)) {
  std::fill_n(ones_.data(), ones_.size(), Pack<T>{Vec<T>{} + 1, Vec<T>{}});
  const std::vector<T> squares = squared_frequencies<T>(shape);
  const size_t length = layout_->sizes().pattern_length;
  Places<T> places;
  for (size_t pack = 0; pack < bounds_.size(); ++pack) {
    layout_->locate(pack / length, pack % length, places);
    bounds_[pack] = {gather_lanes<1>(least, places, T{0}), gather_lanes<1>(most, places, T{0})};
    frequencies_[pack] = gather_lanes<1>(squares.data(), places, T{0});
  }
}

// One start on one thread, kept in the layout's order from its first leg to its last.
template <class T>
class Reflections<T>::Run {
 public:
  Run(const Reflections& owner, const State& state)
      : owner_(owner),
        layout_(*owner.layout_),
        sizes_(layout_.sizes()),
        length_(sizes_.signal_length),
        scale_(1 / std::sqrt(static_cast<T>(owner.points_))),
        support_(read_real(layout_, state.support)),
        iterate_(Buffer<Pack<T>>::zeros(support_.size())),
        estimate_(Buffer<Pack<T>>::zeros(support_.size())),
        plane_(Buffer<Pack<T>>::zeros(layout_.plane_size())),
        strip_(Buffer<Pack<T>>::zeros(length_)),
        work_(Buffer<Pack<T>>::zeros(sizes_.work)) {
    for (size_t strip = 0; strip < sizes_.signal_strips; ++strip) {
      layout_.read(strip, state.iterate, false, 1, &iterate_[strip * length_]);
    }
  }

  double take(const Leg& leg) {
    if (leg.values == 0) take_steps<false, false>(leg);
    if (leg.values == 1) take_steps<true, false>(leg);
    if (leg.values == 2) take_steps<true, true>(leg);
    if (leg.blur > 0) wrap(leg);
    return misfit_;
  }

  void write(const State& state) {
    for (size_t strip = 0; strip < sizes_.signal_strips; ++strip) {
      const size_t first = strip * length_;
      layout_.write(strip, &iterate_[first], 1, false, state.iterate, false);
      for (size_t i = 0; i < length_; ++i) strip_[i] = {support_[first + i], Vec<T>{}};
      layout_.write(strip, strip_.data(), 1, false, state.support, true);
    }
  }

 private:
  Work<T> work() { return {work_.data(), prefetcher_}; }
  Codes<T> ones() const { return {owner_.ones_.data(), nullptr}; }

  void spread(size_t strip, const Pack<T>* values) {
    layout_.spread(strip, values, ones(), work(), plane_.data());
  }

  void collect(size_t strip) {
    // The last strip may be short, and then the layout leaves the rest as it was.
    if (strip + 1 == sizes_.signal_strips) std::fill_n(strip_.data(), length_, Pack<T>{});
    layout_.collect(strip, plane_.data(), ones(), work(), false, strip_.data());
  }

  // Multiplies the spectrum, which is not normalised, by gain(its pack, that pack's index).
  template <class Gain>
  void filter(Gain gain) {
    for (size_t strip = 0; strip < sizes_.pattern_strips; ++strip) {
      Pack<T>* const z = &plane_[strip * sizes_.pattern_stride];
      const auto rewrite = [&gain, z, first = strip * sizes_.pattern_length](Range range) {
        const Gain local = gain;  // Which stores through z cannot change.
        for (size_t i = range.begin; i < range.end; ++i) z[i] = z[i] * local(z[i], first + i);
      };
      layout_.round_trip(strip, z, work(), std::cref(rewrite));
    }
  }

  template <bool Measured>
  void fit_pattern(T floor) {
    Vec<T> misfit{};
    filter([&misfit, bounds = owner_.bounds_.data(), square = scale_ * scale_,
            floor = std::max(floor, T{1e-20})](const Pack<T>& z, size_t i) UNSQUARE_INLINE_LAMBDA {
      const Vec<T> intensity = z.norm() * square;
      const Vec<T> wanted = at_most(at_least(intensity, bounds[i].re), bounds[i].im);
      const Vec<T> ratio = square_root(at_least(wanted + floor, T{0}) / (intensity + floor));
      if constexpr (Measured) misfit += (intensity + floor) * (ratio - 1) * (ratio - 1);
      return ratio * square;
    });
    misfit_ = sum_lanes(misfit);
  }

  template <bool Real, bool Positive>
  void take_steps(const Leg& leg) {
    const auto steps = static_cast<size_t>(leg.steps);
    for (size_t strip = 0; steps > 0 && strip < sizes_.signal_strips; ++strip) {
      spread(strip, &iterate_[strip * length_]);
    }
    for (size_t step = 0; step < steps; ++step) {
      const bool last = step + 1 == steps;
      const auto floor = static_cast<T>(leg.floor);
      last ? fit_pattern<true>(floor) : fit_pattern<false>(floor);
      // One sweep ends this transform and begins the next, while the strip is in cache.
      for (size_t strip = 0; strip < sizes_.signal_strips; ++strip) {
        collect(strip);
        update<Real, Positive>(leg, strip * length_, step == 0, last);
        if (!last) spread(strip, &iterate_[strip * length_]);
      }
    }
  }

  template <bool Real, bool Positive>
  void update(const Leg& leg, size_t offset, bool first, bool last) {
    const T keep = leg.beta == 0 ? 0 : 1;
    const auto beta = static_cast<T>(leg.beta);
    const bool extrapolated = leg.momentum != 0;
    const auto momentum = static_cast<T>(first || last ? 0 : leg.momentum);
    const Vec<T>* const support = &support_[offset];
    const Pack<T>* const fitted = strip_.data();
    Pack<T>* const u = &iterate_[offset];
    Pack<T>* const before = &estimate_[offset];
    for (size_t i = 0, length = length_; i < length; ++i) {
      const Pack<T> p{fitted[i].re, Real ? Vec<T>{} : fitted[i].im};
      const Vec<T> inside = Positive ? (p.re > 0 ? support[i] : Vec<T>{}) : support[i];
      const Pack<T> other = u[i] * keep - p * beta;
      Pack<T> next = p * inside + other * (1 - inside);
      if constexpr (Real) next.im = Vec<T>{};
      if (extrapolated) next = next + (next - std::exchange(before[i], next)) * momentum;
      u[i] = next;
      if (last) before[i] = p;
    }
  }

  // Marchesini's shrink-wrap.
  void wrap(const Leg& leg) {
    for (size_t strip = 0; strip < sizes_.signal_strips; ++strip) {
      for (size_t i = 0; i < length_; ++i) {
        strip_[i] = {square_root(estimate_[strip * length_ + i].norm()), Vec<T>{}};
      }
      spread(strip, strip_.data());
    }
    // exp(-a) ≈ (1 - a/16)¹⁶, which is cut off before it reaches the denormal numbers.
    filter([squares = owner_.frequencies_.data(), a = static_cast<T>(leg.blur * leg.blur / 32)](
               const Pack<T>& /*z*/, size_t i) UNSQUARE_INLINE_LAMBDA {
      Vec<T> gain = at_least(1 - a * squares[i], T{0.3});
      unroll<4>([&](auto /*squaring*/) UNSQUARE_INLINE_LAMBDA { gain *= gain; });
      return gain;
    });
    Vec<T> largest{};
    Vec<T> outside{};
    Vec<T> inside{};
    for (size_t strip = 0; strip < sizes_.signal_strips; ++strip) {
      collect(strip);
      for (size_t i = 0, at = strip * length_; i < length_; ++i, ++at) {
        outside += strip_[i].re * (1 - support_[at]);
        inside += support_[at];
        support_[at] = strip_[i].re * owner_.allowed_[at];
        largest = at_least(support_[at], largest);
      }
    }
    const double peak = std::ranges::max(std::bit_cast<std::array<T, kLanes<T>>>(largest));
    const double empty = std::max(static_cast<double>(owner_.points_) - sum_lanes(inside), 1.0);
    const double level = std::max(leg.share * peak, leg.contrast * sum_lanes(outside) / empty);
    const auto inverse = static_cast<T>(1 / std::max(std::min(level, peak / 2), peak * 1e-15));
    for (size_t i = 0; i < support_.size(); ++i) {
      const Vec<T> q = support_[i] * inverse;
      const Vec<T> square = at_most(q * q, T{1e6});
      support_[i] = q > T{0.01} ? square * square / (1 + square * square) : Vec<T>{};
    }
  }

  const Reflections& owner_;
  const Layout<T>& layout_;
  const Layout<T>::Sizes& sizes_;
  size_t length_;
  T scale_;
  Buffer<Vec<T>> support_;
  Buffer<Pack<T>> iterate_, estimate_, plane_, strip_, work_;
  Prefetcher prefetcher_;
  double misfit_ = 0;
};

template <class T>
double Reflections<T>::run(const State& state, std::span<const Leg> legs) const {
  Run start(*this, state);
  double misfit = 0;
  for (const Leg& leg : legs) misfit = start.take(leg);
  start.write(state);
  return misfit;
}

template class Reflections<float>;
template class Reflections<double>;

}  // namespace unsquare
