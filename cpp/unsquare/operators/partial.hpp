// Some columns of a fast transform: a sparse matrix places the signal in a longer one, and the
// DFT of that over some axes gives the measurements, in an order of the caller's choosing.
#pragma once

#include <algorithm>
#include <complex>
#include <utility>
#include <vector>

#include "unsquare/buffer.hpp"
#include "unsquare/operators/diffraction.hpp"
#include "unsquare/threads.hpp"

namespace unsquare {

template <class T>
class Partial final : public Operator<T> {
 public:
  using Complex = std::complex<T>;
  struct Entry {
    size_t place;
    Complex weight;
  };

  // `entries` has equally many for each of the `columns` in turn; no two columns may have the same
  // place in the same position. `rows` has the measurement that each frequency gives. `real` says
  // that the whole matrix is.
  Partial(const Shape& axes, size_t columns, std::vector<Entry> entries, std::vector<size_t> rows,
          bool real)
      : Operator<T>(columns, rows.size()),
        transform_(reinterpret_cast<const T*>(std::vector<Complex>(rows.size(), 1).data()), 1,
                   {axes, axes, false}, Transform::kAuto, 1),
        entries_(std::move(entries)),
        rows_(std::move(rows)),
        taps_(entries_.size() / columns),
        real_(real) {}

  size_t packed_size() const override { return transform_.packed_size(); }

  Sums pass(const Block<T>& block, const Rule<T>& rule) const override {
    const Staging staged(*this, block);
    scatter(block, staged.input);
    const Sums sums = real_ && block.real ? transform_.pass(staged.block, OnRealPart(rule))
                                          : transform_.pass(staged.block, rule);
    gather(staged.output, block);
    return sums;
  }

  // As for Diffraction, the fields are interleaved complex numbers in the user's order.
  void forward(const Block<T>& block) const {
    const Staging staged(*this, block);
    scatter(block, staged.input);
    transform_.forward(staged.block);
    auto* const fields = reinterpret_cast<Complex*>(block.output);
    for_each_index(block, length(), [&](size_t /*item*/, size_t first, size_t k) {
      fields[first + rows_[k]] = staged.output[first + k];
    });
  }

  void backward(const Block<T>& block) const {
    const Staging staged(*this, block);
    const auto* const fields = reinterpret_cast<const Complex*>(block.input);
    for_each_index(block, length(), [&](size_t /*item*/, size_t first, size_t k) {
      staged.input[first + k] = fields[first + rows_[k]];
    });
    transform_.backward(staged.block);
    gather(staged.output, block);
  }

  void visit_packs(size_t threads, const Operator<T>::Visitor& visit) const override {
    const Operator<T>& transform = transform_;
    transform.visit_packs(threads, [&](size_t pack, size_t /*origin*/, Places<T> places) {
      for (size_t& place : places) place = place == kPadding ? place : rows_[place];
      visit(pack, 0, places);
    });
  }

 private:
  // The transform's side of a block. Items keep their numbers, by which a rule knows them.
  struct Staging {
    Staging(const Partial& owner, const Block<T>& outer)
        : input((outer.items.empty() ? 0 : std::ranges::max(outer.items) + 1) * owner.length()),
          output(input.size()),
          block(outer) {
      block.input = reinterpret_cast<const T*>(input.data());
      block.output = reinterpret_cast<T*>(output.data());
      block.real = false;
    }

    Buffer<Complex> input;
    Buffer<Complex> output;
    Block<T> block;
  };

  // Rounding leaves real fields an imaginary part, which a rule with a memory could amplify.
  class OnRealPart final : public Rule<T> {
   public:
    explicit OnRealPart(const Rule<T>& rule) : rule_(rule) {}

    size_t sum_count() const override { return rule_.sum_count(); }
    void apply(std::span<Pack<T>> z, size_t item, size_t first, double* sums) const override {
      for (Pack<T>& value : z) value.im = Vec<T>{};
      rule_.apply(z, item, first, sums);
    }
    void prefetch(Prefetcher& prefetcher, size_t item, size_t first, size_t count) const override {
      rule_.prefetch(prefetcher, item, first, count);
    }

   private:
    const Rule<T>& rule_;
  };

  size_t length() const { return rows_.size(); }

  // Calls body(item, where its long signal starts, index) for each index below `count`.
  template <class Body>
  void for_each_index(const Block<T>& block, size_t count, Body body) const {
    constexpr size_t kChunk = 16384;
    const size_t chunks = ceil_div(count, kChunk);
    const size_t items = block.items.size();
    parallel_for(items * chunks, useful_threads(block.threads, items * count),
                 [&](size_t task, size_t /*slot*/) {
      const size_t item = block.items[task / chunks];
      const size_t begin = task % chunks * kChunk;
      const size_t first = item * length();
      for (size_t i = begin; i < std::min(begin + kChunk, count); ++i) body(item, first, i);
    });
  }

  void scatter(const Block<T>& block, const Buffer<Complex>& longer) const {
    for_each_index(block, length(),
                   [&](size_t /*item*/, size_t first, size_t k) { longer[first + k] = 0; });
    // One entry of each column at a time, so that no two threads add to the same place.
    for (size_t tap = 0; tap < taps_; ++tap) {
      for_each_index(block, this->signal_size(), [&](size_t item, size_t first, size_t i) {
        const T* const x = block.input + item * this->signal_stride(block.real);
        const Entry& entry = entries_of(i)[tap];
        longer[first + entry.place] +=
            entry.weight * (block.real ? Complex(x[i]) : Complex(x[2 * i], x[2 * i + 1]));
      });
    }
  }

  void gather(const Buffer<Complex>& longer, const Block<T>& block) const {
    for_each_index(block, this->signal_size(), [&](size_t item, size_t first, size_t i) {
      Complex sum{};
      for (const Entry& entry : entries_of(i)) {
        sum += std::conj(entry.weight) * longer[first + entry.place];
      }
      T* const x = block.output + item * this->signal_stride(block.real);
      x[block.real ? i : 2 * i] = sum.real();
      if (!block.real) x[2 * i + 1] = sum.imag();
    });
  }

  std::span<const Entry> entries_of(size_t column) const {
    return std::span(entries_).subspan(column * taps_, taps_);
  }

  Diffraction<T> transform_;
  std::vector<Entry> entries_;
  std::vector<size_t> rows_;
  size_t taps_;
  bool real_;
};

}  // namespace unsquare
