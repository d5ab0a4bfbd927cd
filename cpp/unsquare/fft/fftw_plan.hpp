// An FFTW plan in either precision, safe to make, run and destroy from any thread.
#pragma once

#include <complex>
#include <memory>
#include <vector>

namespace unsquare {

// The pitches count complex numbers, from the start of one array to that of the next.
struct Batch {
  size_t count = 1;
  size_t input_pitch = 0;
  size_t output_pitch = 0;
};

template <class T>
class FftwPlan {
 public:
  // The unnormalised, out-of-place forward DFT of each of a batch of row-major arrays.
  explicit FftwPlan(const std::vector<size_t>& shape, const Batch& batch = {});

  // Both arrays are interleaved complex numbers, aligned as packs are. The input is spoiled.
  void run(T* input, T* output) const;

 private:
  std::shared_ptr<void> plan_;
  size_t room_to_run_ = 0;  // Plans for primes allocate whenever they run.
};

}  // namespace unsquare
