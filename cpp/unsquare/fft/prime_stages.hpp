// Stages for prime radices too large for the registers.
#pragma once

#include <algorithm>
#include <vector>

#include "unsquare/buffer.hpp"
#include "unsquare/fft/stage.hpp"
#include "unsquare/fft/strip_fft.hpp"

namespace unsquare {

// The DFT matrix itself, quartered by its symmetries: about p multiply-adds a value.
template <class T>
class DenseStage final : public StageOf<T, DenseStage<T>> {
 public:
  explicit DenseStage(const StageShape& shape)
      : StageOf<T, DenseStage>(shape), half_(shape.radix / 2) {
    for (size_t first = 1; first <= half_; first += kOutputs) {
      for (size_t j = 1; j <= half_; ++j) {
        for (size_t k = first; k < first + kOutputs; ++k) {
          roots_.push_back(root_of_unity<T>(j * k, shape.radix));
        }
      }
    }
  }

  size_t scratch_size() const override { return 2 * half_; }

  template <bool Inverse, class Read, class Write>
  UNSQUARE_INLINE void transform(Read read, Write write, Work<T> work) const {
    Pack<T>* const scratch = work.packs;
    const size_t half = half_;
    const size_t radix = 2 * half + 1;
    const Pack<T> origin = read(0);
    Pack<T> total = origin;
    for (size_t j = 0; j < half; ++j) {
      const Pack<T> a = read(j + 1);
      const Pack<T> b = read(radix - 1 - j);
      scratch[2 * j] = a + b;
      scratch[2 * j + 1] = a - b;
      total = total + (a + b);
    }
    write(0, total);
    const std::complex<T>* root = roots_.data();
    for (size_t first = 1; first <= half; first += kOutputs) {
      work.prefetcher.advance(4 * kOutputs);
      std::array<Pack<T>, kOutputs> even, odd;
      unroll<kOutputs>([&](auto k) UNSQUARE_INLINE_LAMBDA {
        even[k] = origin;
        odd[k] = Pack<T>{};
      });
      for (size_t j = 0; j < half; ++j, root += kOutputs) {
        unroll<kOutputs>([&](auto k) UNSQUARE_INLINE_LAMBDA {
          even[k] = even[k] + scratch[2 * j] * root[k].real();
          odd[k] = odd[k] + scratch[2 * j + 1] * root[k].imag();
        });
      }
      unroll<kOutputs>([&](auto k) UNSQUARE_INLINE_LAMBDA {
        if (first + k > half) return;
        const Pack<T> turned = rotate<1, 4, Inverse>(odd[k]);
        write(first + k, even[k] - turned);
        write(radix - first - k, even[k] + turned);
      });
    }
  }

 private:
  // Pairs of outputs summed at once: four accumulators each, in half of the registers.
  static constexpr size_t kOutputs = kVectorBytes == 64 ? 4 : 2;
  size_t half_;
  std::vector<std::complex<T>> roots_;
};

// Bluestein's identity jk = (j² + k² - (k - j)²)/2 makes the DFT a convolution with a chirp,
// which is done at a convenient length of at least 2p - 1.
template <class T>
class ChirpStage final : public StageOf<T, ChirpStage<T>> {
 public:
  ChirpStage(const StageShape& shape, size_t length)
      : StageOf<T, ChirpStage>(shape), convolution_({length}) {
    const auto kernel = Buffer<Pack<double>>::zeros(length);
    for (size_t j = 0; j < shape.radix; ++j) {
      const std::complex<double> value = root_of_unity<double>(j * j, 2 * shape.radix);
      chirp_.emplace_back(value);
      for (const size_t position : {j, (length - j) % length}) {
        kernel[position].re[0] = value.real() / static_cast<double>(length);
        kernel[position].im[0] = -value.imag() / static_cast<double>(length);
      }
    }
    // The radices depend on the length alone, so both precisions order frequencies alike.
    Prefetcher idle;
    StripFft<double>({length}).forward(kernel.data(), {nullptr, idle}, Nothing{}, Nothing{});
    for (size_t k = 0; k < length; ++k) {
      spectrum_.emplace_back(static_cast<T>(kernel[k].re[0]), static_cast<T>(kernel[k].im[0]));
    }
  }

  size_t scratch_size() const override { return convolution_.size(); }

  template <bool Inverse, class Read, class Write>
  UNSQUARE_INLINE void transform(Read read, Write write, Work<T> work) const {
    Pack<T>* const scratch = work.packs;
    const size_t radix = chirp_.size();
    const size_t length = spectrum_.size();
    for (size_t j = 0; j < radix; ++j) scratch[j] = read(j).template times<Inverse>(chirp_[j]);
    std::fill(scratch + radix, scratch + length, Pack<T>{});
    convolution_.round_trip(scratch, work.after(length),
                            [=, kernel = spectrum_.data()](Range range) {
      for (size_t k = range.begin; k < range.end; ++k) {
        scratch[k] = scratch[k].template times<Inverse>(kernel[k]);
      }
    });
    for (size_t k = 0; k < radix; ++k) write(k, scratch[k].template times<Inverse>(chirp_[k]));
  }

 private:
  StripFft<T> convolution_;
  std::vector<std::complex<T>> chirp_;
  std::vector<std::complex<T>> spectrum_;
};

}  // namespace unsquare
