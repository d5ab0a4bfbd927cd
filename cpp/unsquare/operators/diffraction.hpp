// Coded diffraction: z_l = DFT(mask_l · x), with the unitary DFT of the padded product.
#pragma once

#include <memory>

#include "unsquare/buffer.hpp"
#include "unsquare/operators/layout.hpp"
#include "unsquare/operators/masks.hpp"
#include "unsquare/operators/operator.hpp"
#include "unsquare/stash.hpp"

namespace unsquare {

template <class T>
class Diffraction final : public Operator<T> {
 public:
  // Copies `count` interleaved complex masks.
  Diffraction(const T* masks, size_t count, const Geometry& geometry, size_t threads);

  size_t packed_size() const override { return count_ * packs_per_pattern() * kLanes<T>; }
  Sums pass(const Block<T>& block, const Rule<T>& rule) const override;

  // The fields, interleaved complex and in the user's order, are the block's output or input.
  void forward(const Block<T>& block) const;
  void backward(const Block<T>& block) const;

  size_t mask_count() const { return count_; }
  void copy_masks(T* masks) const;
  // The diagonal of AᴴA for scale · A: Σ |mask|² at each point.
  void sum_light(T scale, T* light, size_t threads) const;

 private:
  struct Workspace {
    Buffer<Pack<T>> planes;  // One for each mask of a group.
    Buffer<Pack<T>> strips;  // For each thread: a signal's strip, then the layout's work.
    Buffer<T> output;        // The sum over this workspace's share of the masks.
  };
  class Sweeps;

  void visit_packs(size_t threads, const Operator<T>::Visitor& visit) const override;

  // Calls visit(mask, strip, position, places) for every pack of masks [first, first + count).
  template <class Visit>
  void visit_patterns(size_t first, size_t count, size_t threads, Visit visit) const;

  // Calls body(sweeps, index into block.items), sharing out either the items or their strips.
  template <class Body>
  void for_each_item(const Block<T>& block, Body body) const;

  // Threads that take whole masks exchange no planes, which pays while a plane fits in cache.
  // Returns how many such shares to make of one item's masks.
  size_t mask_shares(size_t threads) const;

  size_t cost() const { return sizes().cost * this->measurements(); }
  size_t item_threads(size_t threads) const { return useful_threads(threads, cost()); }
  size_t packs_per_pattern() const { return sizes().pattern_strips * sizes().pattern_length; }
  size_t plane_size() const { return sizes().pattern_strips * sizes().pattern_stride; }
  const Layout<T>::Sizes& sizes() const { return layout_->sizes(); }

  size_t count_;
  size_t pattern_size_;
  std::unique_ptr<const Layout<T>> layout_;
  Masks<T> masks_;
  size_t group_;  // How many masks go through each sweep together.
  mutable Stash<Workspace> workspaces_;
};

}  // namespace unsquare
