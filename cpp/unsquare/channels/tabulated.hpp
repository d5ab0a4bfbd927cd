// Any channel's posterior, from a table of how far it moves the modulus a of the message.
//
// In place of y comes its place among the table's knots. Each knot has a centre and a scale, and
// the move is piecewise linear in d = (a − centre)/scale. The variance follows from that very
// function's slope, so the Onsager term is exact however coarse the table.
#pragma once

#include "unsquare/channels/phase.hpp"

namespace unsquare {

inline constexpr int kKnots = 64;
inline constexpr int kCells = 24;
// The cells are even in u = d/(|d| + kKnee), up to kFarthest. The outermost ones go on for ever.
inline constexpr double kKnee = 3;
inline constexpr double kFarthest = 0.75;

// Each entry has two numbers at one knot, and then how they change up to the next.
template <class T>
struct PosteriorTable {
  using Entry = std::array<T, 4>;
  std::array<Entry, kKnots> frames;                  // The centre and the scale.
  std::array<Entry, size_t{kKnots} * kCells> lines;  // The move at d = 0, and its slope.
};

template <class T>
struct TabulatedPosterior : Setting<T> {
  UNSQUARE_INLINE Moments<T> operator()(Values<T> y, Values<T> a) const {
    const auto& table = *reinterpret_cast<const PosteriorTable<T>*>(this->more);
    const Values<T> place = within(y, kKnots);
    const Values<T> knot = whole_part(place);
    const auto [centre, scale] = look_up(table.frames.data(), knot, place - knot);
    const Values<T> d = (a - centre) / scale;
    const Values<T> u = d / (at_least(d, 0 - d) + T{kKnee});
    const Values<T> cell =
        whole_part(within((u + T{kFarthest}) * T{kCells / kFarthest / 2}, kCells));
    const auto [level, slope] = look_up(table.lines.data(), knot * kCells + cell, place - knot);
    const Values<T> move = level + slope * d;
    // The mean is odd in a, so near zero it turns as fast as it grows.
    const Values<T> along = slope / scale;
    const Values<T> across = this->real ? along : where(4 * a > scale, move / a, along);
    return {a + move, this->variance * (1 + (along + across) / 2)};
  }

 private:
  using Entry = PosteriorTable<T>::Entry;
  using Indices = Vec<int32_t, kLanes<T>>;

  // Whatever comes in, NaN included, stays inside the table.
  UNSQUARE_INLINE static Values<T> within(Values<T> place, int count) {
    return at_most(at_least(place, T{0}), static_cast<T>(count - 1));
  }

  UNSQUARE_INLINE static Values<T> whole_part(Values<T> values) {
    for (Vec<T>& part : values.parts) {
      part = __builtin_convertvector(__builtin_convertvector(part, Indices), Vec<T>);
    }
    return values;
  }

  UNSQUARE_INLINE static std::array<Values<T>, 2> look_up(const Entry* entries, Values<T> index,
                                                          Values<T> share) {
    std::array<Values<T>, 2> found;
    for (size_t i = 0; i < kAbreast; ++i) {
      const auto indices = __builtin_convertvector(index.parts[i], Indices);
      std::array<Entry, kLanes<T>> rows;
      for (size_t lane = 0; lane < kLanes<T>; ++lane) rows[lane] = entries[indices[lane]];
      // Taken as complex numbers, the even ones are at the knot and the odd ones are changes.
      const auto* const flat = reinterpret_cast<const T*>(rows.data());
      const Pack<T> low = load_pack(flat, false, kLanes<T>);
      const Pack<T> high = load_pack(flat + 2 * kLanes<T>, false, kLanes<T>);
      const auto between = [&](Vec<T> first, Vec<T> second) UNSQUARE_INLINE_LAMBDA {
        return shuffle(first, second, [](size_t lane) { return 2 * lane; }) +
               shuffle(first, second, [](size_t lane) { return 2 * lane + 1; }) * share.parts[i];
      };
      found[0].parts[i] = between(low.re, high.re);
      found[1].parts[i] = between(low.im, high.im);
    }
    return found;
  }
};

}  // namespace unsquare
