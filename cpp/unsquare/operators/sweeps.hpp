// The sweeps of one item of coded diffraction, over a workspace on loan from the operator.
#pragma once

#include <algorithm>
#include <cmath>
#include <memory>

#include "unsquare/operators/diffraction.hpp"
#include "unsquare/threads.hpp"

namespace unsquare {

template <class T>
class Diffraction<T>::Sweeps {
 public:
  // Either may be null.
  struct Signals {
    const T* input;
    T* output;
    bool real;
  };

  // A pass's input and output, from scalar `first` of its block.
  static Signals signals(const Block<T>& block, size_t first) {
    return {block.input + first, block.sums_only ? nullptr : block.output + first, block.real};
  }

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
        group_(owner.group_size(threads)),
        scale_(scale / std::sqrt(static_cast<T>(owner.pattern_size_))),
        space_(owner.workspaces_.take(slot)) {
    if (!space_) space_ = std::make_unique<Workspace>();
    if (space_->planes.size() < group_ * owner.plane_size()) {
      space_->planes = Buffer<Pack<T>>::zeros(group_ * owner.plane_size());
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

  size_t turns(Range masks) const { return ceil_div(masks.size(), group_) + 1; }

  Turn turn(const Signals& signals, Range masks, size_t number) const {
    const auto group = [&](size_t index) {
      const size_t begin = masks.begin + index * group_;
      return Range{std::min(begin, masks.end), std::min(begin + group_, masks.end)};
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

  // Calls body(strip, room for its values, the layout's work) for each strip of the signal.
  template <class Body>
  void for_each_signal_strip(Body body) {
    parallel_for(sizes_.signal_strips, threads_, [&](size_t strip, size_t slot) {
      body(strip, packs(slot) + sizes_.work, packs(slot));
    });
  }

  Pack<T>* plane(size_t mask) const { return &space_->planes[mask % group_ * owner_.plane_size()]; }
  Pack<T>* packs(size_t slot) const { return &space_->strips[slot * strip_room()]; }

 private:
  size_t strip_room() const { return sizes_.work + sizes_.signal_length; }

  void take(const Turn& turn, size_t strip, size_t slot) const {
    Prefetcher prefetcher = memory_of(turn, strip);
    const Work<T> work{packs(slot), prefetcher};
    // A lone mask works in place; a group keeps the signal's strip beside its work.
    Pack<T>* const x = work.packs + (group_ == 1 ? 0 : sizes_.work);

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
  size_t group_;
  T scale_;
  std::unique_ptr<Workspace> space_;
};

template <class T>
template <class Body>
void Diffraction<T>::for_each_item(size_t count, size_t threads, size_t stint, T scale,
                                   Body body) const {
  threads = useful_threads(threads, count * cost());
  const size_t strip_threads = useful_threads(threads, stint);
  // A thread that has an item to itself keeps its planes in its own cache and never waits.
  constexpr size_t kSmallPattern = size_t{1} << 17U;
  const bool by_item = pattern_size_ <= kSmallPattern && (count >= threads || strip_threads == 1);
  parallel_for(count, by_item ? threads : 1, [&](size_t index, size_t slot) {
    Sweeps sweeps(*this, slot, by_item ? 1 : strip_threads, scale);
    body(sweeps, index);
  });
}

}  // namespace unsquare
