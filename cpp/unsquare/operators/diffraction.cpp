#include "unsquare/operators/diffraction.hpp"

#include <algorithm>
#include <deque>
#include <functional>

#include "unsquare/operators/sweeps.hpp"
#include "unsquare/threads.hpp"

namespace unsquare {

template <class T>
Diffraction<T>::Diffraction(const T* masks, size_t count, const Geometry& geometry,
                            Transform transform, size_t threads)
    : Operator<T>(product(geometry.signal), count * product(geometry.pattern)),
      count_(count),
      pattern_size_(product(geometry.pattern)),
      layout_(choose_layout<T>(geometry, transform)),
      masks_(*layout_, masks, count, this->signal_size(),
             useful_threads(threads, this->measurements())) {
  // Claims the working memory now: a size that cannot fit fails here, and no call is slow.
  const size_t workers = item_threads(threads);
  const size_t shares = mask_shares(workers);
  std::deque<Sweeps> first_use;
  for (size_t share = 0; share < shares; ++share) {
    first_use.emplace_back(*this, share, workers / shares, 1);
  }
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

// Masks that share a sweep share its reading and writing of the signal, but each needs a plane.
template <class T>
size_t Diffraction<T>::group_size(size_t threads) const {
  constexpr size_t kCachedBytes = size_t{5} << 20U;
  const size_t cached = std::min<size_t>(4, kCachedBytes / (plane_size() * sizeof(Pack<T>)));
  const size_t to_occupy_threads = ceil_div(threads, sizes().pattern_strips);
  return std::min(count_, std::max({cached, to_occupy_threads, size_t{count_ >= 4 ? 2U : 1U}}));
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
  const auto signals = Sweeps::signals(block, block.items[0] * this->signal_stride(block.real));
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
  const auto fetch = [&](size_t begin, size_t end) {
    rule.prefetch(work.prefetcher, item, (first + begin) * kLanes<T>, (end - begin) * kLanes<T>);
  };
  if (!sizes().long_strips) {
    fetch(0, length);
    work.prefetcher.add({z + sizes().pattern_stride, length * sizeof(Pack<T>)});
  }
  const auto rewrite = [&](Range range) {
    if (sizes().long_strips) {
      work.prefetcher.clear();
      fetch(range.end, std::min(range.end + range.size(), length));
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
      double* const totals = column(sums, (index * count_ + mask) * strips + strip);
      if (block.sums_only) {
        const size_t length = sizes().pattern_length;
        const size_t place = (mask * packs_per_pattern() + strip * length) * kLanes<T>;
        rule.prefetch(work.prefetcher, block.items[index], place, length * kLanes<T>);
        layout_->forward(strip, z, work);
        // In pieces, since a rule sums in single precision.
        constexpr size_t kPiece = 256;
        for (size_t done = 0; done < length; done += kPiece) {
          rule.apply({z + done, std::min(kPiece, length - done)}, block.items[index],
                     place + done * kLanes<T>, totals);
        }
      } else {
        apply_to_strip(rule, block.items[index], mask, strip, z, work, totals);
      }
    });
  };

  const size_t shares = mask_shares(item_threads(block.threads));
  if (shares > 1 && block.items.size() == 1) {
    run_shared(block, shares, std::bind_front(apply, 0));
  } else {
    for_each_item(block, [&](Sweeps& sweeps, size_t index) {
      sweeps.run(Sweeps::signals(block, block.items[index] * this->signal_stride(block.real)),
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
