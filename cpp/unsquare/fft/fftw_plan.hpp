// An FFTW plan in either precision, safe to make, run and destroy from any thread.
#pragma once

#include <complex>
#include <memory>
#include <vector>

namespace unsquare {

template <class T>
class FftwPlan {
 public:
  // The unnormalised, out-of-place forward DFT of a row-major array.
  explicit FftwPlan(const std::vector<size_t>& shape);

  // Both arrays are interleaved complex numbers, aligned as packs are. The input is spoiled.
  void run(T* input, T* output) const;

 private:
  std::shared_ptr<void> plan_;
  size_t room_to_run_ = 0;  // Plans for large primes allocate whenever they run.
};

}  // namespace unsquare
