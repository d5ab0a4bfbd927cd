// Fetches memory in the background of arithmetic.
//
// A sweep alternates between streaming memory and transforming a strip in cache, and the hardware
// prefetches only during the first. So a sweep lists what it will stream next, and the butterflies
// ask for a few lines of it each.
#pragma once

#include <array>
#include <cstddef>

#include "unsquare/simd.hpp"

namespace unsquare {

// Into the second-level cache. The address is a number because it may lie past the end of an array.
UNSQUARE_INLINE void prefetch(uintptr_t address, size_t bytes) {
  for (size_t offset = 0; offset < bytes; offset += kCacheLine) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    __builtin_prefetch(reinterpret_cast<const void*>(address + offset), 0, 2);
  }
}

// `pieces` runs of `bytes` bytes, `stride` bytes apart.
struct Region {
  const void* start = nullptr;
  size_t bytes = 0;
  size_t pieces = 1;
  size_t stride = 0;
};

class Prefetcher {
 public:
  // Regions are fetched in the order given. Any beyond the capacity are left to the hardware.
  void add(const Region& region) {
    if (count_ < regions_.size() && region.bytes > 0) regions_[count_++] = region;
  }

  void clear() { next_ = end_ = current_ = piece_ = count_ = 0; }

  // Called for every `packs` packs that a stage transforms.
  UNSQUARE_INLINE void advance(size_t packs) {
    if (next_ >= end_) {
      if (current_ == count_) return;
      Region& region = regions_[current_];
      next_ = reinterpret_cast<uintptr_t>(region.start) + piece_ * region.stride;
      end_ = next_ + region.bytes;
      if (++piece_ == region.pieces) {
        piece_ = 0;
        ++current_;
      }
    }
    // Any faster than memory delivers, and the processor drops the requests.
    const size_t bytes = ceil_div(packs * kVectorBytes / 2, kCacheLine) * kCacheLine;
    prefetch(next_, bytes);
    next_ += bytes;
  }

 private:
  uintptr_t next_ = 0;
  uintptr_t end_ = 0;
  size_t current_ = 0;
  size_t piece_ = 0;
  size_t count_ = 0;
  std::array<Region, 16> regions_;
};

}  // namespace unsquare
