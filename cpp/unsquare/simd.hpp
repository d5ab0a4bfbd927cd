// Vectors as wide as the instruction set that this copy of the core is compiled for.
#pragma once

#ifdef __AVX2__
#include <immintrin.h>
#endif

#include <array>
#include <bit>
#include <cmath>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#define UNSQUARE_INLINE [[gnu::always_inline]] inline
#define UNSQUARE_INLINE_LAMBDA __attribute__((always_inline))

namespace unsquare {

#if defined(__AVX512F__)
inline constexpr size_t kVectorBytes = 64;
#elif defined(__AVX2__)
inline constexpr size_t kVectorBytes = 32;
#else
inline constexpr size_t kVectorBytes = 16;
#endif

inline constexpr size_t kCacheLine = 64;

template <class T>
inline constexpr size_t kLanes = kVectorBytes / sizeof(T);

template <class T, size_t Lanes>
struct VectorType {
  using Type [[gnu::vector_size(Lanes * sizeof(T))]] = T;
};

template <class T, size_t Lanes = kLanes<T>>
using Vec = VectorType<T, Lanes>::Type;

constexpr size_t ceil_div(size_t count, size_t step) { return (count + step - 1) / step; }

// Calls body(integral_constant<0>) ... body(integral_constant<N - 1>).
template <size_t N, class Body>
UNSQUARE_INLINE void unroll(Body&& body) {
  [&]<size_t... I>(std::index_sequence<I...>) UNSQUARE_INLINE_LAMBDA {
    (body(std::integral_constant<size_t, I>{}), ...);
  }(std::make_index_sequence<N>{});
}

// One complex number in each lane. With the parts apart, arithmetic needs no shuffles.
template <class T>
struct Pack {
  Vec<T> re, im;

  Pack() = default;
  UNSQUARE_INLINE Pack(Vec<T> real, Vec<T> imaginary) : re(real), im(imaginary) {}
  // Written out because GCC copies a whole struct in narrow pieces, which stalls the next load.
  // NOLINTBEGIN(*-use-equals-default, *-unhandled-self-assignment)
  UNSQUARE_INLINE Pack(const Pack& b) : re(b.re), im(b.im) {}
  UNSQUARE_INLINE Pack& operator=(const Pack& b) {
    re = b.re;
    im = b.im;
    return *this;
  }
  // NOLINTEND(*-use-equals-default, *-unhandled-self-assignment)

  void set(size_t lane, std::complex<T> value) {
    re[lane] = value.real();
    im[lane] = value.imag();
  }

  UNSQUARE_INLINE Pack operator+(const Pack& b) const { return {re + b.re, im + b.im}; }
  UNSQUARE_INLINE Pack operator-(const Pack& b) const { return {re - b.re, im - b.im}; }
  UNSQUARE_INLINE Pack operator*(T b) const { return {re * b, im * b}; }
  UNSQUARE_INLINE Pack operator*(Vec<T> b) const { return {re * b, im * b}; }
  UNSQUARE_INLINE Vec<T> norm() const { return re * re + im * im; }
  UNSQUARE_INLINE Pack conjugate() const { return {re, -im}; }

  // The product with b or, if Conjugate, with its conjugate. Parts are vectors or scalars.
  template <bool Conjugate, class Part>
  UNSQUARE_INLINE Pack times(Part b_re, Part b_im) const {
    if constexpr (Conjugate) {
      return {re * b_re + im * b_im, im * b_re - re * b_im};
    } else {
      return {re * b_re - im * b_im, im * b_re + re * b_im};
    }
  }
  template <bool Conjugate>
  UNSQUARE_INLINE Pack times(const Pack& b) const {
    return times<Conjugate>(b.re, b.im);
  }
  template <bool Conjugate>
  UNSQUARE_INLINE Pack times(const std::complex<T>& b) const {
    return times<Conjugate>(b.real(), b.imag());
  }
};

template <class T>
UNSQUARE_INLINE Vec<T> load(const T* source) {
  Vec<T> value;
  std::memcpy(&value, source, sizeof value);
  return value;
}

template <class T>
UNSQUARE_INLINE void store(T* target, Vec<T> value) {
  std::memcpy(target, &value, sizeof value);
}

// Reads no more than `available` values; the other lanes are zero.
template <class T>
UNSQUARE_INLINE Vec<T> load(const T* source, size_t available) {
  if (available >= kLanes<T>) [[likely]] {
    return load(source);
  }
#ifdef __AVX512BW__
  return std::bit_cast<Vec<T>>(
      _mm512_maskz_loadu_epi8((1ULL << available * sizeof(T)) - 1, source));
#else
  Vec<T> value{};
  std::memcpy(&value, source, available * sizeof(T));
  return value;
#endif
}

template <class T>
UNSQUARE_INLINE void store(T* target, Vec<T> value, size_t available) {
  if (available >= kLanes<T>) [[likely]] {
    store(target, value);
  } else {
#ifdef __AVX512BW__
    _mm512_mask_storeu_epi8(target, (1ULL << available * sizeof(T)) - 1,
                            std::bit_cast<__m512i>(value));
#else
    const Vec<T> spilled = value;
    std::memcpy(target, &spilled, available * sizeof(T));
#endif
  }
}

template <class V>
UNSQUARE_INLINE double sum_lanes(V value) {
  double total = 0;
  for (size_t lane = 0; lane < sizeof value / sizeof value[0]; ++lane) total += value[lane];
  return total;
}

template <class V>
UNSQUARE_INLINE V square_root(V value) {
  for (size_t lane = 0; lane < sizeof value / sizeof value[0]; ++lane)
    value[lane] = std::sqrt(value[lane]);
  return value;
}

template <class V>
UNSQUARE_INLINE auto is_number(V value) {
  return value == value;  // NOLINT(misc-redundant-expression)
}

// Lane by lane; the bound is a vector or a scalar. NaN gives the bound.
template <class V, class Bound>
UNSQUARE_INLINE V at_least(V value, Bound bound) {
  return value > bound ? value : V{} + bound;
}

template <class V, class Bound>
UNSQUARE_INLINE V at_most(V value, Bound bound) {
  return value < bound ? value : V{} + bound;
}

// Lane i of the result is lane pick(i) of a followed by b.
template <class V, class Pick>
UNSQUARE_INLINE V shuffle(V a, V b, Pick /*pick*/) {
  return [&]<size_t... I>(std::index_sequence<I...>) UNSQUARE_INLINE_LAMBDA {
#ifdef __clang__
    return __builtin_shufflevector(a, b, Pick{}(I)...);
#else
    return __builtin_shuffle(a, b, decltype(a < b){static_cast<int>(Pick{}(I))...});
#endif
  }(std::make_index_sequence<sizeof a / sizeof a[0]>{});
}

// All the lanes joined into one, by halves.
template <class V, class Join, size_t Width = sizeof(V) / sizeof(V{}[0])>
UNSQUARE_INLINE auto join_lanes(V value, Join join) {
  if constexpr (Width == 1) {
    return +value[0];
  } else {
    const V upper = shuffle(value, value, [](size_t i) { return i + Width / 2; });
    return join_lanes<V, Join, Width / 2>(join(value, upper), join);
  }
}

// The sum of the lanes, in their own precision.
template <class T>
UNSQUARE_INLINE T fold_lanes(Vec<T> value) {
  return join_lanes(value, [](Vec<T> a, Vec<T> b) UNSQUARE_INLINE_LAMBDA { return a + b; });
}

// Reads `available` real values, or as many interleaved complex ones, up to one for each lane.
template <class T>
UNSQUARE_INLINE Pack<T> load_pack(const T* source, bool real, size_t available) {
  if (real) return {load(source, available), Vec<T>{}};
  const Vec<T> low = load(source, 2 * available);
  const Vec<T> high =
      2 * available > kLanes<T> ? load(source + kLanes<T>, 2 * available - kLanes<T>) : Vec<T>{};
  return {shuffle(low, high, [](size_t i) { return 2 * i; }),
          shuffle(low, high, [](size_t i) { return 2 * i + 1; })};
}

template <class T>
UNSQUARE_INLINE void store_pack(T* target, const Pack<T>& z, bool real, size_t available) {
  constexpr size_t kWidth = kLanes<T>;
  if (real) {
    store(target, z.re, available);
    return;
  }
  store(target, shuffle(z.re, z.im, [](size_t i) { return i / 2 + i % 2 * kWidth; }),
        2 * available);
  if (2 * available > kWidth) {
    store(target + kWidth,
          shuffle(z.re, z.im, [](size_t i) { return (kWidth + i) / 2 + i % 2 * kWidth; }),
          2 * available - kWidth);
  }
}

}  // namespace unsquare
