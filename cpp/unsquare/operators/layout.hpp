// How one diffraction pattern is cut into strips and transformed.
#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <string_view>

#include "unsquare/fft/stage.hpp"
#include "unsquare/operators/codes.hpp"
#include "unsquare/operators/geometry.hpp"
#include "unsquare/operators/operator.hpp"
#include "unsquare/simd.hpp"

namespace unsquare {

using OnRange = std::function<void(Range)>;

// A pattern is made in two sweeps. The first takes the signal strip by strip into a plane of
// scratch; the second finishes the transform on the plane's own strips, in place. The adjoint
// retraces them. Strips are independent, so threads share them out. Lengths count packs.
template <class T>
class Layout {
 public:
  struct Sizes {
    size_t signal_strips;
    size_t signal_length;
    size_t pattern_strips;
    size_t pattern_length;
    size_t pattern_stride;  // From one strip of a plane to the next.
    size_t work;            // What any function below may use of its `work`.
    size_t cost = 1;        // The time for each value, in units of the fastest layout's.
    // Prefetching for a whole strip of the pattern would push that strip out of the cache.
    bool long_strips = false;
  };

  virtual ~Layout() = default;
  virtual std::string_view name() const = 0;
  const Sizes& sizes() const { return sizes_; }
  size_t plane_size() const { return sizes_.pattern_strips * sizes_.pattern_stride; }
  // Whether planes come from main memory. Prefetching cached ones only makes cores fight over them.
  bool streamed() const { return plane_size() * sizeof(Pack<T>) > (size_t{4} << 20U); }

  // values = scale · the signal's strip, with zeros in the lanes that lie outside it.
  virtual void read(size_t strip, const T* signal, bool real, T scale, Pack<T>* values) const = 0;
  // The signal's strip = scale · values, plus what it held if `add`.
  virtual void write(size_t strip, const Pack<T>* values, T scale, bool add, T* signal,
                     bool real) const = 0;

  // The first sweep, from mask · x, and its adjoint, which adds to x if `add`. Both may overwrite
  // an x that lies at the start of `work`.
  virtual void spread(size_t strip, const Pack<T>* x, Codes<T> mask, Work<T> work,
                      Pack<T>* plane) const = 0;
  virtual void collect(size_t strip, const Pack<T>* plane, Codes<T> mask, Work<T> work, bool add,
                       Pack<T>* x) const = 0;

  // The second sweep and its adjoint; `values` is that strip of the plane.
  virtual void forward(size_t strip, Pack<T>* values, Work<T> work) const = 0;
  virtual void backward(size_t strip, Pack<T>* values, Work<T> work) const = 0;

  // Both, with `rewrite` called on each range of `values` in between.
  virtual void round_trip(size_t strip, Pack<T>* values, Work<T> work,
                          const OnRange& rewrite) const {
    forward(strip, values, work);
    rewrite({0, sizes_.pattern_length});
    backward(strip, values, work);
  }

  // The memory that `read` and `write`, or `spread` and `collect`, touch; if worth prefetching.
  virtual Region signal_region(size_t /*strip*/, const T* /*signal*/, bool /*real*/) const {
    return {};
  }
  virtual Region plane_region(size_t /*strip*/, const Pack<T>* /*plane*/) const { return {}; }

  // Which measurements of the pattern a pack holds after `forward`.
  virtual void locate(size_t strip, size_t position, Places<T>& places) const = 0;

 protected:
  void set_sizes(const Sizes& sizes) { sizes_ = sizes; }

  // `read` and `write` for up to a pack of neighbouring points, from point `first` of `size`.
  UNSQUARE_INLINE static Pack<T> read_points(const T* signal, bool real, size_t first,
                                             size_t size) {
    if (first >= size) return Pack<T>{};
    return load_pack(signal + (real ? first : 2 * first), real, size - first);
  }
  UNSQUARE_INLINE static void write_points(const Pack<T>& z, bool add, T* signal, bool real,
                                           size_t first, size_t size) {
    if (first >= size) return;
    store_pack(signal + (real ? first : 2 * first),
               add ? z + read_points(signal, real, first, size) : z, real, size - first);
  }

 private:
  Sizes sizes_{};
};

}  // namespace unsquare
