#include <chrono>

#include "bindings/arrays.hpp"
#include "bindings/topics.hpp"
#include "unsquare/eigensolvers/lanczos.hpp"
#include "unsquare/eigensolvers/power.hpp"
#include "unsquare/operators/operator.hpp"

namespace unsquare::bindings {
namespace {

using Clock = std::chrono::steady_clock;

// Taking the GIL may mean waiting for another thread, so without a monitor it is taken only now
// and then, to notice Ctrl-C.
auto watch(const py::object& monitor) {
  return [&monitor, watched = !monitor.is_none(), checked = Clock::now()](
             size_t passes, std::span<const size_t> items) mutable {
    if (!watched && Clock::now() - checked < std::chrono::milliseconds(100)) return;
    const py::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
    if (watched) monitor(passes, std::vector(items.begin(), items.end()));
    checked = Clock::now();
  };
}

// The top eigenvector of each item's pass, in place: by the power iteration if given its shifts.
template <class T>
std::vector<Eigenpair> top_eigenvectors(const Operator<T>& op, const BoundRule<T>& rule,
                                        const py::array& starts, T scale,
                                        const std::optional<std::vector<double>>& shifts,
                                        double tolerance, size_t max_passes, size_t threads,
                                        const py::object& monitor) {
  Rows<T> vectors(starts, op.signal_size());
  if (shifts && shifts->size() != vectors.count()) throw py::value_error("one shift for each item");
  const Rule<T>& checked = rule.for_block(op.packed_size(), vectors.count());
  const bool real = vectors.real();
  const Eigenproblem<T> problem{
      .map =
          [&](const T* input, T* output, std::span<const size_t> items) {
    op.pass({input, output, real, items, scale, threads}, checked);
  },
      .monitor = watch(monitor),
      .vectors = vectors.mutable_data(),
      .items = vectors.count(),
      .length = vectors.length(),
      .tolerance = tolerance,
      .max_passes = max_passes,
      .threads = threads,
  };
  const py::gil_scoped_release released;
  return shifts ? power_iteration(problem, std::span(*shifts)) : lanczos(problem);
}

template <class T>
void bind_eigensolvers_in(py::module_& module) {
  using namespace py::literals;
  module.def("top_eigenvectors", top_eigenvectors<T>, "operator"_a, "rule"_a, "vectors"_a,
             "scale"_a, "shifts"_a, "tol"_a, "max_passes"_a, "threads"_a, "monitor"_a);
}

}  // namespace

void bind_eigensolvers(py::module_& module) {
  py::class_<Eigenpair>(module, "Eigenpair", py::module_local())
      .def_readonly("value", &Eigenpair::value)
      .def_readonly("passes", &Eigenpair::passes)
      .def_readonly("converged", &Eigenpair::converged);
  bind_eigensolvers_in<float>(module);
  bind_eigensolvers_in<double>(module);
}

}  // namespace unsquare::bindings
