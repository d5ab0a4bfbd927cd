// The blocks of an image at eight shifts, carried to the lanes of vectors and back.
#pragma once

#include <Eigen/Core>
#include <algorithm>
#include <span>
#include <vector>

#include "unsquare/priors/dct.hpp"
#include "unsquare/transpose.hpp"

namespace unsquare {

inline constexpr size_t kShifts = 8;

// Along one axis. A block that would jut out is moved inside, so it holds no false edge and no
// point twice, and it answers only for the points that it had.
struct Extent {
  size_t start;
  size_t first, last;  // Of those points, counted from the start.

  Extent(size_t cell, size_t shift, size_t size) {
    const size_t end = cell * kBlockSide + shift;
    const size_t low = std::min(std::max(end, kBlockSide) - kBlockSide, size);
    start = std::min(low, size - kBlockSide);
    first = low - start;
    last = std::min(end, size) - start;
  }
  size_t count() const { return last - first; }
};

struct Patch {
  size_t corner;
  uint8_t top, bottom, left, right;

  size_t area() const { return static_cast<size_t>(bottom - top) * (right - left); }
};

// Planes of at least 8 × 8 points, cut into bands. Bands two apart share no point.
struct Tiling {
  size_t planes, height, width;

  size_t points() const { return planes * height * width; }
  size_t bands() const { return planes * bands_in_plane(); }

  // Each shift (k, 3k mod 8) covers every point once. The first few include odd and even
  // ones, which an image that has been enlarged tells apart.
  std::vector<Patch> blocks(size_t band, size_t shifts) const {
    const size_t plane = band / bands_in_plane();
    const size_t first = band % bands_in_plane() * cells(height) / bands_in_plane();
    const size_t last = (band % bands_in_plane() + 1) * cells(height) / bands_in_plane();
    std::vector<Patch> found;
    found.reserve((last - first) * cells(width) * shifts);
    for (size_t row = first; row < last; ++row) {
      for (size_t i = 0; i < shifts; ++i) {
        for (size_t column = 0; column < cells(width); ++column)
          add(found, plane, row, nth_shift(i), column);
      }
    }
    return found;
  }

  // At most that many blocks, and that many for each cell, spread evenly over planes and shifts.
  std::vector<Patch> sample(size_t most, size_t cover) const {
    const size_t places = planes * cells(height) * cells(width);
    const size_t count = std::min(most, places * cover);
    std::vector<Patch> found;
    found.reserve(count);
    for (size_t i = 0; i < count; ++i) {
      const size_t place = i * places / count;
      const size_t line = place / cells(width);
      add(found, line / cells(height), line % cells(height), nth_shift(i), place % cells(width));
    }
    return found;
  }

 private:
  // Unless the block answers for no point.
  void add(std::vector<Patch>& blocks, size_t plane, size_t row, size_t shift,
           size_t column) const {
    const Extent down(row, shift, height);
    const Extent across(column, 3 * shift % kBlockSide, width);
    if (down.count() == 0 || across.count() == 0) return;
    blocks.push_back({(plane * height + down.start) * width + across.start,
                      static_cast<uint8_t>(down.first), static_cast<uint8_t>(down.last),
                      static_cast<uint8_t>(across.first), static_cast<uint8_t>(across.last)});
  }

  static size_t nth_shift(size_t i) { return (1 + 3 * i) % kShifts; }
  static size_t cells(size_t size) { return ceil_div(size, kBlockSide) + 1; }
  // Each has two rows of cells or more, and enough blocks to repay the sums that end it. They come
  // in fours, since only every other one can be taken at a time.
  size_t bands_in_plane() const {
    const size_t fours = (cells(height) * cells(width) + 1920) / 2048;
    return std::clamp<size_t>(4 * fours, 1, std::max<size_t>(cells(height) / 2, 1));
  }
};

// Up to one block for each lane. The parts of a complex point are neighbouring vectors.
template <class T, size_t Parts>
class BlockLanes {
 public:
  Vec<T>* data() { return values_.data(); }
  Vec<T>& operator()(size_t point, size_t part) { return values_[point * Parts + part]; }

  void gather(const T* image, size_t width, std::span<const Patch> blocks) {
    for (size_t lane = 0; lane < kLanes<T>; ++lane) {
      const T* const corner = image + blocks[std::min(lane, blocks.size() - 1)].corner * Parts;
      unroll<kBlockSide>([&](auto i) UNSQUARE_INLINE_LAMBDA {
        std::memcpy(row(lane, i), corner + i * width * Parts, kRow * sizeof(T));
      });
    }
    for (size_t at = 0; at < kSize; at += kLanes<T>) {
      Tile<T> tile;
      unroll<kLanes<T>>([&](auto i) UNSQUARE_INLINE_LAMBDA { tile[i] = load(row(i, 0) + at); });
      transpose<T>(tile);
      unroll<kLanes<T>>([&](auto i) UNSQUARE_INLINE_LAMBDA { values_[at + i] = tile[i]; });
    }
  }

  void add_to(T* image, size_t width, std::span<const Patch> blocks) {
    for (size_t at = 0; at < kSize; at += kLanes<T>) {
      Tile<T> tile;
      unroll<kLanes<T>>([&](auto i) UNSQUARE_INLINE_LAMBDA { tile[i] = values_[at + i]; });
      transpose<T>(tile);
      unroll<kLanes<T>>([&](auto i) UNSQUARE_INLINE_LAMBDA { store(row(i, 0) + at, tile[i]); });
    }
    for (size_t lane = 0; lane < blocks.size(); ++lane) {
      const Patch& block = blocks[lane];
      T* const corner = image + block.corner * Parts;
      const bool whole = block.left == 0 && block.right == kBlockSide;
      for (size_t i = block.top; i < block.bottom; ++i) {
        T* const target = corner + i * width * Parts;
        if (whole) [[likely]] {
          Row{target} += Row{row(lane, i)};
        } else {
          for (size_t j = block.left * Parts; j < block.right * Parts; ++j) {
            target[j] += row(lane, i)[j];
          }
        }
      }
    }
  }

 private:
  static constexpr size_t kRow = kBlockSide * Parts;
  static constexpr size_t kSize = kBlockPoints * Parts;
  using Row = Eigen::Map<Eigen::Array<T, kRow, 1>>;

  T* row(size_t lane, size_t i) { return &staged_[lane * kSize + i * kRow]; }

  std::array<Vec<T>, kSize> values_;
  alignas(kCacheLine) std::array<T, kLanes<T> * kSize> staged_;
};

}  // namespace unsquare
