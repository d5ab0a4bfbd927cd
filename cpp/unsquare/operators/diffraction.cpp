#include "unsquare/operators/diffraction.hpp"

#include <algorithm>
#include <cmath>
#include <deque>

#include "unsquare/operators/choose_layout.hpp"
#include "unsquare/threads.hpp"

namespace unsquare {
namespace {

// Masks that share a sweep share its reading and writing of the signal, but each needs a plane.
template <class T>
size_t choose_group(const Layout<T>& layout, size_t masks) {
  constexpr size_t kCachedBytes = size_t{5} << 20U;
  const size_t plane_bytes = layout.plane_size() * sizeof(Pack<T>);
  const size_t cached = std::min<size_t>(4, kCachedBytes / plane_bytes);
  const size_t to_occupy_threads = ceil_div(max_threads(), layout.sizes().pattern_strips);
  return std::min(masks, std::max({cached, to_occupy_threads, size_t{masks >= 4 ? 2U : 1U}}));
}

}  // namespace

// The sweeps of one item, over a workspace on loan from the operator.
template <class T>
class Diffraction<T>::Sweeps {
 public:
  // Either may be null.
  struct Signals {
    const T* input;
    T* output;
    bool real;
  };

  // One sweep over the signal. It ends one group of masks and starts the next, which overwrites the
  // planes while they are in cache.
  struct Turn {
    Signals signals;
    Range ending;
    Range starting;
    bool add;  // Whether the output already holds the sum of other masks.
  };

  Sweeps(const Diffraction& owner, size_t slot, size_t threads, T scale)
      : owner_(owner),
        layout_(*owner.layout_),
        sizes_(layout_.sizes()),
        slot_(slot),
        threads_(threads),
        scale_(scale / std::sqrt(static_cast<T>(owner.pattern_size_))),
        space_(owner.workspaces_.take(slot)) {
    if (!space_) {
      space_ = std::make_unique<Workspace>();
      space_->planes = Buffer<Pack<T>>::zeros(owner.group_ * owner.plane_size());
    }
    if (space_->strips.size() < threads * strip_room()) {
      space_->strips = Buffer<Pack<T>>::zeros(threads * strip_room());
    }
  }
  Sweeps(const Sweeps&) = delete;
  Sweeps& operator=(const Sweeps&) = delete;
  ~Sweeps() { owner_.workspaces_.put(slot_, std::move(space_)); }

  size_t threads() const { return threads_; }

  // For each group of masks: spreads the input into the planes, calls middle(first mask, count),
  // and collects the planes into the output.
  template <class Middle>
  void run(const Signals& signals, Middle middle) {
    const Range masks{0, owner_.count_};
    for (size_t number = 0; number < turns(masks); ++number) {
      const Turn now = turn(signals, masks, number);
      sweep(now, {0, sizes_.signal_strips});
      if (now.starting.size() > 0) middle(now.starting.begin, now.starting.size());
    }
  }

  size_t turns(Range masks) const { return ceil_div(masks.size(), owner_.group_) + 1; }

  Turn turn(const Signals& signals, Range masks, size_t number) const {
    const auto group = [&](size_t index) {
      const size_t begin = masks.begin + index * owner_.group_;
      return Range{std::min(begin, masks.end), std::min(begin + owner_.group_, masks.end)};
    };
    return {signals, number == 0 ? Range{} : group(number - 1), group(number), number > 1};
  }

  void sweep(Turn turn, Range strips) {
    if (turn.signals.input == nullptr) turn.starting = {};
    if (turn.signals.output == nullptr) turn.ending = {};
    parallel_for(strips.size(), threads_,
                 [&](size_t i, size_t slot) { take(turn, strips.begin + i, slot); });
  }

  // Calls body(mask, strip, its values, work) on the planes of masks [first, first + count).
  template <class Body>
  void for_each_strip(size_t first, size_t count, Body body) {
    parallel_for(count * sizes_.pattern_strips, threads_, [&](size_t task, size_t slot) {
      const size_t mask = first + task / sizes_.pattern_strips;
      const size_t strip = task % sizes_.pattern_strips;
      Prefetcher prefetcher;
      body(mask, strip, plane(mask) + strip * sizes_.pattern_stride,
           Work<T>{packs(slot), prefetcher});
    });
  }

  Pack<T>* plane(size_t mask) const {
    return &space_->planes[mask % owner_.group_ * owner_.plane_size()];
  }
  Pack<T>* packs(size_t slot) const { return &space_->strips[slot * strip_room()]; }

 private:
  size_t strip_room() const { return sizes_.work + sizes_.signal_length; }

  void take(const Turn& turn, size_t strip, size_t slot) const {
    Prefetcher prefetcher = memory_of(turn, strip);
    const Work<T> work{packs(slot), prefetcher};
    // A lone mask works in place; a group keeps the signal's strip beside its work.
    Pack<T>* const x = work.packs + (owner_.group_ == 1 ? 0 : sizes_.work);

    for (size_t mask = turn.ending.begin; mask < turn.ending.end; ++mask) {
      layout_.collect(strip, plane(mask), owner_.masks_.codes(mask, strip), work,
                      mask > turn.ending.begin, x);
    }
    if (turn.ending.size() > 0)
      layout_.write(strip, x, scale_, turn.add, turn.signals.output, turn.signals.real);

    if (turn.starting.size() > 0)
      layout_.read(strip, turn.signals.input, turn.signals.real, scale_, x);
    for (size_t mask = turn.starting.begin; mask < turn.starting.end; ++mask) {
      layout_.spread(strip, x, owner_.masks_.codes(mask, strip), work, plane(mask));
    }
  }

  // What `take` streams after its first transform has begun, then how the next strip begins.
  Prefetcher memory_of(const Turn& turn, size_t strip) const {
    const bool ends = turn.ending.size() > 0;
    const bool starts = turn.starting.size() > 0;
    Prefetcher prefetcher;
    for (size_t mask = turn.ending.begin; mask < turn.ending.end; ++mask) {
      if (mask > turn.ending.begin) prefetcher.add(layout_.plane_region(strip, plane(mask)));
      prefetcher.add(owner_.masks_.region(mask, strip));
    }
    if (ends) prefetcher.add(layout_.signal_region(strip, turn.signals.output, turn.signals.real));
    if (ends && starts)
      prefetcher.add(layout_.signal_region(strip, turn.signals.input, turn.signals.real));
    for (size_t mask = turn.starting.begin; mask < turn.starting.end; ++mask) {
      if (ends || mask > turn.starting.begin) prefetcher.add(owner_.masks_.region(mask, strip));
      if (!ends) prefetcher.add(layout_.plane_region(strip, plane(mask)));
    }
    if (strip + 1 == sizes_.signal_strips) return prefetcher;
    if (ends) {
      prefetcher.add(layout_.plane_region(strip + 1, plane(turn.ending.begin)));
    } else if (starts) {
      prefetcher.add(layout_.signal_region(strip + 1, turn.signals.input, turn.signals.real));
      prefetcher.add(owner_.masks_.region(turn.starting.begin, strip + 1));
    }
    return prefetcher;
  }

  const Diffraction& owner_;
  const Layout<T>& layout_;
  const Layout<T>::Sizes& sizes_;
  size_t slot_;
  size_t threads_;
  T scale_;
  std::unique_ptr<Workspace> space_;
};

template <class T>
Diffraction<T>::Diffraction(const T* masks, size_t count, const Geometry& geometry, size_t threads)
    : Operator<T>(product(geometry.signal), count * product(geometry.pattern)),
      count_(count),
      pattern_size_(product(geometry.pattern)),
      layout_(choose_layout<T>(geometry, count)),
      masks_(*layout_, masks, count, this->signal_size(),
             useful_threads(threads, this->measurements())),
      group_(choose_group(*layout_, count)),
      workspaces_(max_threads()) {
  // Claims the working memory now: a size that cannot fit fails here, and no call is slow.
  const size_t workers = item_threads(threads);
  const size_t shares = mask_shares(workers);
  std::deque<Sweeps> first_use;
  for (size_t share = 0; share < shares; ++share) {
    first_use.emplace_back(*this, share, workers / shares, 1);
  }
}

template <class T>
template <class Body>
void Diffraction<T>::for_each_item(const Block<T>& block, Body body) const {
  const size_t items = block.items.size();
  const size_t threads = useful_threads(block.threads, items * cost());
  const size_t strip_threads = item_threads(threads);
  // A thread that has an item to itself keeps its planes in its own cache and never waits.
  constexpr size_t kSmallPattern = size_t{1} << 17U;
  const bool by_item = pattern_size_ <= kSmallPattern && (items >= threads || strip_threads == 1);
  parallel_for(items, by_item ? threads : 1, [&](size_t index, size_t slot) {
    Sweeps sweeps(*this, slot, by_item ? 1 : strip_threads, block.scale);
    body(sweeps, index);
  });
}

template <class T>
template <class Visit>
void Diffraction<T>::visit_patterns(size_t first, size_t count, size_t threads, Visit visit) const {
  // A few positions of every strip cover a few whole rows of the user's array, which stay in cache.
  constexpr size_t kPositions = 16;
  const size_t length = sizes().pattern_length;
  const size_t bands = ceil_div(length, kPositions);
  parallel_for(bands, threads, [&](size_t band, size_t /*slot*/) {
    const size_t start = band * kPositions;
    const size_t positions = std::min(kPositions, length - start);
    std::array<Places<T>, kPositions> places;
    for (size_t strip = 0; strip < sizes().pattern_strips; ++strip) {
      for (size_t i = 0; i < positions; ++i) layout_->locate(strip, start + i, places[i]);
      for (size_t mask = first; mask < first + count; ++mask) {
        for (size_t i = 0; i < positions; ++i) visit(mask, strip, start + i, places[i]);
      }
    }
  });
}

template <class T>
void Diffraction<T>::visit_packs(size_t threads, const Operator<T>::Visitor& visit) const {
  visit_patterns(0, count_, useful_threads(threads, this->measurements()),
                 [&](size_t mask, size_t strip, size_t position, const Places<T>& places) {
    visit(mask * packs_per_pattern() + strip * sizes().pattern_length + position,
          mask * pattern_size_, places);
  });
}

template <class T>
size_t Diffraction<T>::mask_shares(size_t threads) const {
  constexpr size_t kCachedPlane = size_t{3} << 19U;
  const bool cached = plane_size() * sizeof(Pack<T>) <= kCachedPlane;
  return cached && count_ % threads == 0 ? threads : 1;
}

template <class T>
template <class Middle>
void Diffraction<T>::run_shared(const Block<T>& block, size_t shares, Middle middle) const {
  const size_t first = block.items[0] * this->signal_stride(block.real);
  const typename Sweeps::Signals signals{block.input + first, block.output + first, block.real};
  const auto part = [=](size_t count, size_t index) {
    return Range{count * index / shares, count * (index + 1) / shares};
  };
  std::deque<Sweeps> sweeps;
  for (size_t share = 0; share < shares; ++share) sweeps.emplace_back(*this, share, 1, block.scale);

  // All add to the one output, so they go round its parts, each at a different one.
  const size_t strips = sizes().signal_strips;
  for (size_t number = 0; number < sweeps[0].turns(part(count_, 0)); ++number) {
    const size_t rounds = number == 0 ? 1 : shares;
    for (size_t round = 0; round < rounds; ++round) {
      parallel_for(shares, shares, [&](size_t share, size_t /*slot*/) {
        auto turn = sweeps[share].turn(signals, part(count_, share), number);
        turn.add = turn.add || round > 0;
        sweeps[share].sweep(
            turn, number == 0 ? Range{0, strips} : part(strips, (share + round + 1) % shares));
        if (round + 1 == rounds) middle(sweeps[share], turn.starting.begin, turn.starting.size());
      });
    }
  }
}

template <class T>
void Diffraction<T>::apply_to_strip(const Rule<T>& rule, size_t item, size_t mask, size_t strip,
                                    Pack<T>* z, Work<T> work, double* sums) const {
  const size_t length = sizes().pattern_length;
  const size_t first = mask * packs_per_pattern() + strip * length;
  const auto fetch = [&](Range of_rule, Range of_next_strip) {
    rule.prefetch(work.prefetcher, item, (first + of_rule.begin) * kLanes<T>,
                  of_rule.size() * kLanes<T>);
    work.prefetcher.add(
        {z + sizes().pattern_stride + of_next_strip.begin, of_next_strip.size() * sizeof(Pack<T>)});
  };
  if (!sizes().long_strips) fetch({0, length}, {0, length});
  const auto rewrite = [&](Range range) {
    if (sizes().long_strips) {
      work.prefetcher.clear();
      fetch({range.end, std::min(range.end + range.size(), length)},
            layout_->streamed() ? range : Range{});
    }
    rule.apply({z + range.begin, range.size()}, item, (first + range.begin) * kLanes<T>, sums);
  };
  layout_->round_trip(strip, z, work, std::cref(rewrite));
}

template <class T>
Sums Diffraction<T>::pass(const Block<T>& block, const Rule<T>& rule) const {
  const size_t strips = sizes().pattern_strips;
  Sums sums = rule.no_sums(block.items.size() * count_ * strips);
  const auto apply = [&](size_t index, Sweeps& sweeps, size_t first, size_t count) {
    sweeps.for_each_strip(first, count, [&](size_t mask, size_t strip, Pack<T>* z, Work<T> work) {
      apply_to_strip(rule, block.items[index], mask, strip, z, work,
                     column(sums, (index * count_ + mask) * strips + strip));
    });
  };

  const size_t shares = mask_shares(item_threads(block.threads));
  if (shares > 1 && block.items.size() == 1) {
    run_shared(block, shares, std::bind_front(apply, 0));
  } else {
    for_each_item(block, [&](Sweeps& sweeps, size_t index) {
      const size_t first = block.items[index] * this->signal_stride(block.real);
      sweeps.run({block.input + first, block.output + first, block.real},
                 std::bind_front(apply, index, std::ref(sweeps)));
    });
  }
  return sum_parts(sums, block.items.size());
}

template <class T>
template <class Put>
void Diffraction<T>::for_each_field(const Block<T>& block, Put put) const {
  for_each_item(block, [&](Sweeps& sweeps, size_t index) {
    const size_t item = block.items[index];
    sweeps.run({block.input + item * this->signal_stride(block.real), nullptr, block.real},
               [&](size_t first, size_t count) {
      sweeps.for_each_strip(first, count, [&](size_t, size_t strip, auto* z, auto work) {
        layout_->forward(strip, z, work);
      });
      visit_patterns(first, count, sweeps.threads(),
                     [&](size_t mask, size_t strip, size_t position, const Places<T>& places) {
        put(item * this->measurements() + mask * pattern_size_,
            sweeps.plane(mask)[strip * sizes().pattern_stride + position], places);
      });
    });
  });
}

template <class T>
void Diffraction<T>::forward(const Block<T>& block) const {
  auto* const fields = reinterpret_cast<std::complex<T>*>(block.output);
  for_each_field(block, [=](size_t origin, const Pack<T>& z, const Places<T>& places) {
    std::array<std::complex<T>, kLanes<T>> values;
    store_pack(reinterpret_cast<T*>(values.data()), z, false, kLanes<T>);
    scatter_lanes(values, places, fields + origin);
  });
}

template <class T>
void Diffraction<T>::amplitudes(const Block<T>& block) const {
  for_each_field(block, [=](size_t origin, const Pack<T>& z, const Places<T>& places) {
    scatter_lanes(std::bit_cast<std::array<T, kLanes<T>>>(square_root(z.norm())), places,
                  block.output + origin);
  });
}

template <class T>
void Diffraction<T>::backward(const Block<T>& block) const {
  for_each_item(block, [&](Sweeps& sweeps, size_t index) {
    const size_t item = block.items[index];
    const auto pack = [&](size_t mask, size_t strip, size_t position, const Places<T>& places) {
      const T* fields = block.input + 2 * (item * this->measurements() + mask * pattern_size_);
      sweeps.plane(mask)[strip * sizes().pattern_stride + position] = {
          gather_lanes<2>(fields, places, T{0}), gather_lanes<2>(fields + 1, places, T{0})};
    };
    sweeps.run({nullptr, block.output + item * this->signal_stride(block.real), block.real},
               [&](size_t first, size_t count) {
      visit_patterns(first, count, sweeps.threads(), pack);
      sweeps.for_each_strip(first, count, [&](size_t, size_t strip, auto* z, auto work) {
        layout_->backward(strip, z, work);
      });
    });
  });
}

template <class T>
void Diffraction<T>::copy_masks(T* masks) const {
  const Buffer<Pack<T>> values(sizes().signal_length);
  for (size_t mask = 0; mask < count_; ++mask) {
    for (size_t strip = 0; strip < sizes().signal_strips; ++strip) {
      masks_.codes(mask, strip).visit([&](auto code) {
        for (size_t i = 0; i < values.size(); ++i) values[i] = code(i);
      });
      layout_->write(strip, values.data(), 1, false, masks + mask * this->signal_stride(false),
                     false);
    }
  }
}

template <class T>
void Diffraction<T>::sum_light(T scale, T* light, size_t threads) const {
  parallel_for(sizes().signal_strips, item_threads(threads), [&](size_t strip, size_t /*slot*/) {
    const auto total = Buffer<Pack<T>>::zeros(sizes().signal_length);
    for (size_t mask = 0; mask < count_; ++mask) {
      masks_.codes(mask, strip).visit([&](auto code) {
        for (size_t i = 0; i < total.size(); ++i) total[i].re += (code(i) * scale).norm();
      });
    }
    layout_->write(strip, total.data(), 1, false, light, true);
  });
}

template class Diffraction<float>;
template class Diffraction<double>;

}  // namespace unsquare
