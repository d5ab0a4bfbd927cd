// G-VAMP's messages from the patterns of coded diffraction, each renewed from the latest x (Ueda,
// Katakami and Okada, arXiv:2408.17102).
//
// A pattern's transform F is unitary, so its message r, of precision p, is kept as the exit wave
// u = Fᴴr. With the masks m and the prior's message, x solves
//     D x = (the prior's field) + Σ p m̄ u,   D = (the prior's precision) + Σ p |m|²
// point by point. A turn gives the channel ω = F (m x − β u)/(1 − β), where β = p ⟨|m|²/D⟩, and
// moves x by what the new u and p change in that equation. So the prior's field need not be stored.
#pragma once

#include <Eigen/Core>
#include <span>
#include <vector>

#include "unsquare/buffer.hpp"
#include "unsquare/operators/diffraction.hpp"
#include "unsquare/rules/message.hpp"

namespace unsquare {

template <class T>
class InTurn {
 public:
  struct Settings {
    T scale;    // Of the masks, which makes the mean of |m|² one.
    bool real;  // Whether x is.
    // The precision that a unit of it in a wave gives x: two if x is real, and less if measurements
    // repeat each other.
    double worth;
    Weighing weighing;
    // The variance of x at which a pass stops, whichever pattern it has reached.
    double goal;
  };

  // The patterns must not be padded. The prior's precision at a point is the item's own times
  // `profile`, if that is not null. Both arguments must outlive this.
  InTurn(const Diffraction<T>& masks, size_t items, const T* profile, const Settings& settings);

  size_t items() const { return items_.size(); }
  const Diffraction<T>& masks() const { return masks_; }
  bool real() const { return settings_.real; }

  // Goes on with only those items, in that order.
  void keep(std::span<const size_t> items);

  // Takes a new message from the prior for those items: its precision, and the x that it leads to.
  // The arrays have a row for each of them. An x that comes from `gather` also clears the rounding
  // that turns leave in x, which would grow once the error is as small.
  void take_prior(std::span<const size_t> items, const T* x, const double* precisions,
                  size_t threads);

  // What the patterns alone say of those items: G x, where x is their mean and G is the light.
  void gather(std::span<const size_t> items, T* data, size_t threads) const;

  // One pass over the patterns of every item, which ends by writing x. If the rule's posterior
  // holds for only one variance, each turn is taken with the `assumed` that it has.
  void renew(const MessageRule<T>& rule, bool fixed_variance, T* x, size_t threads);

  struct Variances {
    double x;       // The mean over the lit points, of which the dark ones count as zero.
    double omega;   // V, for a pattern of unit power.
    double r;       // τ, as the harmonic mean over the patterns, each weighed by its power.
    double next_r;  // What that would be if each were renewed from this V.
    double excess;  // The plain mean.
    double used;    // The plain mean of the V that each was last renewed from.
    double beta;    // Likewise.
  };
  Variances variances(size_t item) const;

 private:
  // Each pattern learns its own noise.
  struct LastTurn {
    MessageScalars scalars{};
    double slope = 1;  // Of τ against V, since the turn before.
  };
  struct Item {
    Pack<T>* x;
    Pack<T>* waves;
    Vec<T>* precision;         // D. Null if it is the same at every point.
    Eigen::VectorXd patterns;  // The precision that each gives x, for a mask of modulus one.
    std::vector<LastTurn> last_turns;
    double prior;
  };
  struct Ending;
  struct Starting;

  // The same for each item, sharing out either the items or their strips.
  template <class Body>
  void for_each_item(size_t count, size_t threads, Body body) const;

  // D at the sampled points.
  Eigen::ArrayXd sampled_precision(const Item& item) const;
  double x_variance(const Item& item) const;
  Starting starting(const Item& item, size_t mask) const;

  void renew_item(Diffraction<T>::Sweeps& sweeps, const MessageRule<T>& rule, size_t index,
                  bool fixed_variance, T* x);
  void end_turn(const Item& item, const Ending& turn, size_t strip, const Pack<T>* moves) const;
  void start_turn(const Item& item, const Starting& turn, size_t strip, Pack<T>* wave) const;
  Prefetcher memory_of(const Item& item, const Ending* ending, const Starting* starting,
                       size_t strip, const Pack<T>* plane) const;

  size_t length() const { return layout_.sizes().signal_length; }
  size_t image_size() const { return layout_.sizes().signal_strips * length(); }
  size_t signal_stride() const { return (real() ? 1 : 2) * masks_.signal_size(); }
  Pack<T>* wave(const Item& item, size_t mask, size_t strip) const {
    return item.waves + mask * image_size() + strip * length();
  }

  const Diffraction<T>& masks_;
  const Layout<T>& layout_;
  const T* profile_;
  Settings settings_;
  // At the points where the masks are sampled: |m|², with a column for each mask, and the profile.
  Eigen::MatrixXd lights_;
  Eigen::ArrayXd sampled_profile_;
  Eigen::ArrayXd powers_;    // The mean of each mask's |m|², and so of its pattern's |z|².
  std::vector<size_t> lit_;  // The masks that pass any light. Only they get a turn.
  Buffer<Pack<T>> packs_;
  Buffer<Vec<T>> precisions_;
  std::vector<Item> items_;
};

}  // namespace unsquare
