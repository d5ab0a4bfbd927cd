#include "unsquare/priors/mixture.hpp"

#include <memory>

#include "unsquare/buffer.hpp"
#include "unsquare/priors/expectation.hpp"
#include "unsquare/threads.hpp"

namespace unsquare {
namespace {

// The blocks from which a mixture is first learned. Four times as many gain under 0.2% of the
// error.
constexpr size_t kSampled = 2048;
// The steps of EM on those, before a rough sweep and before a full one, which may be the only one.
constexpr size_t kRoughSteps = 3;
constexpr size_t kSteps = 6;

// The cosine transforms of up to a vector of blocks, in units of the noise's deviation. A complex
// block is turned back by the phase of its mean, and by the mixture's turn.
template <class T, size_t Parts>
class Coefficients {
 public:
  void gather(const MixtureImage<T, Parts>& image, size_t width, std::span<const Patch> blocks) {
    share_ = Vec<T>{};
    Vec<T> scale = share_ + static_cast<T>(1 / std::sqrt(image.variance));
    for (size_t lane = 0; lane < blocks.size(); ++lane) {
      share_[lane] = static_cast<T>(blocks[lane].area()) / kBlockPoints;
      if (image.beam != nullptr) {
        const T beam = image.beam[blocks[lane].corner + kBlockSide / 2 * (width + 1)];
        scale[lane] *= std::abs(beam);
        if (beam < 0) share_[lane] = 0;
      }
    }
    c_.gather(image.noisy, width, blocks);
    for (size_t part = 0; part < Parts; ++part) dct_block<T, false, Parts>(c_.data() + part);
    Pack<T> turn{Vec<T>{} + 1, Vec<T>{}};
    if constexpr (Parts == 2) {
      const Pack<T> mean{c_(0, 0) + T{1e-15}, c_(0, 1)};
      turn = (mean * (1 / square_root(at_least(mean.norm(), T{1e-31}))))
                 .template times<false>(std::polar(T{1}, static_cast<T>(image.mixture->turn)));
    }
    multiply<true>(turn * scale);
    way_back_ = turn * (1 / (static_cast<T>(image.shifts) * scale));
  }

  // Adds one shift's share of what the coefficients now are.
  void add_to(T* image, size_t width, std::span<const Patch> blocks) {
    multiply<false>(way_back_);
    for (size_t part = 0; part < Parts; ++part) dct_block<T, true, Parts>(c_.data() + part);
    c_.add_to(image, width, blocks);
  }

  Vec<T>& operator()(size_t frequency, size_t part) { return c_(frequency, part); }
  // Of each block's points, those that it answers for.
  Vec<T> share() const { return share_; }

  // Σ c c′ between the parts, without the mean.
  Vec<T> cross() {
    Vec<T> sum{};
    for (size_t q = 1; Parts == 2 && q < kBlockPoints; ++q) sum += c_(q, 0) * c_(q, Parts - 1);
    return share_ * sum;
  }

 private:
  template <bool Conjugate>
  UNSQUARE_INLINE void multiply(const Pack<T>& shared) {
    const Pack<T> factor{shared.re, shared.im};  // A copy, which the stores below cannot alias.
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

  BlockLanes<T, Parts> c_;
  Vec<T> share_;
  Pack<T> way_back_;
};

template <class T>
std::span<const Patch> lanes_from(const std::vector<Patch>& blocks, size_t first) {
  return std::span(blocks).subspan(first, std::min(kLanes<T>, blocks.size() - first));
}

// Blocks from all over an image, transformed once for the first steps of EM.
template <class T, size_t Parts>
class Sample {
 public:
  Sample(const MixtureImage<T, Parts>& image, const Tiling& tiling)
      : image_(image),
        blocks_(tiling.sample(kSampled, static_cast<size_t>(kIndependentShifts))),
        shares_(ceil_div(blocks_.size(), kLanes<T>)),
        values_(Parts * shares_.size()) {
    const auto c = std::make_unique_for_overwrite<Coefficients<T, Parts>>();
    std::array<Vec<T>, Parts> energy{};
    Vec<T> cross{};
    Vec<T> count{};
    for (size_t i = 0; i < shares_.size(); ++i) {
      c->gather(image, tiling.width, lanes_from<T>(blocks_, i * kLanes<T>));
      count += shares_[i] = c->share();
      cross += c->cross();
      for (size_t part = 0; part < Parts; ++part) {
        Vec<T> sum{};
        for (size_t q = 0; q < kBlockPoints; ++q) {
          const Vec<T> value = values(part, i)[q] = (*c)(q, part);
          if (q > 0) sum += value * value;
        }
        energy[part] += c->share() * sum;
      }
    }
    count_ = sum_lanes(count) + 1e-30;  // A thin beam may count no block.
    cover_ = count_ * kBlockPoints / static_cast<double>(tiling.points());
    const double angle = principal_angle(sum_lanes(energy[0]), sum_lanes(energy[Parts - 1]),
                                         sum_lanes(cross), count_ * (kBlockPoints - 1), cover_);
    image.mixture->turn += angle;
    square_and_begin(angle);
  }

  void learn(size_t part) {
    Classes& classes = image_.mixture->parts[part];
    const auto expectation = std::make_unique_for_overwrite<Expectation<T>>();
    ClassSums sums;
    for (size_t step = 0; step < (image_.shifts < kShifts ? kRoughSteps : kSteps); ++step) {
      const Filters<T> filters(classes, image_.variance);
      expectation->clear();
      for (size_t i = 0; i < shares_.size(); ++i) {
        expectation->classify(filters, values(part, i), shares_[i]);
      }
      expectation->sum_into(sums);
      classes.learn(sums, image_.variance, cover_);
    }
  }

 private:
  Squares<T>& values(size_t part, size_t i) const { return values_[part * shares_.size() + i]; }

  // Turns the coefficients as has been found, squares them, and starts the classes from their
  // means.
  void square_and_begin(double angle) {
    Mixture<Parts>& mixture = *image_.mixture;
    const auto turn = std::polar(T{1}, static_cast<T>(angle));
    std::array<Squares<T>, Parts> totals{};
    for (size_t i = 0; i < shares_.size(); ++i) {
      for (size_t q = 0; q < kBlockPoints; ++q) {
        const Pack<T> c =
            Pack<T>{values(0, i)[q], values(Parts - 1, i)[q]}.template times<true>(turn);
        totals[0][q] += shares_[i] * (values(0, i)[q] = c.re * c.re);
        if constexpr (Parts == 2) totals[1][q] += shares_[i] * (values(1, i)[q] = c.im * c.im);
      }
    }
    double of_means = 0;
    for (size_t part = 0; part < Parts; ++part) {
      Eigen::Array<double, 1, kBlockPoints> mean;
      for (size_t q = 0; q < kBlockPoints; ++q)
        mean[as_index(q)] = sum_lanes(totals[part][q]) / count_;
      mixture.parts[part].begin(mean, image_.variance);
      of_means += mean[0] / Parts;
    }
    mixture.learn_means(of_means, image_.variance);
  }

  const MixtureImage<T, Parts>& image_;
  std::vector<Patch> blocks_;
  Buffer<Vec<T>> shares_;
  Buffer<Squares<T>> values_;
  double count_ = 0;
  double cover_ = 1;
};

template <class T, size_t Parts>
class BandDenoiser {
 public:
  void run(const MixtureImage<T, Parts>& image, const Filters<T>* filters, const Tiling& tiling,
           size_t band, ClassSums* totals) {
    std::array<Vec<T>, Parts> removed{};
    Vec<T> cross{};
    for (Expectation<T>& part : expectations_) part.clear();
    const std::vector<Patch> all = tiling.blocks(band, image.shifts);
    for (size_t first = 0; first < all.size(); first += kLanes<T>) {
      const std::span<const Patch> blocks = lanes_from<T>(all, first);
      c_.gather(image, tiling.width, blocks);
      cross += c_.cross();
      for (size_t part = 0; part < Parts; ++part) {
        Squares<T>& squares = squares_[part][first / kLanes<T> % Expectation<T>::kHeld];
        for (size_t q = 0; q < kBlockPoints; ++q) squares[q] = c_(q, part) * c_(q, part);
        const auto chances = expectations_[part].classify(filters[part], squares, c_.share());
        removed[part] += c_.share() * keep_noise(filters[part], chances, part);
      }
      c_.add_to(image.noise, tiling.width, blocks);
    }
    for (size_t part = 0; part < Parts; ++part) {
      expectations_[part].sum_into(totals[part]);
      totals[part].removed = sum_lanes(removed[part]);
      totals[part].cross = sum_lanes(cross);
    }
  }

 private:
  // c ← hc. Returns Σ (hc)², without the mean.
  UNSQUARE_INLINE Vec<T> keep_noise(const Filters<T>& filters,
                                    const Expectation<T>::Posterior chances, size_t part) {
    const T* const gain = filters.gain.data();
    Vec<T> removed{};
    for (size_t q = 0; q < kBlockPoints; ++q) {
      std::array<Vec<T>, 2> h{};
      unroll<kClasses>(
          [&](auto k) UNSQUARE_INLINE_LAMBDA { h[k % 2] += chances[k] * gain[q * kClasses + k]; });
      const Vec<T> noise = c_(q, part) *= h[0] + h[1];
      if (q > 0) removed += noise * noise;
    }
    return removed;
  }

  Coefficients<T, Parts> c_;
  std::array<std::array<Squares<T>, Expectation<T>::kHeld>, Parts> squares_;
  std::array<Expectation<T>, Parts> expectations_;
};

template <class T, size_t Parts>
void begin(std::span<const MixtureImage<T, Parts>> images, const Tiling& tiling, size_t threads) {
  const bool by_image = images.size() >= threads;
  parallel_for(images.size(), by_image ? threads : 1, [&](size_t index, size_t /*slot*/) {
    if (images[index].mixture->holds_at(images[index].variance)) return;
    Sample<T, Parts> sample(images[index], tiling);
    parallel_for(Parts, by_image ? 1 : threads,
                 [&](size_t part, size_t /*slot*/) { sample.learn(part); });
  });
}

// From a sweep's sums: what it has done, and then a step of EM.
template <size_t Parts>
Removal conclude(Mixture<Parts>& mixture, const ClassSums* sums, double v, double shifts) {
  const double blocks = sums[0].count.sum() + 1e-30;  // A thin beam may count no block.
  const double points = blocks * kBlockPoints;
  Removal removal{};
  std::array<double, Parts> details{};
  double of_means = 0;
  for (size_t part = 0; part < Parts; ++part) {
    const ClassSums& sum = sums[part];
    const PerFrequency<double> gain = mixture.parts[part].gain(v);
    const PerFrequency<double> squares = gain.square() * sum.energy;
    // ∂(hc)/∂c is h, less what c does to the posterior of the class.
    const double switching = squares.rightCols<kBlockPoints - 1>().sum() - sum.removed;
    removal.divergence[part] = 1 - ((sum.count * gain.rowwise().sum()).sum() - switching) / points;
    removal.removed += (sum.removed + squares.col(0).sum()) / (points * Parts);
    removal.learned += mixture.parts[part].learn(sum, v, shifts) / Parts;
    details[part] = sum.energy.rightCols<kBlockPoints - 1>().sum();
    of_means += sum.energy.col(0).sum() / (blocks * Parts);
  }
  mixture.learn_means(of_means, v);
  mixture.turn += principal_angle(details[0], details[Parts - 1], sums[0].cross,
                                  blocks * (kBlockPoints - 1), shifts);
  return removal;
}

}  // namespace

template <class T, size_t Parts>
std::vector<Removal> remove_noise(std::span<const MixtureImage<T, Parts>> images,
                                  const Tiling& tiling, size_t threads) {
  // A point takes as long as about this many of a pass.
  constexpr size_t kCost = 8 * Parts;
  const size_t workers = useful_threads(threads, images.size() * tiling.points() * kCost);
  begin(images, tiling, workers);
  std::vector<Filters<T>> filters;
  filters.reserve(images.size() * Parts);
  for (const MixtureImage<T, Parts>& image : images) {
    for (Classes& part : image.mixture->parts) {
      part.expect_noise(image.variance);
      filters.emplace_back(part, image.variance);
    }
  }

  const size_t bands = tiling.bands();
  parallel_for(images.size() * bands, workers, [&](size_t task, size_t /*slot*/) {
    const auto edge = [&](size_t band) { return tiling.points() * Parts * band / bands; };
    T* const noise = images[task / bands].noise;
    std::fill(noise + edge(task % bands), noise + edge(task % bands + 1), 0);
  });
  Eigen::ArrayXXd of_bands(Parts * sizeof(ClassSums) / sizeof(double), images.size() * bands);
  const auto sums_in = [](Eigen::ArrayXXd& columns, size_t index) {
    return reinterpret_cast<ClassSums*>(&columns(0, as_index(index)));
  };
  std::vector<std::unique_ptr<BandDenoiser<T, Parts>>> denoisers(workers);
  for (size_t parity = 0; parity < 2; ++parity) {
    const size_t count = (bands + 1 - parity) / 2;
    parallel_for(images.size() * count, workers, [&](size_t task, size_t slot) {
      const size_t item = task / count;
      const size_t band = task % count * 2 + parity;
      if (!denoisers[slot])
        denoisers[slot] = std::make_unique_for_overwrite<BandDenoiser<T, Parts>>();
      denoisers[slot]->run(images[item], &filters[item * Parts], tiling, band,
                           sums_in(of_bands, item * bands + band));
    });
  }
  Eigen::ArrayXXd totals = sum_parts(of_bands, images.size());
  std::vector<Removal> removals(images.size());
  parallel_for(images.size(), workers, [&](size_t item, size_t /*slot*/) {
    removals[item] = conclude(*images[item].mixture, sums_in(totals, item), images[item].variance,
                              static_cast<double>(images[item].shifts));
  });
  return removals;
}

// NOLINTBEGIN(*-macro-usage, *-macro-parentheses)
#define UNSQUARE_INSTANCE(T, Parts)                                                   \
  template std::vector<Removal> remove_noise(std::span<const MixtureImage<T, Parts>>, \
                                             const Tiling&, size_t);
UNSQUARE_INSTANCE(float, 1)
UNSQUARE_INSTANCE(float, 2)
UNSQUARE_INSTANCE(double, 1)
UNSQUARE_INSTANCE(double, 2)
// NOLINTEND(*-macro-usage, *-macro-parentheses)

}  // namespace unsquare
