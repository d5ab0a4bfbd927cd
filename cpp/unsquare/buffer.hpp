// Aligned working memory.
#pragma once

#include <sys/mman.h>

#include <cstdlib>
#include <cstring>
#include <limits>
#include <memory>
#include <new>

#include "unsquare/simd.hpp"

namespace unsquare {

// An uninitialised array of a trivial type. Throws std::bad_alloc if it does not fit.
template <class T>
class Buffer {
 public:
  Buffer() = default;

  explicit Buffer(size_t size) : size_(size) {
    constexpr size_t kHugePage = size_t{2} << 20U;
    if (size > std::numeric_limits<size_t>::max() / 2 / sizeof(T)) throw std::bad_alloc();
    // Strips cross many pages, so large arrays ask for huge ones.
    const size_t bytes = size * sizeof(T);
    const size_t alignment = bytes >= kHugePage ? kHugePage : kCacheLine;
    if (bytes == 0) return;
    void* memory = nullptr;
    if (posix_memalign(&memory, alignment, bytes) != 0) throw std::bad_alloc();
    data_.reset(static_cast<T*>(memory));
#ifdef MADV_HUGEPAGE
    if (alignment == kHugePage) madvise(memory, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
#endif
  }

  static Buffer zeros(size_t size) {
    Buffer buffer(size);
    if (size > 0) std::memset(static_cast<void*>(buffer.data()), 0, size * sizeof(T));
    return buffer;
  }

  T* data() const { return data_.get(); }
  size_t size() const { return size_; }
  T& operator[](size_t index) const { return data_.get()[index]; }

 private:
  struct Free {
    void operator()(T* memory) const { std::free(memory); }  // NOLINT(*-no-malloc)
  };
  std::unique_ptr<T, Free> data_;
  size_t size_ = 0;
};

}  // namespace unsquare
