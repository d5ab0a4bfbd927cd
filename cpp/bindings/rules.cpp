#include "bindings/arrays.hpp"
#include "bindings/topics.hpp"
#include "unsquare/rules/weights.hpp"

namespace unsquare::bindings {
namespace {

template <class T>
BoundRule<T> weights_rule(const Array<T>& packed) {
  const Rows<T> weights(packed, static_cast<size_t>(packed.shape(1)));
  const bool shared = weights.count() == 1;
  return {
      std::make_unique<Weights<T>>(Packed<const T>{weights.data(), shared ? 0 : weights.length()}),
      packed, weights.length(), shared ? std::nullopt : std::optional(weights.count())};
}

template <class T>
void bind_rules_in(py::module_& module) {
  precision_class<T, BoundRule<T>>(module, "Rule");
  module.def("weights_rule", weights_rule<T>, py::arg("packed").noconvert());
}

}  // namespace

void bind_rules(py::module_& module) {
  bind_rules_in<float>(module);
  bind_rules_in<double>(module);
}

}  // namespace unsquare::bindings
