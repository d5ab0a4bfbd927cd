// One function for each topic of the core.
#pragma once

#include <pybind11/pybind11.h>

namespace unsquare::bindings {

void bind_rules(pybind11::module_& module);
void bind_operators(pybind11::module_& module);
void bind_passing(pybind11::module_& module);
void bind_scans(pybind11::module_& module);
void bind_near_field(pybind11::module_& module);
void bind_fit(pybind11::module_& module);
void bind_reflections(pybind11::module_& module);
void bind_priors(pybind11::module_& module);
void bind_vectors(pybind11::module_& module);
void bind_limits(pybind11::module_& module);
void bind_eigensolvers(pybind11::module_& module);

}  // namespace unsquare::bindings
