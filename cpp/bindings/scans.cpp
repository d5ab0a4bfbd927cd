#include <algorithm>
#include <cmath>

#include "bindings/arrays.hpp"
#include "bindings/gil.hpp"
#include "bindings/topics.hpp"
#include "unsquare/scans/scan.hpp"

namespace unsquare::bindings {
namespace {

template <class T>
using Complex = Array<std::complex<T>>;

template <class T>
const T* scalars(const Complex<T>& values) {
  return reinterpret_cast<const T*>(values.data());
}

template <class T>
T* writable(Complex<T>& values, size_t size) {
  if (std::cmp_not_equal(values.size(), size))
    throw py::value_error("an output has the wrong size");
  return reinterpret_cast<T*>(values.mutable_data());
}

// `border` is how far inside the object each window must lie, and `count` bounds the indices.
template <class T>
Scene<T> scene_of(const Scan<T>& scan, const Complex<T>& object, const Complex<T>& probe,
                  const Array<double>& table, size_t threads, size_t border, size_t count) {
  const Optics<T>& optics = scan.optics();
  if (object.ndim() != 2 || probe.ndim() != 3 || probe.size() == 0 || table.ndim() != 2 ||
      table.size() == 0 || table.shape(1) * sizeof(double) != sizeof(Frame) ||
      std::cmp_not_equal(probe.size(), probe.shape(0) * optics.points())) {
    throw py::value_error("expected an object, the modes of a probe, and a table of frames");
  }
  const std::span frames(reinterpret_cast<const Frame*>(table.data()), table.shape(0));
  const std::array sides{optics.rows(), optics.columns()};
  for (const Frame& frame : frames) {
    bool fits = frame.index >= 0 && frame.index < static_cast<double>(count);
    for (size_t axis = 0; axis < 2; ++axis) {
      const double end = frame.corner[axis] + static_cast<double>(sides[axis] + border);
      fits = fits && frame.corner[axis] >= static_cast<double>(border) &&
             end <= static_cast<double>(object.shape(static_cast<py::ssize_t>(axis))) &&
             std::abs(frame.shift[axis]) < 1e6 && (border > 0 || frame.rest[axis] == 0);
    }
    if (!fits) throw py::value_error("a frame lies outside the object or the data");
  }
  return {
      scalars(object), static_cast<size_t>(object.shape(0)), static_cast<size_t>(object.shape(1)),
      scalars(probe),  static_cast<size_t>(probe.shape(0)),  frames,
      threads};
}

// A recording, with the arrays that it reads.
template <class T>
struct BoundRecording {
  Recording<T> data;
  py::tuple arrays;
  size_t frames, points;

  size_t frames_for(const Scan<T>& scan) const {
    return points == scan.optics().points() ? frames : 0;
  }
};

template <class T>
BoundRecording<T> recording(const py::array& values, const std::optional<Array<bool>>& valid,
                            const Array<T>& dark, T ceiling, T scale, T background, T floor,
                            T lift) {
  Recording<T> data{
      {}, valid ? valid->data() : nullptr, dark.data(), ceiling, scale, background, floor, lift};
  const bool known = [&]<class... Value>(std::variant<const Value*...>& pointer) {
    return (... || (py::isinstance<Array<Value>>(values) &&
                    (pointer = static_cast<const Value*>(values.data()), true)));
  }(data.values);
  if (!known || values.ndim() != 3 || values.size() != values.shape(0) * dark.size() ||
      (valid && valid->size() != values.size())) {
    throw py::value_error("expected contiguous frames of a known type, and one dark frame");
  }
  return {data, py::make_tuple(values, valid, dark), static_cast<size_t>(values.shape(0)),
          static_cast<size_t>(dark.size())};
}

template <class T>
std::unique_ptr<Scan<T>> scan(const Array<T>& /*precision*/, const Shape& shape, bool centered,
                              const std::optional<Complex<T>>& transfer) {
  if (shape.size() != 2 || product(shape) == 0 || product(shape) >= UINT32_MAX ||
      (transfer && (centered || std::cmp_not_equal(transfer->size(), product(shape))))) {
    throw py::value_error("expected the shape of a frame, and a transfer function of that shape");
  }
  return std::make_unique<Scan<T>>(Geometry{shape, shape, centered},
                                   transfer ? scalars(*transfer) : nullptr);
}

template <class T>
void forward(const Scan<T>& self, const Complex<T>& object, const Complex<T>& probe,
             const Array<double>& table, Complex<T> fields, size_t threads) {
  const Scene<T> scene = scene_of(self, object, probe, table, threads, 0, table.shape(0));
  T* const target = writable(fields, scene.frames.size() * probe.size());
  const WithoutGil released;
  self.forward(scene, target);
}

template <class T>
void intensities(const Scan<T>& self, const Complex<T>& object, const Complex<T>& probe,
                 const Array<double>& table, Array<T> out, size_t threads) {
  const size_t count = out.size() / self.optics().points();
  const Scene<T> scene = scene_of(self, object, probe, table, threads, 0, count);
  T* const target = out.mutable_data();
  const WithoutGil released;
  self.intensities(scene, target);
}

template <class T>
void backward(const Scan<T>& self, Complex<T> object, const Complex<T>& probe,
              const Array<double>& table, const Complex<T>& fields, size_t threads) {
  const size_t count = fields.size() / std::max<py::ssize_t>(probe.size(), 1);
  Scene<T> scene = scene_of(self, object, probe, table, threads, 0, count);
  // The fields replace whatever is illuminated, but threads must not read what others add to.
  const auto blank = Buffer<T>::zeros(2 * object.size());
  scene.object = blank.data();
  T* const target = writable(object, object.size());
  const WithoutGil released;
  self.backward(scene, scalars(fields), target);
}

template <class T>
Array<double> gradient(const Scan<T>& self, const Complex<T>& object, const Complex<T>& probe,
                       const Array<double>& table, const BoundRecording<T>& data,
                       std::optional<Complex<T>> of_object, std::optional<Complex<T>> of_probe,
                       size_t threads) {
  const Scene<T> scene = scene_of(self, object, probe, table, threads, 1, data.frames_for(self));
  T* const first = of_object ? writable(*of_object, object.size()) : nullptr;
  T* const second = of_probe ? writable(*of_probe, probe.size()) : nullptr;
  return as_array([&] {
    const WithoutGil released;
    return self.gradient(scene, data.data, first, second);
  }());
}

template <class T>
Array<double> sweep(const Scan<T>& self, Complex<T> object, Complex<T> probe,
                    const Array<double>& table, const BoundRecording<T>& data, size_t batch,
                    std::array<T, 4> steps, size_t threads) {
  const Scene<T> scene = scene_of(self, object, probe, table, threads, 1, data.frames_for(self));
  const Strides<T> strides{std::max<size_t>(batch, 1), steps[0], steps[1], steps[2], steps[3]};
  T* const first = writable(object, object.size());
  T* const second = writable(probe, probe.size());
  return as_array([&] {
    const WithoutGil released;
    return self.sweep(scene, data.data, strides, first, second);
  }());
}

template <class T>
void bind_scans_in(py::module_& module) {
  // A converted copy would take an output's place.
  const auto exact = [](const char* name) { return py::arg(name).noconvert(); };
  const auto threads = py::arg("threads");
  precision_class<T, BoundRecording<T>>(module, "Recording");
  module.def("recording", recording<T>, py::arg("values"), exact("valid"), exact("dark"),
             py::arg("ceiling"), py::arg("scale"), py::arg("background"), py::arg("floor"),
             py::arg("lift"));
  precision_class<T, Scan<T>>(module, "Scan")
      .def("forward", forward<T>, exact("x"), exact("probe"), exact("table"), exact("out"), threads)
      .def("intensities", intensities<T>, exact("x"), exact("probe"), exact("table"), exact("out"),
           threads)
      .def("backward", backward<T>, exact("out"), exact("probe"), exact("table"), exact("z"),
           threads)
      .def("gradient", gradient<T>, exact("x"), exact("probe"), exact("table"), py::arg("data"),
           exact("of_x"), exact("of_probe"), threads)
      .def("sweep", sweep<T>, exact("x"), exact("probe"), exact("table"), py::arg("data"),
           py::arg("batch"), py::arg("steps"), threads);
  module.def("scan", scan<T>, exact("precision"), py::arg("shape"), py::arg("centered"),
             exact("transfer"));
}

}  // namespace

void bind_scans(py::module_& module) {
  bind_scans_in<float>(module);
  bind_scans_in<double>(module);
}

}  // namespace unsquare::bindings
