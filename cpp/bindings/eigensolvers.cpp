#include <chrono>

#include "bindings/arrays.hpp"
#include "bindings/gil.hpp"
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
    const WithGil gil;
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
    if (watched) call(monitor, passes, std::vector(items.begin(), items.end()));
    checked = Clock::now();
  };
}

struct Settings {
  std::optional<std::vector<double>> shifts;  // Given for the power iteration.
  double tolerance;
  size_t max_passes;
  size_t threads;
  py::object monitor;
};

// Turns the starts into the top eigenvectors, in place.
template <class T, class Map>
std::vector<Eigenpair> solve(Map map, Rows<T>& vectors, const Settings& settings) {
  if (settings.shifts && settings.shifts->size() != vectors.count()) {
    throw py::value_error("expected one shift for each item");
  }
  const Eigenproblem<T> problem{
      .map = map,
      .monitor = watch(settings.monitor),
      .vectors = vectors.mutable_data(),
      .items = vectors.count(),
      .length = vectors.length(),
      .tolerance = settings.tolerance,
      .max_passes = settings.max_passes,
      .threads = settings.threads,
  };
  const WithoutGil released;
  return settings.shifts ? power_iteration(problem, std::span(*settings.shifts)) : lanczos(problem);
}

template <class T>
std::vector<Eigenpair> of_pass(const Operator<T>& op, const BoundRule<T>& rule, T scale,
                               const py::array& starts, const Settings& settings) {
  Rows<T> vectors(starts, op.signal_size());
  const Rule<T>& checked = rule.for_block(op.packed_size(), vectors.count());
  const bool real = vectors.real();
  return solve([&](const T* input, T* output, std::span<const size_t> items) {
    op.pass({input, output, real, items, scale, settings.threads}, checked);
  }, vectors, settings);
}

// map(input, output) works on the whole block, and must not keep its arguments.
template <class T, class Scalar>
std::vector<Eigenpair> of_function(const py::function& map, const Array<Scalar>& starts,
                                   const Settings& settings) {
  const auto columns = static_cast<size_t>(starts.shape(1));
  Rows<T> vectors(starts, columns);
  return solve([&](const T* input, T* output, std::span<const size_t> /*items*/) {
    const WithGil gil;
    const auto view = [&](const T* data) {
      return Rows<T>::view(data, vectors.count(), columns, vectors.real(), starts).array();
    };
    call(map, view(input), view(output));
  }, vectors, settings);
}

template <class T>
void bind_eigensolvers_in(py::module_& module) {
  using namespace py::literals;
  module.def("top_eigenvectors", of_pass<T>, "operator"_a, "rule"_a, "scale"_a, "vectors"_a,
             "settings"_a);
  module.def("top_eigenvectors_of", of_function<T, T>, "map"_a, "vectors"_a.noconvert(),
             "settings"_a);
  module.def("top_eigenvectors_of", of_function<T, std::complex<T>>, "map"_a,
             "vectors"_a.noconvert(), "settings"_a);
}

}  // namespace

void bind_eigensolvers(py::module_& module) {
  py::class_<Settings>(module, "EigenSettings", py::module_local())
      .def(py::init<std::optional<std::vector<double>>, double, size_t, size_t, py::object>());
  py::class_<Eigenpair>(module, "Eigenpair", py::module_local())
      .def_readonly("value", &Eigenpair::value)
      .def_readonly("passes", &Eigenpair::passes)
      .def_readonly("converged", &Eigenpair::converged);
  bind_eigensolvers_in<float>(module);
  bind_eigensolvers_in<double>(module);
}

}  // namespace unsquare::bindings
