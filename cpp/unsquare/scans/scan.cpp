#include "unsquare/scans/scan.hpp"

#include <deque>

#include "unsquare/threads.hpp"

namespace unsquare {

// The benches of one call. Each takes a fixed share of the frames and has sums of its own, so the
// rounding does not depend on which thread was quicker.
template <class T>
class Scan<T>::Crew {
 public:
  Crew(const Scan& owner, const Scene<T>& scene, size_t frames_at_once)
      : owner_(owner),
        optics_(owner.optics_),
        scene_(scene),
        probe_(Buffer<Pack<T>>::zeros(scene.modes * optics_.image_size())),
        shifting_(std::ranges::any_of(
            scene.frames, [](const Frame& frame) { return frame.shift != std::array{0.0, 0.0}; })) {
    const size_t values = frames_at_once * scene.modes * optics_.points();
    for (size_t i = 0; i < std::min(frames_at_once, useful_threads(scene.threads, values)); ++i) {
      auto& bench = benches_.emplace_back(owner.benches_.take(i));
      if (!bench || bench->modes() != scene.modes) {
        bench = std::make_unique<Bench<T>>(optics_, scene.modes);
      }
      std::fill_n(bench->probe_gradient(), probe_.size(), Pack<T>{});
    }
    for (size_t mode = 0; mode < scene.modes; ++mode) {
      optics_.read(scene.probe + 2 * mode * optics_.points(), false, 1, probe(mode));
    }
  }
  Crew(const Crew&) = delete;
  Crew& operator=(const Crew&) = delete;
  ~Crew() {
    for (size_t i = 0; i < size(); ++i) owner_.benches_.put(i, std::move(benches_[i]));
  }

  size_t size() const { return benches_.size(); }
  Bench<T>& bench(size_t share) const { return *benches_[share]; }
  Pack<T>* probe(size_t mode) const { return &probe_[mode * optics_.image_size()]; }
  const std::array<double, 2>& by_shift(size_t row) const { return by_shift_[row]; }
  Range part(size_t count, size_t share) const {
    return {count * share / size(), count * (share + 1) / size()};
  }
  Window<T> window(size_t row) const {
    return {scene_.frames[row], optics_.rows(), 2 * optics_.columns(), 2 * scene_.columns};
  }
  template <class Body>
  void in_shares(Body body) const {
    parallel_for(size(), size(), [&](size_t share, size_t /*slot*/) { body(share); });
  }

  // Takes that frame to the detector, where it meets its data, and with `Back` starts back.
  template <bool Back>
  void compare(size_t share, size_t row, const T* object, Readout<T>& readout, Sums& sums) const {
    readout.load_frame(scene_.frames[row]);
    bench(share).template illuminate_pieces<Back>(
        window(row), object, readout.is_flawed(),
        [&](Pieces<T> pieces) { readout.compare(pieces, column(sums, row)); });
  }

  // Calls body(share, row of the table) with that frame's probe on the share's bench, and writes
  // the probe's gradient unless `of_probe` is null.
  template <class Body>
  void for_each_frame(T* of_probe, Body body) {
    const Buffer<Pack<T>> spectra = probe_spectra();
    by_shift_.resize(scene_.frames.size());
    in_shares([&](size_t share) {
      Bench<T>& mine = bench(share);
      mine.use_probe(probe(0));
      if (of_probe != nullptr) std::fill_n(mine.gradient_spectra(), spectra.size(), Pack<T>{});
      const Range rows = part(scene_.frames.size(), share);
      for (size_t row = rows.begin; row < rows.end; ++row) {
        const auto& shift = scene_.frames[row].shift;
        if (shifting_ && (row == rows.begin || shift != scene_.frames[row - 1].shift)) {
          mine.use_shifted_probe(spectra.data(), shift);
        }
        body(share, row);
        const bool last = row + 1 == rows.end || shift != scene_.frames[row + 1].shift;
        if (shifting_ && last && of_probe != nullptr)
          by_shift_[row] = mine.unshift_gradient(spectra.data());
      }
    });
    if (of_probe != nullptr) write_probe_gradient(of_probe);
  }

  // The same, with body(share, row, an object's worth of sums), which end up in `total`.
  template <class Body>
  void add_up_frames(T* total, T* of_probe, Body body) {
    const size_t length = 2 * scene_.rows * scene_.columns;
    const Buffer<T> others((size() - 1) * length);
    const auto sums = [&](size_t share) {
      return share == 0 ? total : &others[(share - 1) * length];
    };
    in_shares([&](size_t share) { std::fill_n(sums(share), length, T{0}); });
    for_each_frame(of_probe, [&](size_t share, size_t row) { body(share, row, sums(share)); });
    in_shares([&](size_t piece) {
      const Range range = part(length, piece);
      for (size_t share = 1; share < size(); ++share) {
        const T* more = sums(share);
        for (size_t i = range.begin; i < range.end; ++i) total[i] += more[i];
      }
    });
  }

 private:
  Buffer<Pack<T>> probe_spectra() const {
    auto spectra = Buffer<Pack<T>>::zeros(shifting_ ? scene_.modes * optics_.plane_size() : 0);
    for (size_t mode = 0; shifting_ && mode < scene_.modes; ++mode) {
      optics_.to_spectrum(probe(mode), bench(0).work(), &spectra[mode * optics_.plane_size()]);
    }
    for (size_t i = 0; i < spectra.size(); ++i) spectra[i] = spectra[i] * both_scales();
    return spectra;
  }

  void write_probe_gradient(T* target) const {
    const size_t length = shifting_ ? optics_.plane_size() : optics_.image_size();
    parallel_for(scene_.modes, size(), [&](size_t mode, size_t slot) {
      const auto sums = [&](size_t share) {
        const Bench<T>& one = bench(share);
        return (shifting_ ? one.gradient_spectra() : one.probe_gradient()) + mode * length;
      };
      for (size_t share = 1; share < size(); ++share) {
        std::transform(sums(0), sums(0) + length, sums(share), sums(0), std::plus{});
      }
      Pack<T>* const image = bench(0).probe_gradient() + mode * optics_.image_size();
      if (shifting_) optics_.to_image(sums(0), bench(slot).work(), image);
      optics_.write(image, shifting_ ? both_scales() : 1, target + 2 * mode * optics_.points());
    });
  }

  T both_scales() const { return optics_.scale() * optics_.scale(); }

  const Scan& owner_;
  const Optics<T>& optics_;
  const Scene<T>& scene_;
  Buffer<Pack<T>> probe_;
  bool shifting_;
  std::vector<std::array<double, 2>> by_shift_;
  std::vector<std::unique_ptr<Bench<T>>> benches_;
};

namespace {

// Calls body(pack, lane, pixel) for each lane of the fields.
template <class T, class Body>
void for_each_lane(const Optics<T>& optics, const Fields<T>& z, Body body) {
  const uint32_t* pixels = &optics.pixels()[z.first * kLanes<T>];
  for (size_t i = 0; i < z.count; ++i) {
    for (size_t lane = 0; lane < kLanes<T>; ++lane) body(i, lane, pixels[i * kLanes<T> + lane]);
  }
}

template <class T>
T largest(const T* values, size_t count) {
  Vec<T> most{};
  for (size_t i = 0; i < count; i += kLanes<T>) most = at_least(load(values + i, count - i), most);
  return std::ranges::max(std::bit_cast<std::array<T, kLanes<T>>>(most));
}

}  // namespace

template <class T>
void Scan<T>::forward(const Scene<T>& scene, T* fields) const {
  Crew crew(*this, scene, scene.frames.size());
  const size_t points = optics_.points();
  crew.for_each_frame(nullptr, [&](size_t share, size_t row) {
    auto* const frame = reinterpret_cast<std::complex<T>*>(fields) +
                        static_cast<size_t>(scene.frames[row].index) * scene.modes * points;
    crew.bench(share).template illuminate<false>(crew.window(row), scene.object, [&](auto z) {
      for_each_lane(optics_, z, [&](size_t i, size_t lane, size_t pixel) {
        for (size_t mode = 0; pixel < points && mode < z.modes; ++mode) {
          frame[mode * points + pixel] = {z.at(mode, i).re[lane], z.at(mode, i).im[lane]};
        }
      });
    });
  });
}

template <class T>
void Scan<T>::intensities(const Scene<T>& scene, T* intensities) const {
  Crew crew(*this, scene, scene.frames.size());
  const size_t points = optics_.points();
  crew.for_each_frame(nullptr, [&](size_t share, size_t row) {
    T* const frame = intensities + static_cast<size_t>(scene.frames[row].index) * points;
    const auto exposure = static_cast<T>(scene.frames[row].exposure);
    crew.bench(share).template illuminate<false>(crew.window(row), scene.object, [&](auto z) {
      for (size_t i = 0; i < z.count; ++i) z.at(0, i).re = exposure * z.intensity(i);
      for_each_lane(optics_, z, [&](size_t i, size_t lane, size_t pixel) {
        if (pixel < points) frame[pixel] = z.at(0, i).re[lane];
      });
    });
  });
}

template <class T>
void Scan<T>::backward(const Scene<T>& scene, const T* fields, T* object) const {
  Crew crew(*this, scene, scene.frames.size());
  const size_t points = optics_.points();
  crew.add_up_frames(object, nullptr, [&](size_t share, size_t row, T* total) {
    const auto* frame = reinterpret_cast<const std::complex<T>*>(fields) +
                        static_cast<size_t>(scene.frames[row].index) * scene.modes * points;
    Bench<T>& bench = crew.bench(share);
    bench.template illuminate<true>(crew.window(row), scene.object, [&](auto z) {
      for_each_lane(optics_, z, [&](size_t i, size_t lane, size_t pixel) {
        for (size_t mode = 0; mode < z.modes; ++mode) {
          z.at(mode, i).set(lane, pixel < points ? frame[mode * points + pixel] : 0);
        }
      });
    });
    bench.template retrace<false>(bench.pixels());
    crew.window(row).add(bench.pixels(), total);
  });
}

template <class T>
Sums Scan<T>::gradient(const Scene<T>& scene, const Recording<T>& data, T* of_object,
                       T* of_probe) const {
  Crew crew(*this, scene, scene.frames.size());
  const Buffer<T> dark = Readout<T>::pack_dark(optics_, data.dark);
  std::deque<Readout<T>> readouts;
  for (size_t i = 0; i < crew.size(); ++i) readouts.emplace_back(optics_, data, dark.data());
  Sums sums = Sums::Zero(kTotals, as_index(scene.frames.size()));
  if (of_object == nullptr) {
    crew.for_each_frame(nullptr, [&](size_t share, size_t row) {
      crew.template compare<false>(share, row, scene.object, readouts[share], sums);
    });
    return sums;
  }
  // Far enough apart not to share a line of cache.
  const size_t room = Window<T>::scratch_size(2 * optics_.columns()) + kCacheLine;
  const auto lines = Buffer<T>::zeros(crew.size() * room);
  crew.add_up_frames(of_object, of_probe, [&](size_t share, size_t row, T* total) {
    Bench<T>& bench = crew.bench(share);
    const Window<T> window = crew.window(row);
    crew.template compare<true>(share, row, scene.object, readouts[share], sums);
    of_probe == nullptr ? bench.template retrace<false>(bench.pixels())
                        : bench.template retrace<true>(bench.pixels());
    std::ranges::copy(
        window.add_gradient(bench.pixels(), scene.object, total, &lines[share * room]),
        column(sums, row) + kByRow);
    std::ranges::copy(bench.by_tilt(), column(sums, row) + kByRowTilt);
  });
  for (Readout<T>& readout : readouts) readout.report();
  for (size_t row = 0; row < scene.frames.size(); ++row) {
    std::ranges::copy(crew.by_shift(row), column(sums, row) + kByRowShift);
  }
  return sums;
}

template <class T>
Sums Scan<T>::sweep(const Scene<T>& scene, const Recording<T>& data, const Strides<T>& strides,
                    T* object, T* probe) const {
  Crew crew(*this, scene, std::min(strides.batch, scene.frames.size()));
  const size_t image = optics_.image_size();
  const size_t length = 2 * optics_.columns();
  const size_t scalars = 2 * optics_.points();
  const Buffer<T> dark = Readout<T>::pack_dark(optics_, data.dark);
  std::deque<Readout<T>> readouts;
  for (size_t i = 0; i < crew.size(); ++i) readouts.emplace_back(optics_, data, dark.data());
  const Buffer<T> gradients(strides.batch * scalars);
  // The light of the batch on the object, and of the probe; both parts of a point have it.
  const auto on_object = Buffer<T>::zeros(2 * scene.rows * scene.columns);
  const Buffer<T> of_probe(scalars);
  const auto packed_of_probe = Buffer<Pack<T>>::zeros(image);
  const auto on_probe = Buffer<Vec<T>>::zeros(crew.size() * image);
  Sums sums = Sums::Zero(kTotals, as_index(scene.frames.size()));

  const auto step_probe = [&](Range packs, T floor) {
    for (size_t i = packs.begin; i < packs.end; ++i) {
      Vec<T> light = Vec<T>{} + floor;
      for (size_t share = 0; share < crew.size(); ++share) {
        light += std::exchange(on_probe[share * image + i], Vec<T>{});
      }
      const Vec<T> step = strides.probe * optics_.scale() * optics_.scale() / light;
      Vec<T> intensity{};
      for (size_t mode = 0; mode < scene.modes; ++mode) {
        Pack<T>& value = crew.probe(mode)[i];
        for (size_t share = 0; share < crew.size(); ++share) {
          Pack<T>& gradient = crew.bench(share).probe_gradient()[mode * image + i];
          value = value - gradient * step;
          gradient = Pack<T>{};
        }
        intensity += value.norm();
      }
      packed_of_probe[i] = {intensity, intensity};
    }
  };
  // The rows of the object are dealt out, so that no two shares touch one.
  const auto step_object = [&](size_t share, Range batch, T floor) {
    const auto for_each_row = [&](auto body) {
      for (size_t row = batch.begin; row < batch.end; ++row) {
        const Frame& frame = scene.frames[row];
        for (size_t line = 0; line < optics_.rows(); ++line) {
          if ((static_cast<size_t>(frame.corner[0]) + line) / 4 % crew.size() != share) continue;
          body(crew.window(row).start_of(line), line * length, row);
        }
      }
    };
    for_each_row([&](size_t there, size_t here, size_t row) {
      const auto exposure = static_cast<T>(scene.frames[row].exposure);
      T* const light = &on_object[there];
      const T* more = &of_probe[here];
      for (size_t i = 0; i < length; ++i) light[i] += exposure * more[i];
    });
    for_each_row([&, step = strides.object](size_t there, size_t here, size_t row) {
      const T* gradient = &gradients[(row - batch.begin) * scalars + here];
      const T* light = &on_object[there];
      for (size_t i = 0; i < length; ++i)
        object[there + i] -= step * gradient[i] / (light[i] + floor);
    });
    for_each_row(
        [&](size_t there, size_t, size_t) { std::fill_n(&on_object[there], length, T{0}); });
  };

  constexpr T kTiny = 1e-20;
  step_probe({0, image}, 1);  // With no gradient, this only finds its light.
  std::vector<T> most(crew.size());
  for (size_t first = 0; first < scene.frames.size(); first += strides.batch) {
    const Range batch{first, std::min(first + strides.batch, scene.frames.size())};
    optics_.write(packed_of_probe.data(), 1, of_probe.data());
    crew.in_shares([&](size_t share) {
      Bench<T>& bench = crew.bench(share);
      bench.use_probe(crew.probe(0));
      Vec<T>* const light = &on_probe[share * image];
      const Range mine = crew.part(batch.size(), share);
      for (size_t row = first + mine.begin; row < first + mine.end; ++row) {
        crew.template compare<true>(share, row, object, readouts[share], sums);
        bench.template retrace<true>(&gradients[(row - first) * scalars]);
        const auto exposure = static_cast<T>(scene.frames[row].exposure);
        for (size_t i = 0; i < image; ++i) light[i] += exposure * bench.window()[i].norm();
      }
      most[share] = largest(reinterpret_cast<const T*>(light), image * kLanes<T>);
    });
    const T object_floor = strides.object_floor * largest(of_probe.data(), scalars) + kTiny;
    const T probe_floor = strides.probe_floor * std::reduce(most.begin(), most.end()) + kTiny;
    crew.in_shares([&](size_t share) {
      step_object(share, batch, object_floor);
      step_probe(crew.part(image, share), probe_floor);
    });
  }
  for (size_t mode = 0; mode < scene.modes; ++mode) {
    optics_.write(crew.probe(mode), 1, probe + mode * scalars);
  }
  return sums;
}

template class Scan<float>;
template class Scan<double>;

}  // namespace unsquare
