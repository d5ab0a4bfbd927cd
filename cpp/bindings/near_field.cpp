#include "bindings/topics.hpp"

namespace unsquare::bindings {

void bind_near_field(pybind11::module_& module) {
  module.def("near_field", [] {});
}

}  // namespace unsquare::bindings
