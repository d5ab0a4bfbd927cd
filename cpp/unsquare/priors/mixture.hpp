// A Gaussian mixture on the cosine transforms c of an image's blocks. One sweep estimates the
// noise and gathers the sums from which EM learns the mixture.
//
// Class k has the variances V = S + v, of which v is noise. With the posterior π of a block's
// class, the noise in it is h c, where h = Σ π v/V.
#pragma once

#include <memory>

#include "unsquare/priors/blocks.hpp"
#include "unsquare/special.hpp"
#include "unsquare/threads.hpp"

namespace unsquare {

inline constexpr size_t kClasses = 16;

// For one part, real or imaginary, of one image. The first frequency is the block's mean, which
// says nothing of its class.
template <class T>
struct Classes {
  std::array<T, kClasses> log_weight;                      // Less ½ Σ log V.
  std::array<std::array<T, kClasses>, kBlockPoints> gain;  // v/V
};

// Over the blocks, each weighted by the share of its points that it answers for.
template <class Number>
struct ClassSums {
  std::array<Number, kClasses> count;                             // Σ π
  std::array<std::array<Number, kClasses>, kBlockPoints> energy;  // Σ π c²/v
  Number removed;                                                 // Σ (hc)²/v, without the mean.
  Number cross;  // Σ c c′/v with the other part, likewise.
};

template <class T>
struct MixtureImage {
  const T* noisy;
  T* noise;
  // May be null. At each point the noise's variance is v over its square, and where it is negative
  // there is nothing to learn.
  const T* beam;
  const Classes<T>* classes;
  T deviation;           // √v
  std::complex<T> turn;  // A complex block is turned back by this, and by the phase of its mean.
};

template <class T, size_t Parts>
class BandDenoiser {
 public:
  void run(const MixtureImage<T>& image, const Tiling& tiling, size_t band,
           ClassSums<double>* totals) {
    sums_ = {};
    const std::vector<Patch> all = tiling.blocks(band);
    for (size_t first = 0; first < all.size(); first += kLanes<T>) {
      denoise(image, tiling.width,
              std::span(all).subspan(first, std::min(kLanes<T>, all.size() - first)));
      if (++held_ == kHeld) add_energies();
    }
    add_energies();
    constexpr size_t kSums = Parts * sizeof(ClassSums<double>) / sizeof(double);
    const auto* const lanes = reinterpret_cast<const T*>(sums_.data());
    Eigen::Map<Eigen::Array<double, 1, kSums>>(reinterpret_cast<double*>(totals)) =
        Eigen::Map<const Eigen::Array<T, kLanes<T>, kSums>>(lanes)
            .colwise()
            .sum()
            .template cast<double>();
  }

 private:
  using Posterior = std::array<Vec<T>, kClasses>;
  // The energies are a product of matrices, which is quick only for several vectors at a time.
  static constexpr size_t kHeld = 8;
  // As many classes as the registers hold.
  static constexpr size_t kTogether = kVectorBytes == 64 ? 16 : 8;

  void denoise(const MixtureImage<T>& image, size_t width, std::span<const Patch> blocks) {
    Vec<T> share{};
    Vec<T> scale = share + 1 / image.deviation;
    for (size_t lane = 0; lane < blocks.size(); ++lane) {
      share[lane] = static_cast<T>(blocks[lane].area()) / kBlockPoints;
      if (image.beam != nullptr) {
        const T beam = image.beam[blocks[lane].corner + kBlockSide / 2 * (width + 1)];
        scale[lane] *= std::abs(beam);
        if (beam < 0) share[lane] = 0;
      }
    }
    c_.gather(image.noisy, width, blocks);
    for (size_t part = 0; part < Parts; ++part) dct_block<T, false, Parts>(c_.data() + part);
    Pack<T> turn{Vec<T>{} + 1, Vec<T>{}};
    if constexpr (Parts == 2) {
      const Pack<T> mean{c_(0, 0) + T{1e-15}, c_(0, 1)};
      turn = (mean * (1 / square_root(at_least(mean.norm(), T{1e-31}))))
                 .template times<false>(image.turn);
    }
    multiply<true>(turn * scale);
    if constexpr (Parts == 2) {
      Vec<T> cross{};
      for (size_t q = 1; q < kBlockPoints; ++q) cross += c_(q, 0) * c_(q, 1);
      sums_[0].cross += share * cross;
    }
    for (size_t part = 0; part < Parts; ++part) {
      keep_noise(image.classes[part], classify(image.classes[part], part), part, share);
    }
    multiply<false>(turn * (1 / (kShifts * scale)));
    for (size_t part = 0; part < Parts; ++part) dct_block<T, true, Parts>(c_.data() + part);
    c_.add_to(image.noise, width, blocks);
  }

  template <bool Conjugate>
  UNSQUARE_INLINE void multiply(const Pack<T>& factor) {
    for (size_t q = 0; q < kBlockPoints; ++q) {
      if constexpr (Parts == 1) {
        c_(q, 0) *= factor.re;
      } else {
        const Pack<T> product = Pack<T>{c_(q, 0), c_(q, 1)}.template times<Conjugate>(factor);
        c_(q, 0) = product.re;
        c_(q, 1) = product.im;
      }
    }
  }

  // π ∝ exp(log_weight − ½ Σ c²/V)
  Posterior classify(const Classes<T>& classes, size_t part) {
    auto& squares = squares_[part][held_];
    squares[0] = c_(0, part) * c_(0, part);
    Posterior chances;
    for (size_t first = 0; first < kClasses; first += kTogether) {
      std::array<Vec<T>, kTogether> distance{};
      for (size_t q = 1; q < kBlockPoints; ++q) {
        const Vec<T> square = squares[q] = c_(q, part) * c_(q, part);
        unroll<kTogether>([&](auto k) UNSQUARE_INLINE_LAMBDA {
          distance[k] += square * classes.gain[q][first + k];
        });
      }
      unroll<kTogether>([&](auto k) UNSQUARE_INLINE_LAMBDA {
        chances[first + k] = classes.log_weight[first + k] - distance[k] / 2;
      });
    }
    Vec<T> top = chances[0];
    for (const Vec<T>& chance : chances) top = at_least(chance, top);
    Vec<T> total{};
    // The floor keeps every product clear of the slow, subnormal numbers.
    for (Vec<T>& chance : chances) total += chance = exponential<T>(at_least(chance - top, T{-30}));
    total = 1 / total;
    for (Vec<T>& chance : chances) chance *= total;
    return chances;
  }

  void keep_noise(const Classes<T>& classes, const Posterior chances, size_t part, Vec<T> share) {
    Vec<T> removed{};
    for (size_t q = 0; q < kBlockPoints; ++q) {
      std::array<Vec<T>, 2> h{};
      unroll<kClasses>([&](auto k)
                           UNSQUARE_INLINE_LAMBDA { h[k % 2] += chances[k] * classes.gain[q][k]; });
      const Vec<T> noise = c_(q, part) *= h[0] + h[1];
      if (q > 0) removed += noise * noise;
    }
    sums_[part].removed += share * removed;
    for (size_t k = 0; k < kClasses; ++k) {
      sums_[part].count[k] += weights_[part][held_][k] = share * chances[k];
    }
  }

  void add_energies() {
    constexpr size_t kWide = 4;
    constexpr size_t kTall = kTogether / kWide;
    for (size_t part = 0; part < Parts; ++part) {
      for (size_t q = 0; q < kBlockPoints; q += kTall) {
        for (size_t k = 0; k < kClasses; k += kWide) {
          std::array<Vec<T>, kTogether> tile{};
          for (size_t at = 0; at < held_; ++at) {
            unroll<kTogether>([&](auto i) UNSQUARE_INLINE_LAMBDA {
              tile[i] += squares_[part][at][q + i / kWide] * weights_[part][at][k + i % kWide];
            });
          }
          unroll<kTogether>([&](auto i) UNSQUARE_INLINE_LAMBDA {
            sums_[part].energy[q + i / kWide][k + i % kWide] += tile[i];
          });
        }
      }
    }
    held_ = 0;
  }

  BlockLanes<T, Parts> c_;
  // One vector of padding keeps the rows out of each other's places in the cache.
  std::array<std::array<std::array<Vec<T>, kBlockPoints + 1>, kHeld>, Parts> squares_;
  std::array<std::array<Posterior, kHeld>, Parts> weights_;
  std::array<ClassSums<Vec<T>>, Parts> sums_;
  size_t held_ = 0;
};

// Returns a column of `Parts` ClassSums for each image. No result depends on the threads.
template <class T, size_t Parts>
Eigen::ArrayXXd mixture_noise(std::span<const MixtureImage<T>> images, const Tiling& tiling,
                              size_t threads) {
  const size_t bands = tiling.bands();
  const size_t workers = useful_threads(threads, images.size() * tiling.points() * Parts);
  Eigen::ArrayXXd parts(Parts * sizeof(ClassSums<double>) / sizeof(double), images.size() * bands);
  std::vector<std::unique_ptr<BandDenoiser<T, Parts>>> denoisers(workers);
  for (const MixtureImage<T>& image : images) std::fill_n(image.noise, tiling.points() * Parts, 0);
  for (size_t parity = 0; parity < 2; ++parity) {
    const size_t count = (bands + 1 - parity) / 2;
    parallel_for(images.size() * count, workers, [&](size_t task, size_t slot) {
      const size_t item = task / count;
      const size_t band = task % count * 2 + parity;
      if (!denoisers[slot]) denoisers[slot] = std::make_unique<BandDenoiser<T, Parts>>();
      double* const totals = &parts(0, as_index(item * bands + band));
      denoisers[slot]->run(images[item], tiling, band,
                           reinterpret_cast<ClassSums<double>*>(totals));
    });
  }
  return sum_parts(parts, images.size());
}

}  // namespace unsquare
