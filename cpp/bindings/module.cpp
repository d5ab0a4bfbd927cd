// The core, compiled once for each instruction set under the name UNSQUARE_MODULE.
#include "bindings/topics.hpp"

PYBIND11_MODULE(UNSQUARE_MODULE, module) {
  unsquare::bindings::bind_rules(module);
  unsquare::bindings::bind_operators(module);
  unsquare::bindings::bind_passing(module);
  unsquare::bindings::bind_scans(module);
  unsquare::bindings::bind_near_field(module);
  unsquare::bindings::bind_fit(module);
  unsquare::bindings::bind_reflections(module);
  unsquare::bindings::bind_priors(module);
  unsquare::bindings::bind_eigensolvers(module);
  unsquare::bindings::bind_vectors(module);
  unsquare::bindings::bind_limits(module);
}
