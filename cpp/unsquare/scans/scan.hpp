// The windowed pass: z = P(probe · window(x)) for each frame and each mode of the probe, where P is
// the unitary DFT or a propagation.
#pragma once

#include <span>

#include "unsquare/scans/readout.hpp"
#include "unsquare/stash.hpp"

namespace unsquare {

// Arrays are interleaved complex. Every window, and any border that it needs, lies in the object.
template <class T>
struct Scene {
  const T* object;
  size_t rows, columns;
  const T* probe;
  size_t modes;
  std::span<const Frame> frames;
  size_t threads;
};

// Of the steps that a sweep takes after each batch of frames.
template <class T>
struct Strides {
  size_t batch;
  T object, probe;
  T object_floor, probe_floor;  // Added to the light on each, as shares of the most.
};

template <class T>
class Scan {
 public:
  Scan(const Geometry& geometry, std::optional<Gap> gap) : optics_(geometry, gap) {}

  const Optics<T>& optics() const { return optics_; }

  // Fields are frames × modes × pixels, and intensities frames × pixels, by the frames' indices.
  void forward(const Scene<T>& scene, T* fields) const;
  void intensities(const Scene<T>& scene, T* intensities) const;
  void backward(const Scene<T>& scene, const T* fields, T* object) const;

  // Returns a column of `Total`s for each frame. Either gradient may be null; without the
  // object's there are no derivatives by position.
  Sums gradient(const Scene<T>& scene, const Recording<T>& data, T* of_object, T* of_probe) const;

  // One pass of small batches, each of which moves the object and the probe. They must be the
  // scene's own. Shifts are ignored.
  Sums sweep(const Scene<T>& scene, const Recording<T>& data, const Strides<T>& strides, T* object,
             T* probe) const;

 private:
  class Crew;

  Optics<T> optics_;
  mutable Stash<Bench<T>> benches_;
};

}  // namespace unsquare
