#include <algorithm>
#include <cmath>

#include "bindings/arrays.hpp"
#include "bindings/flaws.hpp"
#include "bindings/gil.hpp"
#include "bindings/topics.hpp"
#include "unsquare/scans/overlaps.hpp"
#include "unsquare/scans/scan.hpp"

namespace unsquare::bindings {
namespace {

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

// `levels` are the ceiling and the saturation, and `loss` has the floor and the lift.
template <class T>
BoundRecording<T> recording(const py::array& values, const std::optional<Array<bool>>& valid,
                            const Array<int64_t>& dropped, const Array<T>& dark,
                            const std::optional<Array<T>>& own_dark, std::array<T, 2> levels,
                            T scale, T background, std::array<T, 2> loss, const Optional<T>& flaws,
                            const Optional<T>& of_flaws) {
  Recording<T> data{.values = {},
                    .valid = valid ? valid->data() : nullptr,
                    .dropped = {dropped.data(), static_cast<size_t>(dropped.size())},
                    .dark = dark.data(),
                    .own_dark = own_dark ? own_dark->data() : nullptr,
                    .ceiling = levels[0],
                    .saturation = levels[1],
                    .scale = scale,
                    .background = background,
                    .floor = loss[0],
                    .lift = loss[1],
                    .flaws = flaws_of(flaws, of_flaws, dark.size())};
  const bool known = [&]<class... Value>(std::variant<const Value*...>& pointer) {
    return (... || (py::isinstance<Array<Value>>(values) &&
                    (pointer = static_cast<const Value*>(values.data()), true)));
  }(data.values);
  require(known && values.ndim() == 3 && values.size() == values.shape(0) * dark.size() &&
              (!valid || valid->size() == values.size()) &&
              (!own_dark || own_dark->size() == values.size()),
          "contiguous frames of a known type, and one dark frame");
  require(std::ranges::is_sorted(data.dropped), "the dropped values in order");
  return {data, py::make_tuple(values, valid, dropped, dark, own_dark, flaws, of_flaws),
          static_cast<size_t>(values.shape(0)), static_cast<size_t>(dark.size())};
}

// Replaces each frame's light by what a camera with those flaws makes of it.
template <class T>
void sense(Array<T> light, const Array<T>& flaws) {
  require(light.ndim() == 3 && light.size() > 0, "some frames");
  const auto rows = static_cast<size_t>(light.shape(1));
  const size_t points = rows * light.shape(2);
  const T* values = flaws_of<T>(flaws, std::nullopt, points).values;
  const std::span all(light.mutable_data(), light.size());
  const Sensor<T> sensor(rows, light.shape(2));
  const WithoutGil released;
  for (size_t first = 0; first < all.size(); first += points) {
    std::copy_n(&all[first], points, sensor.light());
    sensor.expose(values, {0, rows});
    std::copy_n(sensor.model(), points, &all[first]);
  }
}

// A row of `placings` has a window's corner and its weight.
template <class T>
Overlaps<T> overlaps_of(const Array<double>& placings, const Array<T>& canvas,
                        const Array<T>& window, size_t threads) {
  require(
      placings.ndim() == 2 && placings.shape(1) == 3 && canvas.ndim() == 2 && window.ndim() == 2,
      "corners with weights, a canvas and a window");
  const std::span all(reinterpret_cast<const Overlaps<T>::Placing*>(placings.data()),
                      placings.shape(0));
  const auto fits = [&](double corner, py::ssize_t axis) {
    return corner >= 0 && corner <= static_cast<double>(canvas.shape(axis) - window.shape(axis));
  };
  require(std::ranges::all_of(all, [&](auto at) { return fits(at.row, 0) && fits(at.column, 1); }),
          "windows within the canvas");
  return {all, threads};
}

template <class T>
Overlaps<T>::View image_of(const Array<T>& values) {
  return {values.data(), values.shape(0), values.shape(1)};
}

template <class T>
void scatter(const Array<double>& placings, const Array<T>& window, Array<T> canvas,
             size_t threads) {
  overlaps_of(placings, canvas, window, threads)
      .scatter(image_of(window), {canvas.mutable_data(), canvas.shape(0), canvas.shape(1)});
}

template <class T>
void gather(const Array<double>& placings, const Array<T>& canvas, Array<T> window,
            size_t threads) {
  overlaps_of(placings, canvas, window, threads)
      .gather(image_of(canvas), {window.mutable_data(), window.shape(0), window.shape(1)});
}

template <class T>
Array<T> weigh(const Array<double>& placings, const Array<T>& canvas, const Array<T>& window,
               size_t threads) {
  const Overlaps<T> overlaps = overlaps_of(placings, canvas, window, threads);
  Array<T> sums(placings.shape(0));
  overlaps.weigh(image_of(canvas), image_of(window), sums.mutable_data());
  return sums;
}

template <class T>
std::unique_ptr<Scan<T>> scan(const Array<T>& /*precision*/, const Shape& shape, bool centered,
                              const std::optional<std::array<double, 2>>& gap) {
  require(
      shape.size() == 2 && product(shape) > 0 && product(shape) < UINT32_MAX && !(gap && centered),
      "the shape of a frame, which is centred only in the far field");
  return std::make_unique<Scan<T>>(Geometry{shape, shape, centered},
                                   gap ? std::optional(Gap{(*gap)[0], (*gap)[1]}) : std::nullopt);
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
  const auto threads = py::arg("threads");
  precision_class<T, BoundRecording<T>>(module, "Recording");
  module.def("recording", recording<T>, py::arg("values"), exact("valid"), exact("dropped"),
             exact("dark"), exact("own_dark"), py::arg("levels"), py::arg("scale"),
             py::arg("background"), py::arg("loss"), exact("flaws"), exact("of_flaws"));
  module.def("sense", sense<T>, exact("light"), exact("flaws"));
  module.def("scatter", scatter<T>, exact("placings"), exact("window"), exact("out"), threads);
  module.def("gather", gather<T>, exact("placings"), exact("canvas"), exact("out"), threads);
  module.def("weigh", weigh<T>, exact("placings"), exact("canvas"), exact("window"), threads);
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
             py::arg("gap"));
}

}  // namespace

void bind_scans(py::module_& module) {
  bind_scans_in<float>(module);
  bind_scans_in<double>(module);
}

}  // namespace unsquare::bindings
