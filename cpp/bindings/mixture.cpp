#include "bindings/topics.hpp"

namespace unsquare::bindings {

void bind_mixture(pybind11::module_& module) {
  module.def("block_mixture", [] {});
}

}  // namespace unsquare::bindings
