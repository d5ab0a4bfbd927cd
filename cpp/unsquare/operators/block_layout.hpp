// The fastest layout, for rows that are whole runs of packs. A pack holds neighbouring points, so
// nothing is transposed. The first sweep is one butterfly down the first axis, which leaves `Radix`
// independent blocks; the second takes each block through all the other stages, depth first.
#pragma once

#include <algorithm>
#include <vector>

#include "unsquare/fft/lane_fft.hpp"
#include "unsquare/fft/strip_fft.hpp"
#include "unsquare/operators/layout.hpp"

namespace unsquare {

// The second sweep. A pattern's strip is a block.
template <class T>
class BlockLayout : public Layout<T> {
 public:
  // Whether rows of this many points can be transformed in this layout.
  static bool suits(size_t width) {
    return width % kWidth == 0 && StripFft<T>({width / kWidth}).piece() % kPacks == 0;
  }

  void forward(size_t /*strip*/, Pack<T>* values, Work<T> work) const final {
    fft_.forward(values, work, Nothing{},
                 [&](Range range) { lanes_.template run<false>(values, range, work.prefetcher); });
  }

  void backward(size_t /*strip*/, Pack<T>* values, Work<T> work) const final {
    fft_.backward(values, work, [&](Range range) {
      lanes_.template run<true>(values, range, work.prefetcher);
    }, Nothing{});
  }

  void round_trip(size_t /*strip*/, Pack<T>* values, Work<T> work,
                  const OnRange& rewrite) const final {
    fft_.round_trip(values, work, [&](Range range) {
      lanes_.template run<false>(values, range, work.prefetcher);
      rewrite(range);
      lanes_.template run<true>(values, range, work.prefetcher);
    });
  }

  void locate(size_t strip, size_t position, Places<T>& places) const final {
    const size_t row = row_offsets_[position / row_packs_ * this->sizes().pattern_strips + strip];
    const size_t* column = &column_offsets_[position % row_packs_ * kWidth];
    for (size_t lane = 0; lane < kWidth; ++lane) places[lane] = row + column[lane];
  }

 protected:
  static constexpr size_t kWidth = kLanes<T>;

  BlockLayout(const Geometry& geometry, size_t radix)
      : row_packs_(geometry.pattern.back() / kWidth),
        fft_(block_shape(geometry, radix)),
        lanes_(lane_twiddles(row_packs_)),
        column_offsets_(column_offsets(geometry)) {
    // Frequency k down a block and the block's number make frequency radix · k + block.
    const size_t last = geometry.pattern.size() - 1;
    const size_t between = product(std::span(geometry.pattern).subspan(1, last - 1));
    Shape down = block_shape(geometry, radix);
    down.pop_back();
    for (const size_t row : StripFft<T>(down).frequencies()) {
      for (size_t block = 0; block < radix; ++block) {
        const size_t index = (row / between * radix + block) * between + row % between;
        row_offsets_.push_back(geometry.shifted(index, 0, last) * geometry.pattern[last]);
      }
    }
    const size_t run = std::min<size_t>(2048 / sizeof(Pack<T>), fft_.size());
    this->set_sizes({
        .signal_strips = ceil_div(fft_.size(), run),
        .signal_length = radix * run,
        .pattern_strips = radix,
        .pattern_length = fft_.size(),
        .pattern_stride = fft_.size() + 3,  // Or the blocks would share cache sets.
        .work = std::max(fft_.scratch_size(), radix * run),
        .long_strips = true,
    });
  }

 private:
  static constexpr size_t kPacks = LaneFft<T>::kPacks;

  static Shape block_shape(const Geometry& geometry, size_t radix) {
    Shape shape = geometry.pattern;
    shape.front() /= radix;
    shape.back() /= kWidth;
    return shape;
  }

  // Point kWidth · j + lane of a row is in pack j. By Cooley-Tukey, frequency k over the packs and
  // l over the lanes make frequency k + packs · l.
  static std::vector<Pack<T>> lane_twiddles(size_t packs) {
    std::vector<Pack<T>> twiddles;
    for (const size_t k : StripFft<T>({packs}).frequencies()) {
      Pack<T>& twiddle = twiddles.emplace_back();
      for (size_t lane = 0; lane < kWidth; ++lane) {
        twiddle.set(lane, root_of_unity<T>(k * lane, packs * kWidth));
      }
    }
    return twiddles;
  }

  static std::vector<size_t> column_offsets(const Geometry& geometry) {
    const size_t axes = geometry.pattern.size();
    const size_t packs = geometry.pattern.back() / kWidth;
    const std::vector<size_t> over_packs = StripFft<T>({packs}).frequencies();
    std::vector<size_t> offsets;
    for (size_t position = 0; position < packs; ++position) {
      for (size_t lane = 0; lane < kWidth; ++lane) {
        const auto [pack, l] = LaneFft<T>::source(position % kPacks, lane);
        const size_t k = over_packs[position / kPacks * kPacks + pack];
        offsets.push_back(geometry.shifted(k + packs * l, axes - 1, axes));
      }
    }
    return offsets;
  }

  size_t row_packs_;
  StripFft<T> fft_;
  LaneFft<T> lanes_;
  std::vector<size_t> column_offsets_;
  std::vector<size_t> row_offsets_;
};

// The first sweep. A signal's strip is the same short run of packs from each block, interleaved.
template <class T, size_t Radix>
class BlocksOf final : public BlockLayout<T> {
 public:
  explicit BlocksOf(const Geometry& geometry)
      : BlockLayout<T>(geometry, Radix), trailing_(block() * Radix / geometry.pattern[0]) {
    for (size_t row = 0; row < geometry.pattern[0] / Radix; ++row) {
      for (size_t k = 0; k < Radix; ++k) {
        twiddles_.push_back(root_of_unity<T>(row * k, geometry.pattern[0]));
      }
    }
  }

  std::string_view name() const override { return "blocks"; }

  void read(size_t strip, const T* signal, bool real, T scale, Pack<T>* values) const override {
    for_each_pack(strip, signal, real,
                  [=](auto is_real, size_t i, const T* points) UNSQUARE_INLINE_LAMBDA {
      values[i] = load_pack(points, is_real, kWidth) * scale;
    });
    std::fill(values + span_of(strip).size() * Radix, values + run() * Radix, Pack<T>{});
  }

  void write(size_t strip, const Pack<T>* values, T scale, bool add, T* signal,
             bool real) const override {
    for_each_pack(strip, signal, real,
                  [=](auto is_real, size_t i, T* points) UNSQUARE_INLINE_LAMBDA {
      const Pack<T> z = values[i] * scale;
      store_pack(points, add ? z + load_pack(points, is_real, kWidth) : z, is_real, kWidth);
    });
  }

  void spread(size_t strip, const Pack<T>* x, Codes<T> mask, Work<T> /*work*/,
              Pack<T>* plane) const override {
    const size_t stride = this->sizes().pattern_stride;
    mask.visit([&](auto code) UNSQUARE_INLINE_LAMBDA {
      for_each_butterfly(strip, plane,
                         [=](size_t i, Pack<T>* legs, auto twiddle) UNSQUARE_INLINE_LAMBDA {
        std::array<Pack<T>, Radix> z;
        unroll<Radix>([&](auto j) UNSQUARE_INLINE_LAMBDA {
          z[j] = x[i + j].template times<false>(code(i + j));
        });
        butterfly<false>(z);
        unroll<Radix>([&](auto k) UNSQUARE_INLINE_LAMBDA {
          legs[k * stride] = k == 0 ? z[k] : z[k].template times<false>(twiddle[k]);
        });
      });
    });
  }

  void collect(size_t strip, const Pack<T>* plane, Codes<T> mask, Work<T> /*work*/, bool add,
               Pack<T>* x) const override {
    const size_t stride = this->sizes().pattern_stride;
    mask.visit([&](auto code) UNSQUARE_INLINE_LAMBDA {
      for_each_butterfly(strip, plane,
                         [=](size_t i, const Pack<T>* legs, auto twiddle) UNSQUARE_INLINE_LAMBDA {
        std::array<Pack<T>, Radix> z;
        unroll<Radix>([&](auto k) UNSQUARE_INLINE_LAMBDA {
          z[k] = k == 0 ? legs[0] : legs[k * stride].template times<true>(twiddle[k]);
        });
        butterfly<true>(z);
        unroll<Radix>([&](auto j) UNSQUARE_INLINE_LAMBDA {
          const Pack<T> term = z[j].template times<true>(code(i + j));
          x[i + j] = add ? x[i + j] + term : term;
        });
      });
    });
  }

 private:
  static constexpr size_t kWidth = kLanes<T>;

  size_t block() const { return this->sizes().pattern_length; }
  size_t run() const { return this->sizes().signal_length / Radix; }
  Range span_of(size_t strip) const {
    return {strip * run(), std::min((strip + 1) * run(), block())};
  }

  // Calls body(real, index in the strip, its points in the signal).
  template <class Scalar, class Body>
  UNSQUARE_INLINE void for_each_pack(size_t strip, Scalar* signal, bool real, Body body) const {
    const Range span = span_of(strip);
    const size_t length = block();
    const bool streamed = this->streamed();
    const auto along = [&](auto is_real) UNSQUARE_INLINE_LAMBDA {
      constexpr size_t kScalars = (is_real ? 1 : 2) * kWidth;
      for (size_t i = 0; i < span.size(); ++i) {
        Scalar* const first = signal + (span.begin + i) * kScalars;
        if (streamed) fetch_legs<kScalars>(first, span.size() * kScalars, length * kScalars);
        unroll<Radix>([&](auto j) UNSQUARE_INLINE_LAMBDA {
          body(is_real, i * Radix + j, first + j * length * kScalars);
        });
      }
    };
    real ? along(std::true_type{}) : along(std::false_type{});
  }

  // Calls body(index in the strip, its first leg in the plane, twiddles).
  template <class Value, class Body>
  UNSQUARE_INLINE void for_each_butterfly(size_t strip, Value* plane, Body body) const {
    const Range span = span_of(strip);
    const size_t trailing = trailing_;
    const size_t stride = this->sizes().pattern_stride;
    const bool streamed = this->streamed();
    const std::complex<T>* twiddle = &twiddles_[span.begin / trailing * Radix];
    size_t column = span.begin % trailing;
    for (size_t i = 0; i < span.size(); ++i) {
      if (streamed) fetch_legs<1>(plane + span.begin + i, span.size(), stride);
      body(i * Radix, plane + span.begin + i, twiddle);
      if (++column == trailing) {
        column = 0;
        twiddle += Radix;
      }
    }
  }

  // Asks for `Count` values of each block, `ahead` of these: what the next strip needs.
  template <size_t Count, class Value>
  UNSQUARE_INLINE static void fetch_legs(const Value* first, size_t ahead, size_t stride) {
    unroll<Radix>([&](auto j) UNSQUARE_INLINE_LAMBDA {
      prefetch(reinterpret_cast<uintptr_t>(first) + (ahead + j * stride) * sizeof(Value),
               Count * sizeof(Value));
    });
  }

  size_t trailing_;  // Packs for each step down the first axis.
  std::vector<std::complex<T>> twiddles_;
};

}  // namespace unsquare
