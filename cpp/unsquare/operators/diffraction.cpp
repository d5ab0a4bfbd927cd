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
size_t choose_group(const typename Layout<T>::Sizes& sizes, size_t masks) {
  constexpr size_t kCachedBytes = size_t{5} << 20U;
  const size_t plane_bytes = sizes.pattern_strips * sizes.pattern_stride * sizeof(Pack<T>);
  const size_t cached = std::min<size_t>(4, kCachedBytes / plane_bytes);
  const size_t to_occupy_threads = ceil_div(max_threads(), sizes.pattern_strips);
  return std::min(masks, std::max({cached, to_occupy_threads, size_t{masks >= 4 ? 2U : 1U}}));
}

}  // namespace

// The sweeps of one item, over a workspace on loan from the operator.
template <class T>
class Diffraction<T>::Sweeps {
 public:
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

  // Memory for one signal's worth of output.
  T* spare_output() {
    if (space_->output.size() == 0) space_->output = Buffer<T>::zeros(2 * owner_.signal_size());
    return space_->output.data();
  }

  // For each group of masks in [begin, end): spreads the input into the planes, calls
  // middle(first mask, count), and collects the planes into the output. Either signal may be null.
  template <class Middle>
  void run(size_t begin, size_t end, const T* input, T* output, bool real, Middle middle) {
    // One sweep ends a group and starts the next, which overwrites the plane while it is in cache.
    Group ending{begin, begin};
    do {
      const Group starting{ending.end, std::min(ending.end + owner_.group_, end)};
      const Turn turn{output == nullptr ? Group{} : ending,
                      input == nullptr ? Group{} : starting,
                      input,
                      output,
                      real,
                      ending.begin > begin};
      parallel_for(sizes_.signal_strips, threads_,
                   [&](size_t strip, size_t slot) { take(turn, strip, slot); });
      if (!starting.empty()) middle(starting.begin, starting.end - starting.begin);
      ending = starting;
    } while (!ending.empty());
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
  struct Group {
    size_t begin = 0;
    size_t end = 0;

    bool empty() const { return begin == end; }
  };

  // One sweep over the signal.
  struct Turn {
    Group ending;
    Group starting;
    const T* input;
    T* output;
    bool real;
    bool add;  // Whether an earlier group has written to the output.
  };

  size_t strip_room() const { return sizes_.work + sizes_.signal_length; }

  void take(const Turn& turn, size_t strip, size_t slot) const {
    Prefetcher prefetcher = memory_of(turn, strip);
    const Work<T> work{packs(slot), prefetcher};
    Pack<T>* const values = work.packs;
    // A lone mask works in place; a group keeps the signal's strip beside its work.
    Pack<T>* const x = values + (owner_.group_ == 1 ? 0 : sizes_.work);

    for (size_t mask = turn.ending.begin; mask < turn.ending.end; ++mask) {
      const auto demodulate = [&](Range range) {
        const bool add = mask > turn.ending.begin;
        owner_.masks_.for_each(mask, strip, range, [=](size_t i, const Pack<T>& code) {
          const Pack<T> term = values[i].template times<true>(code);
          x[i] = add ? x[i] + term : term;
        });
      };
      layout_.collect(strip, plane(mask), work, std::cref(demodulate));
    }
    if (!turn.ending.empty()) layout_.write(strip, x, scale_, turn.add, turn.output, turn.real);

    if (!turn.starting.empty()) layout_.read(strip, turn.input, turn.real, scale_, x);
    for (size_t mask = turn.starting.begin; mask < turn.starting.end; ++mask) {
      const auto modulate = [&](Range range) {
        owner_.masks_.for_each(mask, strip, range, [=](size_t i, const Pack<T>& code) {
          values[i] = x[i].template times<false>(code);
        });
      };
      layout_.spread(strip, std::cref(modulate), work, plane(mask));
    }
  }

  // What `take` streams after its first transform has begun, then how the next strip begins.
  Prefetcher memory_of(const Turn& turn, size_t strip) const {
    const bool ends = !turn.ending.empty();
    const bool starts = !turn.starting.empty();
    Prefetcher prefetcher;
    for (size_t mask = turn.ending.begin; mask < turn.ending.end; ++mask) {
      if (mask > turn.ending.begin) prefetcher.add(layout_.plane_region(strip, plane(mask)));
      prefetcher.add(owner_.masks_.region(mask, strip));
    }
    if (ends) prefetcher.add(layout_.signal_region(strip, turn.output, turn.real));
    if (ends && starts) prefetcher.add(layout_.signal_region(strip, turn.input, turn.real));
    for (size_t mask = turn.starting.begin; mask < turn.starting.end; ++mask) {
      if (ends || mask > turn.starting.begin) prefetcher.add(owner_.masks_.region(mask, strip));
      if (!ends) prefetcher.add(layout_.plane_region(strip, plane(mask)));
    }
    if (strip + 1 == sizes_.signal_strips) return prefetcher;
    if (ends) {
      prefetcher.add(layout_.plane_region(strip + 1, plane(turn.ending.begin)));
    } else if (starts) {
      prefetcher.add(layout_.signal_region(strip + 1, turn.input, turn.real));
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
      layout_(choose_layout<T>(geometry)),
      masks_(*layout_, masks, count, this->signal_size(),
             useful_threads(threads, this->measurements())),
      group_(choose_group<T>(sizes(), count)),
      workspaces_(max_threads()) {
  // Claims the working memory now: a size that cannot fit fails here, and no call is slow.
  const size_t workers = item_threads(threads);
  const size_t shares = mask_shares(workers);
  std::deque<Sweeps> first_use;
  for (size_t share = 0; share < shares; ++share) {
    Sweeps& sweeps = first_use.emplace_back(*this, share, workers / shares, 1);
    if (share > 0) sweeps.spare_output();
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
  constexpr size_t kPositions = 8;
  const size_t length = sizes().pattern_length;
  const size_t bands = ceil_div(length, kPositions);
  parallel_for(count * bands, threads, [&](size_t task, size_t /*slot*/) {
    const size_t start = task % bands * kPositions;
    Places<T> places;
    for (size_t strip = 0; strip < sizes().pattern_strips; ++strip) {
      for (size_t position = start; position < std::min(start + kPositions, length); ++position) {
        layout_->locate(strip, position, places);
        const size_t mask = first + task / bands;
        for (size_t& place : places) place += place == kPadding ? 0 : mask * pattern_size_;
        visit(mask, strip, position, places);
      }
    }
  });
}

template <class T>
void Diffraction<T>::visit_packs(size_t threads, const Operator<T>::Visitor& visit) const {
  visit_patterns(0, count_, useful_threads(threads, this->measurements()),
                 [&](size_t mask, size_t strip, size_t position, const Places<T>& places) {
    visit(mask * packs_per_pattern() + strip * sizes().pattern_length + position, places);
  });
}

template <class T>
size_t Diffraction<T>::mask_shares(size_t threads) const {
  constexpr size_t kCachedPlane = size_t{3} << 19U;
  const bool cached = plane_size() * sizeof(Pack<T>) <= kCachedPlane;
  return cached && count_ % threads == 0 ? threads : 1;
}

template <class T>
Sums Diffraction<T>::pass(const Block<T>& block, const Rule<T>& rule) const {
  const size_t length = sizes().pattern_length;
  const size_t strips = count_ * sizes().pattern_strips;
  const size_t stride = this->signal_stride(block.real);
  Sums sums = rule.no_sums(block.items.size() * strips);

  const auto run = [&](Sweeps& sweeps, size_t index, size_t begin, size_t end, T* output) {
    const size_t item = block.items[index];
    const auto there_and_back = [&](size_t mask, size_t strip, Pack<T>* z, Work<T> work) {
      const size_t number = mask * sizes().pattern_strips + strip;
      rule.prefetch(work.prefetcher, item, number * length * kLanes<T>, length * kLanes<T>);
      work.prefetcher.add({z + sizes().pattern_stride, length * sizeof(Pack<T>)});
      const auto rewrite = [&](Range range) {
        rule.apply({z + range.begin, range.size()}, item,
                   (number * length + range.begin) * kLanes<T>,
                   column(sums, index * strips + number));
      };
      layout_->round_trip(strip, z, work, std::cref(rewrite));
    };
    sweeps.run(
        begin, end, block.input + item * stride, output, block.real,
        [&](size_t first, size_t count) { sweeps.for_each_strip(first, count, there_and_back); });
  };

  const size_t shares = mask_shares(item_threads(block.threads));
  if (shares > 1 && block.items.size() == 1) {
    T* const output = block.output + block.items[0] * stride;
    std::deque<Sweeps> sweeps;
    for (size_t share = 0; share < shares; ++share)
      sweeps.emplace_back(*this, share, 1, block.scale);
    parallel_for(shares, shares, [&](size_t share, size_t /*slot*/) {
      run(sweeps[share], 0, count_ * share / shares, count_ * (share + 1) / shares,
          share == 0 ? output : sweeps[share].spare_output());
    });
    parallel_for(shares, shares, [&](size_t part, size_t /*slot*/) {
      const size_t first = stride * part / shares;
      const size_t last = stride * (part + 1) / shares;
      for (size_t share = 1; share < shares; ++share) {
        std::transform(output + first, output + last, sweeps[share].spare_output() + first,
                       output + first, std::plus{});
      }
    });
  } else {
    for_each_item(block, [&](Sweeps& sweeps, size_t index) {
      run(sweeps, index, 0, count_, block.output + block.items[index] * stride);
    });
  }
  return sum_parts(sums, block.items.size());
}

template <class T>
void Diffraction<T>::forward(const Block<T>& block) const {
  for_each_item(block, [&](Sweeps& sweeps, size_t index) {
    const size_t item = block.items[index];
    T* const fields = block.output + item * 2 * this->measurements();
    const auto unpack = [&](size_t mask, size_t strip, size_t position, const Places<T>& places) {
      const Pack<T>& z = sweeps.plane(mask)[strip * sizes().pattern_stride + position];
      for (size_t lane = 0; lane < kLanes<T>; ++lane) {
        if (places[lane] == kPadding) continue;
        fields[2 * places[lane]] = z.re[lane];
        fields[2 * places[lane] + 1] = z.im[lane];
      }
    };
    sweeps.run(0, count_, block.input + item * this->signal_stride(block.real), nullptr, block.real,
               [&](size_t first, size_t count) {
      sweeps.for_each_strip(first, count, [&](size_t, size_t strip, auto* z, auto work) {
        layout_->forward(strip, z, work);
      });
      visit_patterns(first, count, sweeps.threads(), unpack);
    });
  });
}

template <class T>
void Diffraction<T>::backward(const Block<T>& block) const {
  for_each_item(block, [&](Sweeps& sweeps, size_t index) {
    const size_t item = block.items[index];
    const T* const fields = block.input + item * 2 * this->measurements();
    const auto pack = [&](size_t mask, size_t strip, size_t position, const Places<T>& places) {
      Pack<T>& z = sweeps.plane(mask)[strip * sizes().pattern_stride + position];
      for (size_t lane = 0; lane < kLanes<T>; ++lane) {
        const bool padding = places[lane] == kPadding;
        z.re[lane] = padding ? 0 : fields[2 * places[lane]];
        z.im[lane] = padding ? 0 : fields[2 * places[lane] + 1];
      }
    };
    sweeps.run(0, count_, nullptr, block.output + item * this->signal_stride(block.real),
               block.real, [&](size_t first, size_t count) {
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
      masks_.for_each(mask, strip, {0, values.size()},
                      [&](size_t i, const Pack<T>& code) { values[i] = code; });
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
      masks_.for_each(mask, strip, {0, total.size()},
                      [&](size_t i, const Pack<T>& code) { total[i].re += (code * scale).norm(); });
    }
    layout_->write(strip, total.data(), 1, false, light, true);
  });
}

template class Diffraction<float>;
template class Diffraction<double>;

}  // namespace unsquare
