// Coded diffraction: z_l = DFT(mask_l · x), with the unitary DFT of the padded product.
#pragma once

#include <memory>

#include "unsquare/buffer.hpp"
#include "unsquare/operators/choose_layout.hpp"
#include "unsquare/operators/layout.hpp"
#include "unsquare/operators/masks.hpp"
#include "unsquare/operators/operator.hpp"
#include "unsquare/stash.hpp"

namespace unsquare {

template <class T>
class Diffraction final : public Operator<T> {
 public:
  // Copies `count` interleaved complex masks.
  Diffraction(const T* masks, size_t count, const Geometry& geometry, Transform transform,
              size_t threads);

  size_t packed_size() const override { return count_ * packs_per_pattern() * kLanes<T>; }
  Sums pass(const Block<T>& block, const Rule<T>& rule) const override;

  // The fields, interleaved complex and in the user's order, are the block's output or input.
  void forward(const Block<T>& block) const;
  void backward(const Block<T>& block) const;
  // Only their moduli.
  void amplitudes(const Block<T>& block) const;

  size_t mask_count() const { return count_; }
  void copy_masks(T* masks) const;
  // The diagonal of AᴴA for scale · A: Σ |mask|² at each point.
  void sum_light(T scale, T* light, size_t threads) const;

  // What a pass of another order is built from.

  class Sweeps;
  const Layout<T>& layout() const { return *layout_; }
  const Masks<T>& masks() const { return masks_; }
  bool padded() const { return pattern_size_ > this->signal_size(); }
  size_t cost() const { return sizes().cost * this->measurements(); }

  // Calls body(sweeps, index) for each of `count` items, sharing out either the items or their
  // strips. The threads of one item meet after about `stint` values.
  template <class Body>
  void for_each_item(size_t count, size_t threads, size_t stint, T scale, Body body) const;

  // The second sweep on one strip, the rule, and the way back.
  void apply_to_strip(const Rule<T>& rule, size_t item, size_t mask, size_t strip, Pack<T>* z,
                      Work<T> work, double* sums) const;

 private:
  struct Workspace {
    Buffer<Pack<T>> planes;  // One for each mask of a group.
    Buffer<Pack<T>> strips;  // For each thread: a signal's strip, then the layout's work.
  };

  void visit_packs(size_t threads, const Operator<T>::Visitor& visit) const override;

  // Calls visit(mask, strip, position, places) for every pack of masks [first, first + count).
  // The places are within that mask's pattern.
  template <class Visit>
  void visit_patterns(size_t first, size_t count, size_t threads, Visit visit) const;

  // Calls put(where a pattern starts in the output, a pack of its fields, their places in it).
  template <class Put>
  void for_each_field(const Block<T>& block, Put put) const;

  template <class Body>
  void for_each_item(const Block<T>& block, Body body) const {
    for_each_item(block.items.size(), block.threads, cost(), block.scale, body);
  }

  // How many masks go through each sweep together.
  size_t group_size(size_t threads) const;
  // Threads that take whole masks exchange no planes, which pays while a plane fits in cache.
  // Returns how many such shares to make of one item's masks.
  size_t mask_shares(size_t threads) const;
  // `Sweeps::run` for one item in such shares, with middle(sweeps, first mask, count).
  template <class Middle>
  void run_shared(const Block<T>& block, size_t shares, Middle middle) const;

  size_t item_threads(size_t threads) const { return useful_threads(threads, cost()); }
  size_t packs_per_pattern() const { return sizes().pattern_strips * sizes().pattern_length; }
  size_t plane_size() const { return layout_->plane_size(); }
  const Layout<T>::Sizes& sizes() const { return layout_->sizes(); }

  size_t count_;
  size_t pattern_size_;
  std::unique_ptr<const Layout<T>> layout_;
  Masks<T> masks_;
  mutable Stash<Workspace> workspaces_;
};

}  // namespace unsquare
