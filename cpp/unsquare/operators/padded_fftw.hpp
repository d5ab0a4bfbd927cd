// FFTW's DFT of a batch of interleaved complex arrays, each first padded with zeros.
#pragma once

#include <algorithm>
#include <vector>

#include "unsquare/fft/fftw_plan.hpp"
#include "unsquare/operators/geometry.hpp"
#include "unsquare/simd.hpp"

namespace unsquare {

template <class T>
class PaddedFftw {
 public:
  // The batch's inputs have the signal's shape, and its outputs the pattern's.
  PaddedFftw(const Geometry& geometry, const Batch& batch)
      : geometry_(geometry),
        batch_(batch),
        size_(product(geometry.pattern)),
        line_places_(geometry.embedding(0, geometry.signal.size() - 1)),
        there_(geometry.pattern, {batch.count, padded_pitch(), batch.output_pitch}),
        back_(batch.count == 1 || padded_pitch() == batch.output_pitch
                  ? there_
                  : FftwPlan<T>(geometry.pattern,
                                {batch.count, batch.output_pitch, padded_pitch()})) {}

  // In packs.
  size_t scratch_size() const { return padded() ? ceil_div(batch_.count * size_, kLanes<T>) : 0; }

  // Each direction spoils its input.
  void forward(T* points, T* frequencies, T* scratch) const {
    if (padded()) {
      std::fill_n(scratch, 2 * batch_.count * size_, T{0});
      for_each_line([&](size_t dense, size_t spaced, size_t count) {
        std::copy_n(points + dense, count, scratch + spaced);
      });
    }
    there_.run(padded() ? scratch : points, frequencies);
  }

  // The transpose of `forward`, and so its adjoint between two conjugations.
  void transposed(T* frequencies, T* points, T* scratch) const {
    back_.run(frequencies, padded() ? scratch : points);
    if (padded()) {
      for_each_line([&](size_t dense, size_t spaced, size_t count) {
        std::copy_n(scratch + spaced, count, points + dense);
      });
    }
  }

 private:
  bool padded() const { return product(geometry_.signal) < size_; }
  size_t padded_pitch() const { return padded() ? size_ : batch_.input_pitch; }

  // Calls body(offset without padding, offset with it, length), in scalars, along the last axis.
  template <class Body>
  void for_each_line(Body body) const {
    const size_t dense = geometry_.signal.back();
    const size_t spaced = geometry_.pattern.back();
    for (size_t array = 0; array < batch_.count; ++array) {
      for (size_t line = 0; line < line_places_.size(); ++line) {
        body(2 * (array * batch_.input_pitch + line * dense),
             2 * (array * size_ + line_places_[line] * spaced), 2 * dense);
      }
    }
  }

  Geometry geometry_;
  Batch batch_;
  size_t size_;
  std::vector<size_t> line_places_;
  FftwPlan<T> there_;
  FftwPlan<T> back_;
};

}  // namespace unsquare
