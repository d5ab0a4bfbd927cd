#include "bindings/topics.hpp"

namespace unsquare::bindings {

void bind_reflections(pybind11::module_& module) {
  module.def("reflections", [] {});
}

}  // namespace unsquare::bindings
