// A lensless bench: z_l = P_l(mask_l · x), where P_l is free space on a periodic grid, seen by a
// camera that crops and bins. With no camera, P is the unitary DFT of coded diffraction, and the
// packed order is that of `Diffraction`; that serves to learn its modulator's response.
#pragma once

#include <memory>
#include <optional>

#include "unsquare/benches/modulator.hpp"
#include "unsquare/operators/choose_layout.hpp"
#include "unsquare/optics/camera.hpp"
#include "unsquare/optics/sensor.hpp"
#include "unsquare/optics/space.hpp"
#include "unsquare/optics/warp.hpp"
#include "unsquare/stash.hpp"

namespace unsquare {

// What does not change with the masks or the distances.
template <class T>
struct Grid {
  Grid(const Geometry& geometry, Transform transform)
      : layout(choose_layout<T>(geometry, transform)),
        points(product(geometry.signal)),
        frequencies(product(geometry.pattern)) {}

  std::unique_ptr<const Layout<T>> layout;
  size_t points, frequencies;
  Space<T> space;
  std::optional<Camera<T>> camera;
};

// The rest of the instrument, for one pass. The model is exposure · Σ|z|², as a camera with
// those flaws sees it, plus the background.
template <class T>
struct Arrangement {
  struct Frame {
    Pose pose;
    double exposure;
  };
  std::vector<Frame> frames;
  Response<T> response{1};
  T background = 0;
  Flaws<T> flaws{};
  const std::complex<double>* warps = nullptr;  // For each frame, if there are flaws. May be null.
};

// After `Slopes` come the derivatives by the background, and by the real and imaginary parts of the
// warp and of the response.
inline constexpr size_t kByStrayLight = kSpaceSums;
inline constexpr size_t kByWarp = kByStrayLight + 1;
inline constexpr size_t kByResponse = kByWarp + 2;
inline constexpr size_t kBenchSums = kByResponse + 2 * kResponseTerms;

template <class T>
class NearField final : public Operator<T> {
 public:
  // One item's way to the camera and back. It starts at the camera if there is no input, and ends
  // there if there is no output.
  struct Trip {
    const T* input = nullptr;
    T* output = nullptr;
    bool real = false;
    T scale = 1;
    size_t threads = 1;
    // At the camera, a rule; or else the fields of the whole grid are written or read.
    const Rule<T>* rule = nullptr;
    size_t item = 0;
    T* fields_out = nullptr;
    const T* fields_in = nullptr;
    bool slopes = false;  // Whether to sum those of the space.
    // NOLINTNEXTLINE(readability-redundant-member-init): or GCC warns wherever it is left out.
    std::span<T> waves{};  // Takes the gradient by mask · x, for as many frames as it has room for.
  };
  struct Totals {
    Sums of_rule;
    Sums of_frames;
  };

  NearField(std::shared_ptr<const Grid<T>> grid, std::optional<Modulator<T>> modulator,
            Arrangement<T> arrangement)
      : Operator<T>(grid->points, arrangement.frames.size() *
                                      (grid->camera ? grid->camera->pixels() : grid->frequencies)),
        grid_(std::move(grid)),
        modulator_(std::move(modulator)),
        arrangement_(std::move(arrangement)) {}

  const std::shared_ptr<const Grid<T>>& grid() const { return grid_; }
  const Arrangement<T>& arrangement() const { return arrangement_; }
  size_t packed_size() const override { return frames() * pieces() * length() * kLanes<T>; }

  Totals travel(const Trip& trip, const Arrangement<T>& arrangement) const;
  Sums pass(const Block<T>& block, const Rule<T>& rule) const override;

 private:
  struct Transfer {
    std::optional<Pose> pose;
    Buffer<Pack<T>> factors;
  };
  // That of one share of the frames. Each part is allocated when it is first needed.
  struct Workspace {
    Buffer<Pack<T>> source;   // x as an image or, with no masks, its spectrum.
    Buffer<Pack<T>> total;    // The share's part of the output, in the same form.
    Buffer<Pack<T>> plane;    // The frame under way.
    Buffer<Pack<T>> leaving;  // Its spectrum behind the mask.
    Buffer<Pack<T>> wave;     // Its image at a camera that bins or has flaws.
    Buffer<T> light;          // The light at each point of one that only bins.
    Buffer<Pack<T>> strips;   // Scratch for each thread.
    std::vector<Transfer> transfers;
    std::unique_ptr<Sensor<T>> sensor;
    std::unique_ptr<Warp<T>> warp;
  };
  class Share;

  void visit_packs(size_t threads, const Operator<T>::Visitor& visit) const override;
  size_t frames() const { return arrangement_.frames.size(); }
  const Layout<T>::Sizes& sizes() const { return grid_->layout->sizes(); }
  // Of one frame's packed order.
  size_t pieces() const { return grid_->camera ? grid_->camera->pieces() : sizes().pattern_strips; }
  size_t length() const { return grid_->camera ? grid_->camera->length() : sizes().pattern_length; }

  std::shared_ptr<const Grid<T>> grid_;
  std::optional<Modulator<T>> modulator_;
  Arrangement<T> arrangement_;
  mutable Stash<Workspace> workspaces_;
};

}  // namespace unsquare
