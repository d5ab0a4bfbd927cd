#include "unsquare/benches/near_field.hpp"

#include <deque>

#include "unsquare/threads.hpp"

namespace unsquare {

// Some frames of one trip, taken one after another through one plane.
template <class T>
class NearField<T>::Share {
 public:
  Share(const NearField& owner, const Trip& trip, const Arrangement<T>& arrangement, Totals& totals,
        size_t slot, size_t threads)
      : owner_(owner),
        grid_(*owner.grid_),
        layout_(*grid_.layout),
        sizes_(layout_.sizes()),
        trip_(trip),
        arrangement_(arrangement),
        totals_(totals),
        slot_(slot),
        threads_(threads),
        room_(owner.workspaces_.take(slot)) {
    if (!room_) room_ = std::make_unique<Workspace>();
    const size_t image = sizes_.signal_strips * sizes_.signal_length;
    const size_t either = masked() ? image : layout_.plane_size();
    const bool bins = grid_.camera && grid_.camera->bins();
    claim(room_->source, slot == 0 ? either : 0);
    claim(room_->total, either);
    claim(room_->plane, layout_.plane_size());
    claim(room_->leaving, masked() && trip.slopes ? layout_.plane_size() : 0);
    claim(room_->wave, bins || flawed() ? image : 0);
    claim(room_->light, bins ? grid_.points : 0);
    claim(room_->strips, trip.threads * scratch_size());
    if (flawed() && !room_->sensor) {
      room_->sensor = std::make_unique<Sensor<T>>(camera().rows(), camera().columns());
    }
    if (warped() && !room_->warp) {
      room_->warp = std::make_unique<Warp<T>>(camera().rows(), camera().columns());
    }
  }
  Share(const Share&) = delete;
  Share& operator=(const Share&) = delete;
  ~Share() { owner_.workspaces_.put(slot_, std::move(room_)); }

  // What all the frames start from, by all the threads.
  const Pack<T>* prepare() {
    Pack<T>* const source = room_->source.data();
    if (trip_.input == nullptr) return source;
    each(sizes_.signal_strips, trip_.threads, [&](size_t strip, const Scratch& s) {
      layout_.read(strip, trip_.input, trip_.real, scale(),
                   masked() ? source + strip * sizes_.signal_length : s.wave);
      if (!masked()) layout_.spread(strip, s.wave, Codes<T>::clear(), s.work, source);
    });
    each(masked() ? 0 : sizes_.pattern_strips, trip_.threads, [&](size_t strip, const Scratch& s) {
      layout_.forward(strip, source + strip * sizes_.pattern_stride, s.work);
    });
    return source;
  }

  void run(const Pack<T>* source, Range frames) {
    source_ = source;
    size_t kept = 0;
    for (frame_ = frames.begin; frame_ < frames.end; ++frame_) {
      add_ = frame_ > frames.begin;
      if (masked() && trip_.input != nullptr) modulate();
      if (grid_.camera) {
        // Neighbours in the same pose share their transfer function.
        kept += add_ && frame().pose != arrangement_.frames[frame_ - 1].pose;
        if (room_->transfers.size() <= kept) room_->transfers.emplace_back();
        use(room_->transfers[kept]);
        if (trip_.input != nullptr) propagate<false>();
        (camera().bins() || flawed()) && trip_.rule != nullptr ? detect_light() : detect();
        if (trip_.output != nullptr) propagate<true>();
      } else {
        detect_far();
      }
      if (masked() && trip_.output != nullptr) demodulate();
    }
  }

  // Adds the derivatives by the camera's flaws.
  void report() const {
    if (flawed()) room_->sensor->report(arrangement_.flaws.slopes);
  }

  // Adds the totals of all the shares, of which this is the first, and writes the output.
  void finish(const std::deque<Share>& shares) {
    Pack<T>* const total = room_->total.data();
    const auto gather = [&](Range packs) {
      for (size_t share = 1; share < shares.size(); ++share) {
        const Pack<T>* more = shares[share].room_->total.data();
        for (size_t i = packs.begin; i < packs.end; ++i) total[i] = total[i] + more[i];
      }
    };
    each(masked() ? 0 : sizes_.pattern_strips, trip_.threads, [&](size_t strip, const Scratch& s) {
      gather(of_plane(strip));
      layout_.backward(strip, total + of_plane(strip).begin, s.work);
    });
    each(sizes_.signal_strips, trip_.threads, [&](size_t strip, const Scratch& s) {
      const size_t at = strip * sizes_.signal_length;
      masked() ? gather({at, at + sizes_.signal_length})
               : layout_.collect(strip, total, Codes<T>::clear(), s.work, false, s.wave);
      layout_.write(strip, masked() ? total + at : s.wave, scale(), false, trip_.output,
                    trip_.real);
    });
  }

 private:
  struct Scratch {
    Work<T> work;
    Pack<T>*wave, *spare, *fields;
  };

  template <class Value>
  static void claim(Buffer<Value>& buffer, size_t size) {
    if (buffer.size() < size) buffer = Buffer<Value>::zeros(size);
  }

  bool masked() const { return owner_.modulator_.has_value(); }
  bool flawed() const { return arrangement_.flaws.values != nullptr; }
  bool warped() const { return flawed() && arrangement_.warps != nullptr; }
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): only the ways with a camera come here.
  const Camera<T>& camera() const { return *grid_.camera; }
  const Arrangement<T>::Frame& frame() const { return arrangement_.frames[frame_]; }
  size_t line() const { return std::max(sizes_.signal_length, owner_.length()); }
  size_t scratch_size() const { return sizes_.work + 3 * line(); }
  // The transforms are not normalised.
  T scale() const {
    const auto count = static_cast<T>(grid_.frequencies);
    return trip_.scale / (grid_.camera ? count : std::sqrt(count));
  }
  Range of_plane(size_t strip) const {
    return {strip * sizes_.pattern_stride, strip * sizes_.pattern_stride + sizes_.pattern_length};
  }
  double* sums(size_t part) const {
    return column(totals_.of_frames, frame_ * (totals_.of_frames.cols() / owner_.frames()) + part);
  }

  template <class Body>
  void each(size_t count, size_t threads, Body body) const {
    parallel_for(count, threads, [&](size_t index, size_t slot) {
      Prefetcher idle;
      Pack<T>* const work = &room_->strips[slot * scratch_size()];
      Pack<T>* const rest = work + sizes_.work;
      body(index, Scratch{{work, idle}, rest, rest + line(), rest + 2 * line()});
    });
  }

  void use(Transfer& transfer) {
    claim(transfer.factors, layout_.plane_size());
    transfer_ = transfer.factors.data();
    if (transfer.pose == frame().pose) return;
    each(sizes_.pattern_strips, threads_, [&](size_t strip, const Scratch&) {
      grid_.space.make_transfer(frame().pose, of_plane(strip), transfer.factors.data());
    });
    transfer.pose = frame().pose;
  }

  void modulate() const {
    each(sizes_.signal_strips, threads_, [&](size_t strip, const Scratch& s) {
      layout_.spread(strip, source_ + strip * sizes_.signal_length, mask(strip, s), s.work,
                     room_->plane.data());
    });
  }

  void demodulate() const {
    const size_t scalars = 2 * grid_.points;
    const bool kept = (frame_ + 1) * scalars <= trip_.waves.size();
    each(sizes_.signal_strips, threads_, [&](size_t strip, const Scratch& s) {
      const size_t at = strip * sizes_.signal_length;
      Pack<T>* const total = &room_->total[at];
      if (!kept && !owner_.modulator_->responds()) {
        layout_.collect(strip, room_->plane.data(), mask(strip, s), s.work, add_, total);
        return;
      }
      layout_.collect(strip, room_->plane.data(), Codes<T>::clear(), s.work, false, s.wave);
      mask(strip, s).demodulate({0, sizes_.signal_length}, s.wave, add_, total);
      if (kept) layout_.write(strip, s.wave, scale(), false, &trip_.waves[frame_ * scalars], false);
      if (owner_.modulator_->responds()) {
        owner_.modulator_->add_slopes(frame_, strip, source_ + at, s.wave,
                                      sums(strip) + kByResponse);
      }
    });
  }

  Codes<T> mask(size_t strip, const Scratch& s) const {
    // NOLINTNEXTLINE(bugprone-unchecked-optional-access): only the ways with masks come here.
    return owner_.modulator_->codes(frame_, strip, arrangement_.response, s.spare);
  }

  // With no masks the spectrum is shared, which leaves half of each round trip.
  template <bool Back>
  void propagate() const {
    Pack<T>* const plane = room_->plane.data();
    const Pack<T>* leaving = masked() ? room_->leaving.data() : source_;
    const auto gain = static_cast<T>(std::sqrt(frame().exposure));
    each(sizes_.pattern_strips, threads_, [&](size_t strip, const Scratch& s) {
      const size_t at = of_plane(strip).begin;
      const auto multiply = [&, factors = transfer_](Range range) {
        const Range packs{at + range.begin, at + range.end};
        if (!Back && masked() && trip_.slopes) {
          std::copy(plane + packs.begin, plane + packs.end, &room_->leaving[packs.begin]);
        }
        const Pack<T>* from = Back || masked() ? plane : source_;
        for (size_t i = packs.begin; i < packs.end; ++i) {
          plane[i] = from[i].template times<Back>(factors[i]) * gain;
        }
        if (Back && trip_.slopes) {
          const double weight = frame().exposure * static_cast<double>(grid_.points);
          grid_.space.add_slopes(leaving, plane, packs, weight, sums(strip));
        }
        Pack<T>* const total = room_->total.data();
        for (size_t i = packs.begin; Back && !masked() && i < packs.end; ++i) {
          total[i] = add_ ? total[i] + plane[i] : plane[i];
        }
      };
      if (masked()) {
        layout_.round_trip(strip, plane + at, s.work, std::cref(multiply));
        return;
      }
      if (Back) layout_.forward(strip, plane + at, s.work);
      multiply({0, sizes_.pattern_length});
      if (!Back) layout_.backward(strip, plane + at, s.work);
    });
  }

  auto rule_at(size_t piece, size_t offset = 0) const {
    const size_t index = frame_ * owner_.pieces() + piece;
    return [=, this](std::span<Pack<T>> z) {
      trip_.rule->apply(z, trip_.item, (index * owner_.length() + offset) * kLanes<T>,
                        column(totals_.of_rule, index));
    };
  }

  void detect() const {
    const size_t length = sizes_.signal_length;
    const size_t first = 2 * frame_ * grid_.points;
    each(sizes_.signal_strips, threads_, [&](size_t strip, const Scratch& s) {
      const Codes<T> window =
          trip_.rule == nullptr ? Codes<T>::clear() : grid_.camera->window(strip);
      if (trip_.rule != nullptr) {
        trip_.rule->prefetch(s.work.prefetcher, trip_.item,
                             (frame_ * sizes_.signal_strips + strip) * length * kLanes<T>,
                             length * kLanes<T>);
      }
      trip_.input == nullptr
          ? layout_.read(strip, trip_.fields_in + first, false, 1, s.wave)
          : layout_.collect(strip, room_->plane.data(), window, s.work, false, s.wave);
      if (trip_.fields_out != nullptr) {
        layout_.write(strip, s.wave, 1, false, trip_.fields_out + first, false);
      } else if (trip_.rule != nullptr && arrangement_.background == 0) {
        rule_at(strip)({s.wave, length});
      } else if (trip_.rule != nullptr) {
        auto* const light = reinterpret_cast<Vec<T>*>(s.spare);
        for (size_t i = 0; i < length; ++i) light[i] = s.wave[i].norm();
        sums(strip)[kByStrayLight] +=
            respond_to_light(light, length, arrangement_.background, s.fields, rule_at(strip));
        for (size_t i = 0; i < length; ++i) s.wave[i] = s.wave[i] * light[i];
      }
      if (trip_.output != nullptr)
        layout_.spread(strip, s.wave, window, s.work, room_->plane.data());
    });
  }

  // A pixel's light may come from several strips, so it goes by way of the user's order.
  void detect_light() const {
    const size_t length = sizes_.signal_length;
    Sensor<T>* const sensor = flawed() ? room_->sensor.get() : nullptr;
    T* const light = flawed() ? sensor->light() : room_->light.data();
    T* const slope = flawed() ? sensor->slope() : light;
    each(sizes_.signal_strips, threads_, [&](size_t strip, const Scratch& s) {
      Pack<T>* const wave = &room_->wave[strip * length];
      // Flaws bring in light from beyond the camera's edge.
      const Codes<T> window = flawed() ? Codes<T>::clear() : camera().window(strip);
      layout_.collect(strip, room_->plane.data(), window, s.work, false, wave);
      for (size_t i = 0; i < length; ++i) s.wave[i] = {wave[i].norm(), Vec<T>{}};
      layout_.write(strip, s.wave, 1, false, light, true);
    });
    if (flawed()) expose(*sensor);
    T* const model = flawed() ? sensor->model() : light;
    camera().bins() ? respond_binned(model, slope) : respond(model, slope);
    if (trip_.output == nullptr) return;
    if (flawed()) retrace(*sensor);
    each(sizes_.signal_strips, threads_, [&](size_t strip, const Scratch& s) {
      layout_.read(strip, slope, true, 1, s.spare);
      layout_.spread(strip, &room_->wave[strip * length], {s.spare, nullptr}, s.work,
                     room_->plane.data());
    });
  }

  // From the model's light at each point of the grid to the loss's derivative by it.
  void respond(const T* model, T* slope) const {
    const size_t length = sizes_.signal_length;
    each(sizes_.signal_strips, threads_, [&](size_t strip, const Scratch& s) {
      auto* const light = reinterpret_cast<Vec<T>*>(s.spare);
      layout_.read(strip, model, true, 1, s.wave);
      for (size_t i = 0; i < length; ++i) light[i] = s.wave[i].re;
      sums(strip)[kByStrayLight] +=
          respond_to_light(light, length, arrangement_.background, s.fields, rule_at(strip));
      for (size_t i = 0; i < length; ++i) s.wave[i] = {light[i], Vec<T>{}};
      layout_.write(strip, s.wave, 1, false, slope, true);
    });
  }

  void respond_binned(T* model, T* slope) const {
    if (slope != model) std::fill_n(slope, grid_.points, T{0});
    each(camera().pieces(), threads_, [&](size_t row, const Scratch& s) {
      camera().bin(row, model, reinterpret_cast<T*>(s.spare));
      sums(row)[kByStrayLight] +=
          respond_to_light(reinterpret_cast<Vec<T>*>(s.spare), camera().length(),
                           arrangement_.background, s.fields, rule_at(row));
      camera().unbin(row, reinterpret_cast<T*>(s.spare), slope);
    });
  }

  template <class Body>
  void in_bands(Body body) const {
    const size_t rows = camera().rows();
    parallel_for(threads_, threads_, [&](size_t band, size_t /*slot*/) {
      body(Range{rows * band / threads_, rows * (band + 1) / threads_});
    });
  }

  void expose(const Sensor<T>& sensor) const {
    if (warped()) {
      room_->warp->take(sensor.light());
      in_bands(
          [&](Range rows) { room_->warp->look(arrangement_.warps[frame_], rows, sensor.light()); });
    }
    in_bands([&](Range rows) { sensor.expose(arrangement_.flaws.values, rows); });
  }

  void retrace(Sensor<T>& sensor) const {
    in_bands([&](Range rows) { sensor.absorb(arrangement_.flaws.values, rows); });
    in_bands([&](Range rows) { sensor.release(arrangement_.flaws.values, rows); });
    if (!warped()) return;
    const auto by_warp = room_->warp->retrace(arrangement_.warps[frame_], sensor.slope());
    sums(0)[kByWarp] = by_warp.real();
    sums(0)[kByWarp + 1] = by_warp.imag();
  }

  void detect_far() const {
    each(sizes_.pattern_strips, threads_, [&](size_t strip, const Scratch& s) {
      Pack<T>* const z = &room_->plane[of_plane(strip).begin];
      const auto apply = [&](Range range) {
        rule_at(strip, range.begin)({z + range.begin, range.size()});
      };
      layout_.round_trip(strip, z, s.work, std::cref(apply));
    });
  }

  const NearField& owner_;
  const Grid<T>& grid_;
  const Layout<T>& layout_;
  const Layout<T>::Sizes& sizes_;
  const Trip& trip_;
  const Arrangement<T>& arrangement_;
  Totals& totals_;
  size_t slot_, threads_;
  std::unique_ptr<Workspace> room_;
  const Pack<T>* source_ = nullptr;
  const Pack<T>* transfer_ = nullptr;
  size_t frame_ = 0;
  bool add_ = false;  // Whether the total already holds a frame.
};

template <class T>
NearField<T>::Totals NearField<T>::travel(const Trip& asked,
                                          const Arrangement<T>& arrangement) const {
  Trip trip = asked;
  const size_t cost = 2 * sizes().cost * grid_->frequencies;
  const size_t threads = useful_threads(asked.threads, frames() * cost);
  trip.threads = useful_threads(threads, cost);
  // Threads that take whole frames exchange no planes, which pays while a plane fits in cache.
  constexpr size_t kCachedPlane = size_t{5} << 20U;
  const bool cached = grid_->layout->plane_size() * sizeof(Pack<T>) <= kCachedPlane;
  const bool even = frames() % threads == 0 || frames() >= 4 * threads || trip.threads == 1;
  const size_t count = cached && even ? std::min(threads, frames()) : 1;

  const size_t parts = std::max({pieces(), sizes().signal_strips, sizes().pattern_strips});
  Totals totals{trip.rule == nullptr ? Sums(0, frames()) : trip.rule->no_sums(frames() * pieces()),
                Sums::Zero(kBenchSums, as_index(frames() * parts))};
  std::deque<Share> shares;
  for (size_t i = 0; i < count; ++i) {
    shares.emplace_back(*this, trip, arrangement, totals, i, count > 1 ? 1 : trip.threads);
  }
  const Pack<T>* source = shares[0].prepare();
  parallel_for(count, count, [&](size_t i, size_t /*slot*/) {
    shares[i].run(source, {frames() * i / count, frames() * (i + 1) / count});
  });
  if (trip.output != nullptr) shares[0].finish(shares);
  for (const Share& share : shares) share.report();
  return {sum_parts(totals.of_rule, frames()), sum_parts(totals.of_frames, frames())};
}

template <class T>
Sums NearField<T>::pass(const Block<T>& block, const Rule<T>& rule) const {
  Sums sums = rule.no_sums(block.items.size());
  for (size_t index = 0; index < block.items.size(); ++index) {
    const size_t item = block.items[index];
    const size_t first = item * this->signal_stride(block.real);
    const Trip trip{.input = block.input + first,
                    .output = block.output + first,
                    .real = block.real,
                    .scale = block.scale,
                    .threads = block.threads,
                    .rule = &rule,
                    .item = item};
    sums.col(as_index(index)) = travel(trip, arrangement_).of_rule.rowwise().sum();
  }
  return sums;
}

template <class T>
void NearField<T>::visit_packs(size_t threads, const Operator<T>::Visitor& visit) const {
  const size_t workers = useful_threads(threads, this->measurements());
  parallel_for(pieces(), workers, [&](size_t piece, size_t /*slot*/) {
    std::vector<Places<T>> places(length());
    for (size_t i = 0; i < length(); ++i) {
      grid_->camera ? grid_->camera->locate(piece, i, places[i])
                    : grid_->layout->locate(piece, i, places[i]);
    }
    for (size_t frame = 0; frame < frames(); ++frame) {
      for (size_t i = 0; i < length(); ++i) {
        visit((frame * pieces() + piece) * length() + i, frame * (this->measurements() / frames()),
              places[i]);
      }
    }
  });
}

template class NearField<float>;
template class NearField<double>;

}  // namespace unsquare
