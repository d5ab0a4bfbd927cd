#include "bindings/arrays.hpp"
#include "bindings/gil.hpp"
#include "bindings/topics.hpp"
#include "unsquare/fit/curvature.hpp"
#include "unsquare/fit/image_chart.hpp"
#include "unsquare/fit/variation.hpp"

namespace unsquare::bindings {
namespace {

// An `ImageChart`, with the arrays that it reads.
template <class T>
struct BoundChart {
  ImageChart<T> chart;
  py::tuple arrays;
  Buffer<T> phase;

  void require_room(const Array<T>& step, const Array<T>& weights, const Complex<T>& image) const {
    require(std::cmp_equal(step.size(), phase.size()) && 2 * image.size() == step.size() &&
                weights.size() == chart.down.rows() * chart.across.rows(),
            "an image, a step of its size, and a weight for each pair of waves");
  }

  void compose(const Array<T>& step, const Array<T>& weights, Complex<T> x) const {
    require_room(step, weights, x);
    T* const target = writable(x, x.size());
    const WithoutGil released;
    chart.compose(step.data(), weights.data(), target, phase.data());
  }

  double decompose(const Array<T>& step, const Complex<T>& gradient, Array<T> of_step,
                   Array<T> of_weights) const {
    require_room(step, of_weights, gradient);
    require_room(of_step, of_weights, gradient);
    T* const first = of_step.mutable_data();
    T* const second = of_weights.mutable_data();
    const WithoutGil released;
    return chart.decompose(step.data(), phase.data(), scalars(gradient), first, second);
  }
};

template <class T>
BoundChart<T> image_chart(const Complex<T>& base, const Array<T>& scales, const Array<T>& down,
                          const Array<T>& across, const std::optional<Complex<T>>& anchor, T pull,
                          size_t threads) {
  require(down.ndim() == 2 && across.ndim() == 2 && down.size() > 0 && across.size() > 0 &&
              down.shape(1) * across.shape(1) == base.size() && scales.size() == base.size() &&
              (!anchor || anchor->size() == base.size()),
          "images of one size, and waves along their sides");
  return {{scalars(base),
           scales.data(),
           {down.data(), down.shape(0), down.shape(1)},
           {across.data(), across.shape(0), across.shape(1)},
           anchor ? scalars(*anchor) : nullptr,
           pull,
           threads},
          py::make_tuple(base, scales, down, across, anchor),
          Buffer<T>::zeros(2 * base.size())};
}

template <class T>
double curvature(const Complex<T>& x, T weight, Complex<T> gradient, size_t threads) {
  require(x.ndim() == 2, "an image");
  T* const target = writable(gradient, x.size());
  const WithoutGil released;
  return add_curvature(scalars(x), x.shape(0), x.shape(1), weight, target, threads);
}

template <class T>
double variation(const Complex<T>& x, T knee, T weight, Complex<T> gradient, size_t threads) {
  require(x.ndim() == 2 && x.size() > 0, "an image");
  T* const target = writable(gradient, x.size());
  const Variation<T> of_x{scalars(x), static_cast<size_t>(x.shape(0)),
                          static_cast<size_t>(x.shape(1)), knee};
  const WithoutGil released;
  return of_x.add_gradient(weight, target, threads);
}

template <class T>
void bind_fit_in(py::module_& module) {
  using namespace py::literals;
  precision_class<T, BoundChart<T>>(module, "ImageChart")
      .def("compose", &BoundChart<T>::compose, exact("step"), exact("weights"), exact("x"))
      .def("decompose", &BoundChart<T>::decompose, exact("step"), exact("gradient"),
           exact("of_step"), exact("of_weights"));
  module.def("image_chart", image_chart<T>, exact("base"), exact("scales"), exact("down"),
             exact("across"), exact("anchor"), "pull"_a, "threads"_a);
  module.def("curvature", curvature<T>, exact("x"), "weight"_a, exact("gradient"), "threads"_a);
  module.def("variation", variation<T>, exact("x"), "knee"_a, "weight"_a, exact("gradient"),
             "threads"_a);
}

}  // namespace

void bind_fit(py::module_& module) {
  bind_fit_in<float>(module);
  bind_fit_in<double>(module);
}

}  // namespace unsquare::bindings
