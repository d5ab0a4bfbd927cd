#include "unsquare/passing/in_turn.hpp"

#include <algorithm>
#include <cmath>
#include <optional>
#include <stdexcept>

#include "unsquare/operators/sweeps.hpp"
#include "unsquare/threads.hpp"

namespace unsquare {

// Of the mean power. The variances of a fainter pattern would leave the range of single precision.
constexpr double kDark = 1e-12;

// The wave that a pattern's channel is given is m x − onsager · (u − m x).
template <class T>
struct InTurn<T>::Starting {
  size_t mask;
  double onsager;  // β/(1 − β)
  double variance;
};

template <class T>
struct InTurn<T>::Ending {
  Starting begun;
  double shift, reach;
  double before, after;  // The pattern's precision.
};

template <class T>
InTurn<T>::InTurn(const Diffraction<T>& masks, size_t items, const T* profile,
                  const Settings& settings)
    : masks_(masks),
      layout_(masks.layout()),
      profile_(profile),
      settings_(settings),
      lights_(masks.masks().sampled_light() * settings.scale * settings.scale),
      sampled_profile_(Eigen::ArrayXd::Ones(lights_.rows())),
      powers_(lights_.colwise().mean().transpose()),
      packs_(items * (masks.mask_count() + 1) * image_size()),
      precisions_(masks.masks().even() ? 0 : items * image_size()) {
  for (Eigen::Index i = 0; profile != nullptr && i < lights_.rows(); ++i) {
    sampled_profile_[i] = profile[masks.masks().sampled_point(static_cast<size_t>(i))];
  }
  for (size_t mask = 0; mask < masks.mask_count(); ++mask) {
    if (powers_[as_index(mask)] > kDark) lit_.push_back(mask);
  }
  if (lit_.empty()) throw std::invalid_argument("expected masks that pass some light");
  for (size_t item = 0; item < items; ++item) {
    Pack<T>* const x = &packs_[item * (masks.mask_count() + 1) * image_size()];
    items_.push_back({x, x + image_size(),
                      masks.masks().even() ? nullptr : &precisions_[item * image_size()],
                      Eigen::VectorXd::Zero(as_index(masks.mask_count())),
                      std::vector<LastTurn>(masks.mask_count()), 1});
  }
}

template <class T>
void InTurn<T>::keep(std::span<const size_t> items) {
  std::vector<Item> kept;
  kept.reserve(items.size());
  for (const size_t item : items) kept.push_back(items_[item]);
  items_ = std::move(kept);
}

template <class T>
template <class Body>
void InTurn<T>::for_each_item(size_t count, size_t threads, Body body) const {
  // Threads meet twice for each pattern, so it is one pattern that must be worth sharing.
  masks_.for_each_item(count, threads, masks_.cost() / masks_.mask_count(), 1, body);
}

template <class T>
void InTurn<T>::take_prior(std::span<const size_t> items, const T* x, const double* precisions,
                           size_t threads) {
  for_each_item(items.size(), threads, [&](Diffraction<T>::Sweeps& sweeps, size_t row) {
    Item& item = items_[items[row]];
    item.prior = precisions[row];
    sweeps.for_each_signal_strip([&](size_t strip, Pack<T>* profile, Pack<T>* /*work*/) {
      layout_.read(strip, x + row * signal_stride(), real(), 1, item.x + strip * length());
      if (item.precision == nullptr) return;
      Vec<T>* const precision = item.precision + strip * length();
      if (profile_ != nullptr) layout_.read(strip, profile_, true, 1, profile);
      for (size_t i = 0; i < length(); ++i) {
        precision[i] =
            (profile_ == nullptr ? Vec<T>{} + 1 : profile[i].re) * static_cast<T>(item.prior);
      }
      for (size_t mask = 0; mask < masks_.mask_count(); ++mask) {
        const auto p = static_cast<T>(item.patterns[as_index(mask)]);
        masks_.masks()
            .codes(mask, strip)
            .visit([&, count = length(), scale = settings_.scale](auto code) {
          for (size_t i = 0; p > 0 && i < count; ++i) precision[i] += p * (code(i) * scale).norm();
        });
      }
    });
  });
}

template <class T>
void InTurn<T>::gather(std::span<const size_t> items, T* data, size_t threads) const {
  const size_t masks = masks_.mask_count();
  for_each_item(items.size(), threads, [&](Diffraction<T>::Sweeps& sweeps, size_t row) {
    const Item& item = items_[items[row]];
    sweeps.for_each_signal_strip([&](size_t strip, Pack<T>* total, Pack<T>* work) {
      // The real parts add up the light as each pattern's precision weighs it, the others plainly.
      Pack<T>* const light = work;
      const bool even = item.precision == nullptr;
      std::fill_n(total, length(), Pack<T>{});
      if (!even) std::fill_n(light, length(), Pack<T>{});
      for (size_t mask = 0; mask < masks; ++mask) {
        const auto share = static_cast<T>(item.patterns[as_index(mask)] / item.patterns.sum());
        if (share == 0) continue;
        const Pack<T>* const u = wave(item, mask, strip);
        masks_.masks()
            .codes(mask, strip)
            .visit([&, count = length(), scale = settings_.scale](auto code) {
          for (size_t i = 0; i < count; ++i) {
            const Pack<T> m = code(i) * scale;
            total[i] = total[i] + u[i].template times<true>(m) * share;
            if (!even) light[i] = light[i] + Pack<T>{m.norm() * share, m.norm()};
          }
        });
      }
      for (size_t i = 0; !even && i < length(); ++i) {
        total[i] =
            total[i] * (light[i].im / (at_least(light[i].re, T{1e-30}) * static_cast<T>(masks)));
      }
      layout_.write(strip, total, 1, false, data + row * signal_stride(), real());
    });
  });
}

template <class T>
Eigen::ArrayXd InTurn<T>::sampled_precision(const Item& item) const {
  return ((lights_ * item.patterns).array() + item.prior * sampled_profile_).max(1e-30);
}

template <class T>
double InTurn<T>::x_variance(const Item& item) const {
  const auto lit = lights_.rowwise().sum().array() > 0;
  return lit.select(sampled_precision(item).inverse(), 0).mean();
}

template <class T>
InTurn<T>::Starting InTurn<T>::starting(const Item& item, size_t mask) const {
  const double fit = (lights_.col(as_index(mask)).array() / sampled_precision(item)).mean();
  const double beta = std::min(item.patterns[as_index(mask)] / settings_.worth * fit, 0.99);
  const double power = powers_[as_index(mask)];
  const double least = settings_.weighing.least_variance * power;
  return {mask, beta / (1 - beta), clip(fit / (1 - beta), least, power)};
}

template <class T>
InTurn<T>::Variances InTurn<T>::variances(size_t index) const {
  const Item& item = items_[index];
  const double slots = settings_.worth * static_cast<double>(masks_.mask_count());
  const double fitted = ((lights_ * item.patterns).array() / sampled_precision(item)).mean();
  const double omega = starting(item, lit_[0]).variance / powers_[as_index(lit_[0])];
  double next_precision = 0;
  double excess = 0;
  double used = 0;
  for (const size_t mask : lit_) {
    const auto& [last, slope] = item.last_turns[mask];
    const double noise = std::max(last.r_variance - slope * last.variance, 0.0);
    next_precision += settings_.worth / (noise / powers_[as_index(mask)] + slope * omega);
    excess += last.excess;
    used += last.variance;
  }
  const auto count = static_cast<double>(masks_.mask_count());
  return {.x = x_variance(item),
          .omega = omega,
          .r = slots / item.patterns.dot(powers_.matrix()),
          .next_r = slots / next_precision,
          .excess = excess / count,
          .used = used / count,
          .beta = fitted / slots};
}

template <class T>
void InTurn<T>::renew(const MessageRule<T>& rule, bool fixed_variance, T* x, size_t threads) {
  for_each_item(items(), threads, [&](Diffraction<T>::Sweeps& sweeps, size_t index) {
    renew_item(sweeps, rule, index, fixed_variance, x + index * signal_stride());
  });
}

template <class T>
void InTurn<T>::renew_item(Diffraction<T>::Sweeps& sweeps, const MessageRule<T>& rule, size_t index,
                           bool fixed_variance, T* x) {
  Item& item = items_[index];
  MessageScalars& scalars = rule.scalars(index);
  Pack<T>* const plane = sweeps.plane(0);
  // An item that began beyond its goal would never get past the first pattern.
  const double goal = x_variance(item) > settings_.goal ? settings_.goal : 0;
  const bool is_first = item.patterns[as_index(lit_[0])] == 0;
  std::optional<Ending> ending;
  std::optional<Starting> next = starting(item, lit_[0]);
  for (size_t turn = 1;; ++turn) {
    // One sweep ends a pattern's turn and starts the next one's, while x is in cache.
    sweeps.for_each_signal_strip([&](size_t strip, Pack<T>* values, Pack<T>* room) {
      Prefetcher prefetcher =
          memory_of(item, ending ? &*ending : nullptr, next ? &*next : nullptr, strip, plane);
      const Work<T> work{room, prefetcher};
      if (ending) {
        layout_.collect(strip, plane, Codes<T>::clear(), work, false, values);
        end_turn(item, *ending, strip, values);
      }
      if (next) {
        start_turn(item, *next, strip, values);
        layout_.spread(strip, values, Codes<T>::clear(), work, plane);
      } else {
        layout_.write(strip, item.x + strip * length(), 1, false, x, real());
      }
    });
    if (!next) break;

    const size_t mask = next->mask;
    const double power = powers_[as_index(mask)];
    double& precision = item.patterns[as_index(mask)];
    // A pattern's first turn starts from the noise that the one before it has learned.
    if (precision > 0) {
      scalars.excess = item.last_turns[mask].scalars.excess;
      scalars.noise = item.last_turns[mask].scalars.noise;
    }
    scalars.echo = 0;
    scalars.reach = 1;
    if (fixed_variance) {
      scalars.variance = std::max(scalars.assumed - scalars.excess, next->variance);
    } else {
      scalars.variance = next->variance;
      scalars.assumed = std::min(scalars.variance + scalars.excess, power);
    }
    Sums sums = rule.no_sums(layout_.sizes().pattern_strips);
    sweeps.for_each_strip(0, 1, [&](size_t /*plane*/, size_t strip, Pack<T>* z, Work<T> work) {
      masks_.apply_to_strip(rule, index, mask, strip, z, work, column(sums, strip));
    });
    const Eigen::Array3d totals = sums.rowwise().sum();
    weigh(scalars, {totals[0], totals[1], totals[2]}, settings_.weighing, power);
    LastTurn& last = item.last_turns[mask];
    const double slope =
        (scalars.r_variance - last.scalars.r_variance) / (scalars.variance - last.scalars.variance);
    // Near x the slope is one, unless some measurements are missing or say little.
    last = {scalars, precision > 0 && slope > 1 ? std::min(slope, 4.0) : 1};

    ending = {*next, scalars.shift, scalars.reach, precision, settings_.worth / scalars.r_variance};
    precision = ending->after;
    const bool done = turn == lit_.size() || x_variance(item) <= goal;
    next = done ? std::nullopt : std::optional(starting(item, lit_[turn]));
  }
  // The first few turns have so much error that they show nothing of the noise.
  if (is_first) {
    for (LastTurn& last : item.last_turns) last.scalars.excess = scalars.excess;
  }
}

// `moves` holds Fᴴ(ẑ − ω), before it is normalised.
template <class T>
void InTurn<T>::end_turn(const Item& item, const Ending& turn, size_t strip,
                         const Pack<T>* moves) const {
  const size_t count = length();
  const T scale = settings_.scale;
  const bool real = this->real();
  const auto shift = static_cast<T>(turn.shift);
  const auto lag = static_cast<T>((1 + turn.shift) * turn.begun.onsager);
  const auto reach = static_cast<T>(turn.reach / std::sqrt(masks_.signal_size()));
  // Without a precision for each point, the division by D is in these two.
  const double unit = item.precision == nullptr ? item.patterns.sum() + item.prior : 1;
  const auto before = static_cast<T>(turn.before / unit);
  const auto after = static_cast<T>(turn.after / unit);
  Pack<T>* const x = item.x + strip * count;
  Pack<T>* const u = wave(item, turn.begun.mask, strip);
  Vec<T>* const precision = item.precision == nullptr ? nullptr : item.precision + strip * count;
  masks_.masks().codes(turn.begun.mask, strip).visit([=](auto code) UNSQUARE_INLINE_LAMBDA {
    for (size_t i = 0; i < count; ++i) {
      const Pack<T> m = code(i) * scale;
      const Pack<T> fit = x[i].template times<false>(m);
      // As differences from the fit, which are small, so that rounding does not drift.
      const Pack<T> old = before > 0 ? u[i] - fit : Pack<T>{};
      const Pack<T> renewed = fit * shift - old * lag + moves[i] * reach;
      u[i] = fit + renewed;
      Pack<T> pull = (renewed * after - old * before).template times<true>(m);
      if (precision != nullptr) {
        precision[i] = at_least(precision[i] + (after - before) * m.norm(), after * m.norm());
        pull = pull * (1 / at_least(precision[i], T{1e-30}));
      }
      x[i] = {x[i].re + pull.re, real ? Vec<T>{} : x[i].im + pull.im};
    }
  });
}

template <class T>
void InTurn<T>::start_turn(const Item& item, const Starting& turn, size_t strip,
                           Pack<T>* given) const {
  const size_t count = length();
  const double unitary = 1 / std::sqrt(masks_.signal_size());
  const auto push = static_cast<T>((1 + turn.onsager) * unitary * settings_.scale);
  const auto onsager = static_cast<T>(turn.onsager * unitary);
  const Pack<T>* const x = item.x + strip * count;
  const Pack<T>* const u = wave(item, turn.mask, strip);
  masks_.masks().codes(turn.mask, strip).visit([=](auto code) UNSQUARE_INLINE_LAMBDA {
    for (size_t i = 0; i < count; ++i) {
      const Pack<T> fit = x[i].template times<false>(code(i) * push);
      given[i] = onsager > 0 ? fit - u[i] * onsager : fit;  // A first turn has no wave yet.
    }
  });
}

// What a sweep streams after its first transform has begun, then how the next strip begins.
template <class T>
Prefetcher InTurn<T>::memory_of(const Item& item, const Ending* ending, const Starting* starting,
                                size_t strip, const Pack<T>* plane) const {
  Prefetcher prefetcher;
  const size_t bytes = length() * sizeof(Pack<T>);
  const auto add_mask = [&](size_t mask, size_t at) {
    prefetcher.add({wave(item, mask, at), bytes});
    prefetcher.add(masks_.masks().region(mask, at));
  };
  if (ending != nullptr) {
    prefetcher.add({item.x + strip * length(), bytes});
    add_mask(ending->begun.mask, strip);
    if (starting != nullptr) add_mask(starting->mask, strip);
  }
  if (strip + 1 == layout_.sizes().signal_strips) return prefetcher;
  if (ending != nullptr) {
    prefetcher.add(layout_.plane_region(strip + 1, plane));
  } else {
    prefetcher.add(layout_.plane_region(strip, plane));
    prefetcher.add({item.x + (strip + 1) * length(), bytes});
    add_mask(starting->mask, strip + 1);
  }
  return prefetcher;
}

template class InTurn<float>;
template class InTurn<double>;

}  // namespace unsquare
