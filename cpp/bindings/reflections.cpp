#include "unsquare/lone/reflections.hpp"

#include <algorithm>

#include "bindings/arrays.hpp"
#include "bindings/gil.hpp"
#include "bindings/topics.hpp"
#include "unsquare/threads.hpp"

namespace unsquare::bindings {
namespace {

template <class T>
std::unique_ptr<Reflections<T>> reflections(const Array<T>& least, const Array<T>& most,
                                            const Array<T>& allowed, bool fftw) {
  if (least.ndim() < 1 || least.ndim() > 3 || least.size() == 0 || most.size() != least.size() ||
      allowed.size() != least.size()) {
    throw py::value_error("expected three arrays of one shape, with one to three axes");
  }
  const Shape shape(least.shape(), least.shape() + least.ndim());
  const WithoutGil released;
  return std::make_unique<Reflections<T>>(shape, least.data(), most.data(), allowed.data(),
                                          fftw ? Transform::kFftw : Transform::kAuto);
}

// Each start is one thread's, so the results do not depend on their number.
template <class T>
Array<double> run(const Reflections<T>& self, Array<std::complex<T>> iterates, Array<T> supports,
                  const Array<double>& table, size_t threads) {
  const size_t points = self.points();
  const size_t count = iterates.size() / points;
  if (std::cmp_not_equal(iterates.size(), count * points) || supports.size() != iterates.size() ||
      table.ndim() != 2 || table.shape(1) * sizeof(double) != sizeof(Leg)) {
    throw py::value_error("expected two arrays with a signal for each start, and some legs");
  }
  const std::span legs(reinterpret_cast<const Leg*>(table.data()), table.shape(0));
  if (!std::ranges::all_of(legs, [](const Leg& s) { return s.steps >= 1 && s.steps < 1e9; })) {
    throw py::value_error("expected one step or more in each leg");
  }
  T* const u = reinterpret_cast<T*>(iterates.mutable_data());
  T* const inside = supports.mutable_data();
  Array<double> misfits(static_cast<py::ssize_t>(count));
  double* const out = misfits.mutable_data();
  {
    const WithoutGil released;
    parallel_for(count, std::clamp<size_t>(count, 1, std::max<size_t>(threads, 1)),
                 [&](size_t start, size_t /*slot*/) {
      const size_t first = start * points;
      out[start] = self.run({u + 2 * first, inside + first}, legs);
    });
  }
  return misfits;
}

template <class T>
void bind_reflections_in(py::module_& module) {
  precision_class<T, Reflections<T>>(module, "Reflections")
      .def("layout", &Reflections<T>::layout)
      .def("run", run<T>, exact("iterates"), exact("supports"), exact("legs"), py::arg("threads"));
  module.def("reflections", reflections<T>, exact("least"), exact("most"), exact("allowed"),
             py::arg("fftw") = false);
}

}  // namespace

void bind_reflections(py::module_& module) {
  bind_reflections_in<float>(module);
  bind_reflections_in<double>(module);
}

}  // namespace unsquare::bindings
