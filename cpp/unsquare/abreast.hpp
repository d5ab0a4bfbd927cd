// Several vectors that go through the same arithmetic side by side.
//
// A posterior is a long chain of steps that wait on each other, too long for the processor to
// overlap one vector's chain with the next one's. This does the overlapping in the source.
#pragma once

#include <array>
#include <type_traits>

#include "unsquare/simd.hpp"
#include "unsquare/special.hpp"

namespace unsquare {

inline constexpr size_t kAbreast = kVectorBytes == 64 ? 4 : 2;

template <class V>
struct Abreast {
  std::array<V, kAbreast> parts;
};

template <class T>
using Values = Abreast<Vec<T>>;

template <class V>
UNSQUARE_INLINE V part_of(const Abreast<V>& values, size_t i) {
  return values.parts[i];
}

// The compiler mixes vectors only with scalars that they can hold, which a whole number may not be.
template <class Scalar>
UNSQUARE_INLINE auto part_of(Scalar value, size_t /*i*/) {
  return static_cast<std::common_type_t<Scalar, float>>(value);
}

// function(the i-th part of each argument) for each i. A scalar is every part of itself.
template <class Function, class... Arguments>
UNSQUARE_INLINE auto by_parts(Function function, const Arguments&... arguments) {
  Abreast<decltype(function(part_of(arguments, 0)...))> result;
  unroll<kAbreast>(
      [&](auto i) UNSQUARE_INLINE_LAMBDA { result.parts[i] = function(part_of(arguments, i)...); });
  return result;
}

template <class A, class B>
concept EitherAbreast = requires(A a) { a.parts; } || requires(B b) { b.parts; };

// NOLINTBEGIN(*-macro-usage, *-macro-parentheses): only a macro can take an operator's name.
#define UNSQUARE_OPERATOR(op)                                                            \
  template <class A, class B>                                                            \
    requires EitherAbreast<A, B>                                                         \
  UNSQUARE_INLINE auto operator op(const A& a, const B& b) {                             \
    return by_parts([](auto x, auto y) UNSQUARE_INLINE_LAMBDA { return x op y; }, a, b); \
  }
UNSQUARE_OPERATOR(+)
UNSQUARE_OPERATOR(-)
UNSQUARE_OPERATOR(*)
UNSQUARE_OPERATOR(/)
UNSQUARE_OPERATOR(<)
UNSQUARE_OPERATOR(>)
#undef UNSQUARE_OPERATOR
// NOLINTEND(*-macro-usage, *-macro-parentheses)

// Lane by lane, `a` where the condition holds and `b` elsewhere.
template <class Mask, class V>
UNSQUARE_INLINE Abreast<V> where(const Abreast<Mask>& condition, const Abreast<V>& a,
                                 const Abreast<V>& b) {
  return by_parts([](Mask holds, V x, V y) UNSQUARE_INLINE_LAMBDA { return holds ? x : y; },
                  condition, a, b);
}

// Whether the condition is `wanted` in any lane.
template <class Mask>
UNSQUARE_INLINE bool anywhere(const Abreast<Mask>& condition, bool wanted = true) {
  Mask found{};
  for (const Mask& part : condition.parts) found |= wanted ? part : ~part;
  return join_lanes(found, [](Mask a, Mask b) UNSQUARE_INLINE_LAMBDA { return a | b; }) != 0;
}

template <class V>
UNSQUARE_INLINE auto largest(const Abreast<V>& values) {
  V most = values.parts[0];
  for (const V& part : values.parts) most = at_least(part, most);
  return join_lanes(most, [](V a, V b) UNSQUARE_INLINE_LAMBDA { return at_least(a, b); });
}

template <class V>
UNSQUARE_INLINE auto is_number(const Abreast<V>& values) {
  return by_parts([](V x) UNSQUARE_INLINE_LAMBDA { return is_number(x); }, values);
}

template <class V>
UNSQUARE_INLINE Abreast<V> square_root(const Abreast<V>& values) {
  return by_parts([](V x) UNSQUARE_INLINE_LAMBDA { return square_root(x); }, values);
}

template <class T>
UNSQUARE_INLINE Values<T> exponential(const Values<T>& values) {
  return by_parts([](Vec<T> x) UNSQUARE_INLINE_LAMBDA { return exponential<T>(x); }, values);
}

template <class V, class Bound>
UNSQUARE_INLINE Abreast<V> at_least(const Abreast<V>& values, Bound bound) {
  return by_parts([](V x, auto y) UNSQUARE_INLINE_LAMBDA { return at_least(x, y); }, values, bound);
}

template <class V, class Bound>
UNSQUARE_INLINE Abreast<V> at_most(const Abreast<V>& values, Bound bound) {
  return by_parts([](V x, auto y) UNSQUARE_INLINE_LAMBDA { return at_most(x, y); }, values, bound);
}

}  // namespace unsquare
