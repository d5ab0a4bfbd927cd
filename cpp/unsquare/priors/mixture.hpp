// A Gaussian mixture on the cosine transforms c of an image's blocks. One sweep estimates the
// noise and gathers the sums from which EM learns the mixture.
//
// Class k has the variances V = S + v, of which v is noise. With the posterior π of a block's
// class, the noise in it is h c, where h = Σ π v/V.
#pragma once

#include <span>
#include <vector>

#include "unsquare/priors/classes.hpp"

namespace unsquare {

template <class T, size_t Parts>
struct MixtureImage {
  const T* noisy;
  T* noise;
  // May be null. At each point the noise's variance is v over its square, and where it is negative
  // there is nothing to learn.
  const T* beam;
  Mixture<Parts>* mixture;
  double variance;  // v, of each part.
  size_t shifts;    // Of the grid of blocks: from one to eight.
};

// How an image's noise was estimated.
struct Removal {
  std::array<double, 2> divergence;  // For each part, with the classes held.
  double learned;  // How many numbers the classes have fitted to each part's noise.
  double removed;  // The mean of (hc)²/v.
};

// Estimates each image's noise, and then takes a step of EM. A mixture that has not begun is first
// learned from a sample of the blocks. No result depends on the threads.
template <class T, size_t Parts>
std::vector<Removal> remove_noise(std::span<const MixtureImage<T, Parts>> images,
                                  const Tiling& tiling, size_t threads);

}  // namespace unsquare
