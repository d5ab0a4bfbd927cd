// A row-major matrix. A pass does both products on a few rows while they are in cache, so it
// reads the matrix once.
#pragma once

#include <algorithm>
#include <complex>

#include "unsquare/buffer.hpp"
#include "unsquare/operators/operator.hpp"
#include "unsquare/threads.hpp"

namespace unsquare {

// Entry is T or std::complex<T>. The matrix is not copied and must outlive the operator.
//
// Rows are taken as real numbers, and each part of z has a real vector of its own. So no product
// needs a shuffle, which makes a pass twice as fast as with complex products.
template <class T, class Entry>
class Dense : public Operator<T> {
 public:
  Dense(const Entry* entries, size_t rows, size_t columns)
      : Operator<T>(columns, rows),
        entries_(reinterpret_cast<const T*>(entries)),
        length_(columns * (kComplex ? 2 : 1)) {}

  Sums pass(const Block<T>& block, const Rule<T>& rule) const override {
    Sums totals = rule.no_sums(block.items.size());
    for (size_t i = 0; i < block.items.size(); ++i) {
      const size_t item = block.items[i];
      if constexpr (!kComplex) {
        if (block.real) {
          totals.col(as_index(i)) = pass_one<1>(item, block, rule);
          continue;
        }
      }
      totals.col(as_index(i)) = pass_one<2>(item, block, rule);
    }
    return totals;
  }

 private:
  static constexpr bool kComplex = !std::is_same_v<Entry, T>;
  // Rows that share each load of a vector.
  static constexpr size_t kTogether = std::min<size_t>(4, kLanes<T>);
  using Rows = std::array<const T*, kTogether>;
  using Fields = std::array<std::array<T, kLanes<T>>, 2>;

  // The distance between the vectors of the two parts, which are padded with zeros.
  size_t stride() const { return ceil_div(length_, kLanes<T>) * kLanes<T>; }

  template <size_t Parts>
  Sums pass_one(size_t item, const Block<T>& block, const Rule<T>& rule) const {
    constexpr size_t kMostShares = 16;
    constexpr size_t kLeastEntries = 65536;
    const size_t rows = this->measurements();
    const size_t packs = ceil_div(rows, kLanes<T>);
    // The shares do not depend on the threads, so neither does the rounding.
    const size_t shares =
        std::min({kMostShares, packs, ceil_div(rows * this->signal_size(), kLeastEntries)});
    const size_t size = 2 * stride();
    const size_t offset = item * this->signal_stride(block.real);
    const Buffer<T> x = spread(block.input + offset, block.real, block.scale);
    const Buffer<T> images(shares * size);
    Sums sums = rule.no_sums(shares);

    parallel_for(shares, block.threads, [&](size_t share, size_t /*slot*/) {
      T* const image = &images[share * size];
      std::fill_n(image, size, T{0});
      for (size_t pack = packs * share / shares; pack < packs * (share + 1) / shares; ++pack) {
        const size_t first = pack * kLanes<T>;
        const size_t count = std::min(kLanes<T>, rows - first);
        Fields z{};
        for (size_t i = 0; i < count; i += kTogether) forward<Parts>(first, i, x.data(), z);
        Pack<T> values{load(z[0].data(), count), load(z[1].data(), count)};
        rule.apply({&values, 1}, item, first, column(sums, share));
        z = {};
        store(z[0].data(), values.re * block.scale, count);
        store(z[1].data(), values.im * block.scale, count);
        for (size_t i = 0; i < count; i += kTogether) backward<Parts>(first, i, z, image);
      }
    });
    for (size_t share = 1; share < shares; ++share) {
      for (size_t i = 0; i < size; ++i) images[i] += images[share * size + i];
    }
    gather(images.data(), block.real, block.output + offset);
    return sum_parts(sums, 1);
  }

  // The last row stands in for any beyond it.
  Rows rows_from(size_t first) const {
    Rows rows;
    for (size_t i = 0; i < kTogether; ++i) {
      rows[i] = entries_ + std::min(first + i, this->measurements() - 1) * length_;
    }
    return rows;
  }

  // Calls body(offset, values of the rows) for each vector's worth of them.
  template <class Body>
  UNSQUARE_INLINE void along(const Rows& rows, Body body) const {
    const auto step = [&](size_t at, size_t available) UNSQUARE_INLINE_LAMBDA {
      std::array<Vec<T>, kTogether> values;
      unroll<kTogether>([&](auto i)
                            UNSQUARE_INLINE_LAMBDA { values[i] = load(rows[i] + at, available); });
      body(at, values);
    };
    const size_t length = length_;
    size_t at = 0;
    for (; at + kLanes<T> <= length; at += kLanes<T>) step(at, kLanes<T>);
    if (at < length) step(at, length - at);
  }

  template <size_t Parts>
  void forward(size_t first, size_t lane, const T* x, Fields& z) const {
    std::array<Vec<T>, Parts * kTogether> totals{};
    const size_t apart = stride();
    along(rows_from(first + lane), [&](size_t at, const auto& values) UNSQUARE_INLINE_LAMBDA {
      unroll<Parts * kTogether>([&](auto k) UNSQUARE_INLINE_LAMBDA {
        totals[k] += values[k % kTogether] * load(x + k / kTogether * apart + at);
      });
    });
    unroll<Parts * kTogether>([&](auto k) UNSQUARE_INLINE_LAMBDA {
      z[k / kTogether][lane + k % kTogether] = fold_lanes<T>(totals[k]);
    });
  }

  template <size_t Parts>
  void backward(size_t first, size_t lane, const Fields z, T* image) const {
    const size_t apart = stride();
    along(rows_from(first + lane), [&](size_t at, const auto& values) UNSQUARE_INLINE_LAMBDA {
      unroll<Parts>([&](auto part) UNSQUARE_INLINE_LAMBDA {
        Vec<T> total = load(image + part * apart + at);
        unroll<kTogether>([&](auto i)
                              UNSQUARE_INLINE_LAMBDA { total += values[i] * z[part][lane + i]; });
        store(image + part * apart + at, total);
      });
    });
  }

  // The two vectors whose products with a row are the real and the imaginary part of its field.
  Buffer<T> spread(const T* signal, bool real, T scale) const {
    Buffer<T> vectors = Buffer<T>::zeros(2 * stride());
    T* const first = vectors.data();
    T* const second = first + stride();
    for (size_t j = 0; j < this->signal_size(); ++j) {
      const T re = scale * signal[real ? j : 2 * j];
      const T im = real ? 0 : scale * signal[2 * j + 1];
      first[kComplex ? 2 * j : j] = re;
      second[kComplex ? 2 * j : j] = im;
      if constexpr (kComplex) {
        first[2 * j + 1] = -im;
        second[2 * j + 1] = re;
      }
    }
    return vectors;
  }

  // The adjoint of `spread`.
  void gather(const T* first, bool real, T* signal) const {
    const T* const second = first + stride();
    for (size_t j = 0; j < this->signal_size(); ++j) {
      signal[real ? j : 2 * j] = kComplex ? first[2 * j] + second[2 * j + 1] : first[j];
      if (!real) signal[2 * j + 1] = kComplex ? second[2 * j] - first[2 * j + 1] : second[j];
    }
  }

  const T* entries_;
  size_t length_;  // Of a row, in real numbers.
};

}  // namespace unsquare
