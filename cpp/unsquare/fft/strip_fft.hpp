// The DFT of a strip: an array of packs that holds one line of an image in each lane.
//
// A pass applies a pointwise rule between the two transforms, so it does not care in which order
// the frequencies come. `forward` (decimation in frequency) leaves them digit-reversed and
// `backward` (decimation in time) takes them so: both work in place and nothing is reordered.
#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "unsquare/fft/stage.hpp"
#include "unsquare/simd.hpp"

namespace unsquare {

// For a caller with no work of its own on the strip.
struct Nothing {
  void operator()(Range /*range*/) const {}
};

template <class T>
class StripFft {
 public:
  // `shape` is the row-major shape of one line.
  explicit StripFft(const std::vector<size_t>& shape);

  size_t size() const { return size_; }
  // Packs of scratch that a transform needs.
  size_t scratch_size() const { return scratch_size_; }
  // The length of the ranges of frequencies that the functions below hand out.
  size_t piece() const {
    size_t length = size_;
    for (size_t level = 0; !is_piece(level, length); ++level) length = stages_[level]->stride();
    return length;
  }
  // For each position after `forward`, the row-major index of the frequency found there.
  std::vector<size_t> frequencies() const;

  // All three are unnormalised, with exp(-2πi jk/n) forward; backward is the adjoint. They hand a
  // caller's work on the strip to it piece by piece, while each piece is in the first-level cache.

  // fill(range) must write those inputs; use(range) gets the outputs, in rising order.
  template <class Fill, class Use>
  void forward(Pack<T>* strip, Work<T> work, Fill fill, Use use) const {
    walk<true, false>(strip, 0, {0, size_}, work, fill, use);
  }

  // fill(range) is asked for the inputs in rising order; use(range) gets the outputs.
  template <class Fill, class Use>
  void backward(Pack<T>* strip, Work<T> work, Fill fill, Use use) const {
    walk<false, true>(strip, 0, {0, size_}, work, use, fill);
  }

  // Forward, rewrite(range) on the frequencies, and backward.
  template <class Rewrite>
  void round_trip(Pack<T>* strip, Work<T> work, Rewrite rewrite) const {
    walk<true, true>(strip, 0, {0, size_}, work, Nothing{}, rewrite);
  }

 private:
  bool is_piece(size_t level, size_t length) const {
    return length * sizeof(Pack<T>) <= 32768 || level + 1 >= stages_.size();
  }

  // Depth first, until a block fits in the cache. `points` is called on the signal's side of the
  // stages and `frequencies` on the other.
  template <bool Forward, bool Backward, class Points, class Frequencies>
  void walk(Pack<T>* strip, size_t level, Range range, Work<T> work, Points points,
            const Frequencies& frequencies) const {
    const std::span block(strip + range.begin, range.size());
    const auto run = [&](bool inverse, size_t i) {
      stages_[i]->run(inverse, block, {0, stages_[i]->stride()}, work);
    };
    if (is_piece(level, range.size())) {
      if (Forward) points(range);
      for (size_t i = level; Forward && i < stages_.size(); ++i) run(false, i);
      frequencies(range);
      for (size_t i = stages_.size(); Backward && i-- > level;) run(true, i);
      if (Backward) points(range);
      return;
    }
    const Stage<T>& stage = *stages_[level];
    const size_t stride = stage.stride();
    const auto run_in_pieces = [&](bool inverse) {
      const size_t step = std::is_same_v<Points, Nothing> ? stride : 8192 / sizeof(Pack<T>);
      for (size_t first = 0; first < stride; first += step) {
        const Range offsets{first, std::min(first + step, stride)};
        if (inverse) stage.run(inverse, block, offsets, work);
        for (size_t leg = range.begin; leg < range.end; leg += stride) {
          points(Range{leg + offsets.begin, leg + offsets.end});
        }
        if (!inverse) stage.run(inverse, block, offsets, work);
      }
    };
    if (Forward) run_in_pieces(false);
    for (size_t begin = range.begin; begin < range.end; begin += stride) {
      walk<Forward, Backward>(strip, level + 1, {begin, begin + stride}, work, Nothing{},
                              frequencies);
    }
    if (Backward) run_in_pieces(true);
  }

  size_t size_ = 1;
  size_t scratch_size_ = 0;
  std::vector<std::unique_ptr<const Stage<T>>> stages_;
  std::vector<size_t> frequency_steps_;  // What one unit of each stage's digit adds to the index.
};

}  // namespace unsquare
