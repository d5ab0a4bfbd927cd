// One stage of a strip's DFT: many small DFTs of one radix, then their twiddles.
#pragma once

#include <complex>
#include <span>
#include <vector>

#include "unsquare/fft/butterfly.hpp"
#include "unsquare/prefetcher.hpp"
#include "unsquare/simd.hpp"

namespace unsquare {

// What one thread brings to a transform.
template <class T>
struct Work {
  Pack<T>* packs;
  Prefetcher& prefetcher;

  Work after(size_t used) const { return {packs + used, prefetcher}; }
};

// Positions [begin, end) of a strip.
struct Range {
  size_t begin = 0;
  size_t end = 0;

  size_t size() const { return end - begin; }
};

struct StageShape {
  size_t radix;
  size_t rest;      // The part of the axis that later stages transform.
  size_t trailing;  // The size of the axes after this one.
};

template <class T>
class Stage {
 public:
  explicit Stage(const StageShape& shape)
      : radix_(shape.radix), stride_(shape.rest * shape.trailing), trailing_(shape.trailing) {
    if (shape.rest == 1) return;
    twiddles_.reserve(shape.rest * (radix_ - 1));
    for (size_t offset = 0; offset < shape.rest; ++offset) {
      for (size_t k = 1; k < radix_; ++k) {
        twiddles_.push_back(root_of_unity<T>(offset * k, radix_ * shape.rest));
      }
    }
  }
  virtual ~Stage() = default;

  size_t radix() const { return radix_; }
  size_t stride() const { return stride_; }
  virtual size_t scratch_size() const { return 0; }
  // In each block of radix · stride packs, does the DFTs that start at `offsets` below the stride.
  virtual void run(bool inverse, std::span<Pack<T>> data, Range offsets, Work<T> scratch) const = 0;

 protected:
  // Calls kernel(read, write) for each small DFT, where read(j) gives input j and write(k, z)
  // takes output k. Twiddles follow a forward DFT and precede an inverse one.
  template <bool Inverse, class Kernel>
  UNSQUARE_INLINE void for_each_dft(std::span<Pack<T>> data, Range offsets, Kernel kernel) const {
    const size_t stride = stride_;
    const size_t radix = radix_;
    const auto sweep = [&](auto twiddled) UNSQUARE_INLINE_LAMBDA {
      // A twiddle serves a whole run of the axes after this one.
      const size_t trailing = trailing_;
      const size_t first_row = twiddled && offsets.begin > 0 ? offsets.begin / trailing : 0;
      const std::complex<T>* const table = twiddles_.data() + first_row * (radix - 1);
      for (Pack<T>* block = data.data(); block < data.data() + data.size();
           block += radix * stride) {
        const std::complex<T>* twiddle = table;
        size_t left = (first_row + 1) * trailing - offsets.begin;
        for (Pack<T>* z = block + offsets.begin; z < block + offsets.end; ++z) {
          const auto turn = [&](bool wanted, size_t k, const Pack<T>& value)
                                UNSQUARE_INLINE_LAMBDA {
            return twiddled && wanted && k > 0 ? value.template times<Inverse>(twiddle[k - 1])
                                               : value;
          };
          kernel([&](size_t j) UNSQUARE_INLINE_LAMBDA { return turn(Inverse, j, z[j * stride]); },
                 [&](size_t k, const Pack<T>& value)
                     UNSQUARE_INLINE_LAMBDA { z[k * stride] = turn(!Inverse, k, value); });
          if (twiddled && --left == 0) {
            left = trailing;
            twiddle += radix - 1;
          }
        }
      }
    };
    if (twiddles_.empty()) {
      sweep(std::false_type{});
    } else {
      sweep(std::true_type{});
    }
  }

 private:
  size_t radix_;
  size_t stride_;
  size_t trailing_;
  std::vector<std::complex<T>> twiddles_;
};

// Gives a stage its `run` from a member template `transform<Inverse>(read, write, scratch)`.
template <class T, class Derived>
class StageOf : public Stage<T> {
 public:
  void run(bool inverse, std::span<Pack<T>> data, Range offsets, Work<T> scratch) const final {
    inverse ? run_as<true>(data, offsets, scratch) : run_as<false>(data, offsets, scratch);
  }

 private:
  friend Derived;
  explicit StageOf(const StageShape& shape) : Stage<T>(shape) {}

  template <bool Inverse>
  void run_as(std::span<Pack<T>> data, Range offsets, Work<T> scratch) const {
    const auto& stage = static_cast<const Derived&>(*this);
    this->template for_each_dft<Inverse>(data, offsets,
                                         [&](auto read, auto write) UNSQUARE_INLINE_LAMBDA {
      stage.template transform<Inverse>(read, write, scratch);
    });
  }
};

// A radix small enough for the registers.
template <class T, size_t Radix>
class SmallStage final : public StageOf<T, SmallStage<T, Radix>> {
 public:
  explicit SmallStage(const StageShape& shape) : StageOf<T, SmallStage>(shape) {}

  template <bool Inverse, class Read, class Write>
  UNSQUARE_INLINE void transform(Read read, Write write, Work<T> scratch) const {
    std::array<Pack<T>, Radix> z;
    unroll<Radix>([&](auto j) UNSQUARE_INLINE_LAMBDA { z[j] = read(j); });
    scratch.prefetcher.advance(Radix);
    butterfly<Inverse>(z);
    unroll<Radix>([&](auto k) UNSQUARE_INLINE_LAMBDA { write(k, z[k]); });
  }
};

}  // namespace unsquare
