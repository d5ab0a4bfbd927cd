// One thread's room for a frame: its window, the waves of each mode, and their gradients.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "unsquare/optics/window.hpp"
#include "unsquare/scans/optics.hpp"

namespace unsquare {

// The fields of all the modes on some packs of the detector.
template <class T>
struct Fields {
  Pack<T>* values;
  size_t modes, stride;
  size_t first, count;

  Pack<T>& at(size_t mode, size_t i) const { return values[mode * stride + i]; }
  UNSQUARE_INLINE Vec<T> intensity(size_t i) const {
    Vec<T> total = values[i].norm();
    for (size_t mode = 1; mode < modes; ++mode) total += at(mode, i).norm();
    return total;
  }
};

template <class T>
using Pieces = std::span<const Fields<T>>;

template <class T>
class Bench {
 public:
  Bench(const Optics<T>& optics, size_t modes)
      : optics_(optics),
        layout_(optics.layout()),
        sizes_(optics.sizes()),
        modes_(modes),
        image_(optics.image_size()),
        plane_(optics.plane_size()),
        work_(zeros(sizes_.work + 2 * sizes_.signal_length)),
        window_(zeros(image_)),
        planes_(zeros(modes * plane_)),
        waves_(zeros(optics.near() ? modes * image_ : 0)),
        arriving_(zeros(optics.near() ? modes * plane_ : 0)),
        shifted_(zeros(modes * image_)),
        ramp_(zeros(plane_)),
        transfer_(zeros(optics.near() ? plane_ : 0)),
        gradient_(zeros(modes * image_)),
        spectra_(zeros(modes * plane_)),
        pixels_(Buffer<T>::zeros(2 * optics.points())) {
    if (optics.near()) pieces_.push_back({waves_.data(), modes, image_, 0, image_});
    for (size_t strip = 0; !optics.near() && strip < sizes_.pattern_strips; ++strip) {
      pieces_.push_back({&planes_[strip * sizes_.pattern_stride], modes, plane_,
                         strip * sizes_.pattern_length, sizes_.pattern_length});
    }
  }

  size_t modes() const { return modes_; }
  Work<T> work() { return {work_.data(), idle_}; }
  // The window as `cut` leaves it, over √points.
  const Pack<T>* window() const { return window_.data(); }
  // Where `retrace` leaves the window's gradient, interleaved.
  T* pixels() const { return pixels_.data(); }
  // What `retrace` has added up for the probe, since this was last cleared.
  Pack<T>* probe_gradient() const { return gradient_.data(); }
  Pack<T>* gradient_spectra() const { return spectra_.data(); }

  void use_probe(const Pack<T>* images) {
    probe_ = images;
    for (size_t i = 0; i < transfer_.size(); ++i) {
      transfer_[i] = optics_.transfer()[i] * optics_.scale();
    }
  }

  // `spectra` are the probe's, over the number of points. A near-field detector moves with it.
  void use_shifted_probe(const Pack<T>* spectra, std::array<double, 2> shift) {
    use_probe(shifted_.data());
    by_detector_ = Pack<T>{};
    optics_.space().make_ramp(shift, ramp_.data());
    for (size_t mode = 0; mode < modes_; ++mode) {
      for (size_t i = 0; i < plane_; ++i) {
        planes_[i] = spectra[mode * plane_ + i].template times<false>(ramp_[i]);
      }
      optics_.to_image(planes_.data(), work(), &shifted_[mode * image_]);
    }
    for (size_t i = 0; i < transfer_.size(); ++i) {
      transfer_[i] = transfer_[i].template times<true>(ramp_[i]);
    }
  }

  // Moves the shifted probe's gradient back, into `gradient_spectra`. Returns the derivatives of
  // the loss by the shift.
  std::array<double, 2> unshift_gradient(const Pack<T>* spectra) {
    Pack<T> slope = by_detector_;
    for (size_t mode = 0; mode < modes_; ++mode) {
      optics_.to_spectrum(&gradient_[mode * image_], work(), planes_.data());
      Pack<T>* const total = &spectra_[mode * plane_];
      for (size_t i = 0; i < plane_; ++i) {
        const Pack<T> term = planes_[i].template times<true>(ramp_[i]);
        total[i] = total[i] + term;
        slope = slope + optics_.space().frequencies()[i] *
                            spectra[mode * plane_ + i].template times<true>(term).im;
      }
    }
    std::fill_n(gradient_.data(), gradient_.size(), Pack<T>{});
    return by_turns(slope);
  }

  // Takes a window to the detector and calls rewrite(fields). With `Back`, goes on as far as the
  // last sweep of the adjoint, which is `retrace`.
  template <bool Back, class Rewrite>
  void illuminate(const Window<T>& window, const T* object, Rewrite rewrite) {
    illuminate_pieces<Back>(window, object, false, [&](Pieces<T> some) { rewrite(some[0]); });
  }

  // The same with rewrite(pieces), which gets one piece at a time or, if `whole`, all at once.
  template <bool Back, class Rewrite>
  void illuminate_pieces(const Window<T>& window, const T* object, bool whole, Rewrite rewrite) {
    window.cut(object, pixels());
    tilt_ = window.tilt();
    for (size_t strip = 0; strip < sizes_.signal_strips; ++strip) {
      const size_t at = strip * sizes_.signal_length;
      layout_.read(strip, pixels(), false, optics_.scale(), &window_[at]);
      for (size_t i = at; is_tilted() && i < at + sizes_.signal_length; ++i) {
        window_[i] = window_[i].template times<false>(ramp_at(i));
      }
      for (size_t mode = 0; mode < modes_; ++mode) {
        layout_.spread(strip, &window_[at], {probe_ + mode * image_ + at, nullptr}, work(),
                       &planes_[mode * plane_]);
      }
    }
    optics_.near() ? to_near_field<Back>(rewrite) : to_far_field<Back>(whole, rewrite);
  }

  // Writes the window's gradient to `target` and, with `Probe`, adds to the probe's.
  template <bool Probe>
  void retrace(T* target) {
    const size_t length = sizes_.signal_length;
    Pack<T>* const total = &work_[sizes_.work];
    Pack<T>* const wave = total + length;
    by_tilt_ = Pack<T>{};
    for (size_t strip = 0; strip < sizes_.signal_strips; ++strip) {
      const Pack<T>* window = &window_[strip * length];
      for (size_t mode = 0; mode < modes_; ++mode) {
        const Pack<T>* probe = probe_ + mode * image_ + strip * length;
        const Pack<T>* plane = &planes_[mode * plane_];
        if constexpr (Probe) {
          layout_.collect(strip, plane, Codes<T>::clear(), work(), false, wave);
          Pack<T>* const gradient = &gradient_[mode * image_ + strip * length];
          for (size_t i = 0; i < length; ++i) {
            const Pack<T> term = wave[i].template times<true>(probe[i]);
            total[i] = mode == 0 ? term : total[i] + term;
            gradient[i] = gradient[i] + wave[i].template times<true>(window[i]);
          }
        } else {
          layout_.collect(strip, plane, {probe, nullptr}, work(), mode > 0, total);
        }
      }
      for (size_t i = 0; is_tilted() && i < length; ++i) {
        const size_t at = strip * length + i;
        by_tilt_ = by_tilt_ + optics_.offsets()[at] * total[i].template times<true>(window[i]).im;
        total[i] = total[i].template times<true>(ramp_at(at));
      }
      layout_.write(strip, total, optics_.scale(), false, target, false);
    }
  }

  // The loss's derivatives by the tilt of the frame that was last retraced, unless that was zero.
  std::array<double, 2> by_tilt() const { return by_turns(by_tilt_); }

 private:
  static std::array<double, 2> by_turns(const Pack<T>& sums) {
    return {4 * std::numbers::pi * sum_lanes(sums.re), 4 * std::numbers::pi * sum_lanes(sums.im)};
  }

  bool is_tilted() const { return tilt_[0] != 0 || tilt_[1] != 0; }
  UNSQUARE_INLINE Pack<T> ramp_at(size_t i) const {
    return turned<T>(optics_.offsets()[i].re * tilt_[0] + optics_.offsets()[i].im * tilt_[1]);
  }

  static Buffer<Pack<T>> zeros(size_t size) { return Buffer<Pack<T>>::zeros(size); }

  template <bool Back, class Rewrite>
  void to_far_field(bool whole, Rewrite& rewrite) {
    const size_t count = whole ? pieces_.size() : 1;
    for (size_t first = 0; first < pieces_.size(); first += count) {
      for (size_t strip = first; strip < first + count; ++strip) {
        for (size_t mode = 0; mode < modes_; ++mode) {
          layout_.forward(strip, &pieces_[strip].at(mode, 0), work());
        }
      }
      rewrite(Pieces<T>(&pieces_[first], count));
      for (size_t strip = first; Back && strip < first + count; ++strip) {
        for (size_t mode = 0; mode < modes_; ++mode) {
          layout_.backward(strip, &pieces_[strip].at(mode, 0), work());
        }
      }
    }
  }

  template <bool Back, class Rewrite>
  void to_near_field(Rewrite& rewrite) {
    for (size_t mode = 0; mode < modes_; ++mode) {
      propagate<false>(mode);
      optics_.collect(&planes_[mode * plane_], work(), &waves_[mode * image_]);
    }
    rewrite(Pieces<T>(pieces_));
    for (size_t mode = 0; Back && mode < modes_; ++mode) {
      optics_.spread(&waves_[mode * image_], work(), &planes_[mode * plane_]);
      propagate<true>(mode);
    }
  }

  template <bool Adjoint>
  void propagate(size_t mode) {
    for (size_t strip = 0; strip < sizes_.pattern_strips; ++strip) {
      const size_t at = strip * sizes_.pattern_stride;
      Pack<T>* const z = &planes_[mode * plane_ + at];
      Pack<T>* const arriving = &arriving_[mode * plane_ + at];
      const Pack<T>* factors = &transfer_[at];
      const Pack<T>* frequencies = optics_.space().frequencies() + at;
      const auto multiply = [=, this](Range range) {
        Pack<T> slope{};
        for (size_t i = range.begin; i < range.end; ++i) {
          if constexpr (Adjoint)
            slope = slope + frequencies[i] * arriving[i].template times<true>(z[i]).im;
          z[i] = z[i].template times<Adjoint>(factors[i]);
          if constexpr (!Adjoint) arriving[i] = z[i];
        }
        by_detector_ = by_detector_ - slope;
      };
      layout_.round_trip(strip, z, work(), std::cref(multiply));
    }
  }

  const Optics<T>& optics_;
  const Layout<T>& layout_;
  const Layout<T>::Sizes& sizes_;
  size_t modes_, image_, plane_;
  Prefetcher idle_;
  const Pack<T>* probe_ = nullptr;
  Pack<T> by_detector_{};  // The part of `unshift_gradient`'s result that comes of its moving.
  std::array<T, 2> tilt_{};
  Pack<T> by_tilt_{};
  Buffer<Pack<T>> work_, window_, planes_, waves_, arriving_, shifted_, ramp_, transfer_, gradient_,
      spectra_;
  Buffer<T> pixels_;
  std::vector<Fields<T>> pieces_;
};

}  // namespace unsquare
