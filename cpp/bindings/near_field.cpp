#include "unsquare/benches/near_field.hpp"

#include "bindings/arrays.hpp"
#include "bindings/flaws.hpp"
#include "bindings/gil.hpp"
#include "bindings/topics.hpp"
#include "unsquare/rules/record.hpp"

namespace unsquare::bindings {
namespace {

template <class T>
using Shared = std::shared_ptr<Grid<T>>;

template <class T>
Shared<T> far_grid(const Array<T>& /*precision*/, const Shape& signal, const Shape& pattern,
                   bool centered, bool fftw) {
  require(product(signal) > 0 && !signal.empty() && signal.size() == pattern.size() &&
              std::ranges::equal(signal, pattern, std::less_equal{}),
          "a signal no larger than its pattern");
  return std::make_shared<Grid<T>>(Geometry{signal, pattern, centered},
                                   fftw ? Transform::kFftw : Transform::kAuto);
}

template <class T>
Shared<T> near_grid(const Array<T>& precision, const Shape& shape, const Shape& pixels,
                    size_t binning, double sine) {
  // Coordinates must be exact in single precision.
  require(shape.size() == 2 && std::ranges::max(shape) < (size_t{1} << 24U) &&
              product(shape) < UINT32_MAX && pixels.size() == 2 && binning > 0 &&
              product(pixels) > 0 && pixels[0] <= shape[0] / binning &&
              pixels[1] <= shape[1] / binning,
          "a camera within a grid of two axes");
  Shared<T> grid = far_grid(precision, shape, shape, false, false);
  const WithoutGil released;
  grid->space = Space<T>(*grid->layout, shape[0], shape[1], sine);
  grid->camera.emplace(*grid->layout, shape, pixels, binning);
  return grid;
}

// The table has a row of distance, shifts and exposure for each frame.
template <class T>
Arrangement<T> arrangement_of(const Array<double>& table) {
  using Frame = Arrangement<T>::Frame;
  require(table.ndim() == 2 && table.size() > 0 && table.shape(1) * sizeof(double) == sizeof(Frame),
          "a table of frames");
  const auto* frames = reinterpret_cast<const Frame*>(table.data());
  return {{frames, frames + table.shape(0)}};
}

template <class T>
std::unique_ptr<NearField<T>> near_field(const Shared<T>& grid, const Array<double>& table,
                                         const std::optional<Array<std::complex<T>>>& masks,
                                         const std::optional<Array<T>>& shown, size_t threads) {
  Arrangement<T> arrangement = arrangement_of<T>(table);
  const size_t count = arrangement.frames.size();
  require(grid &&
              (masks ? std::cmp_equal(masks->size(), count * grid->points)
                     : grid->camera.has_value()) &&
              (!shown || (masks && shown->size() == masks->size())),
          "a mask for each frame");
  std::optional<Modulator<T>> modulator;
  if (masks) {
    modulator.emplace(*grid->layout, reinterpret_cast<const T*>(masks->data()),
                      shown ? shown->data() : nullptr, count, grid->points,
                      useful_threads(threads, count * grid->points));
  }
  return std::make_unique<NearField<T>>(grid, std::move(modulator), std::move(arrangement));
}

// Between one signal and the fields of the whole grid, a row for each frame.
template <class T, bool Adjoint>
void propagate(const NearField<T>& self, const py::array& x, const py::array& z, size_t threads) {
  Rows<T> signal(x, self.signal_size());
  Rows<T> fields(z, self.signal_size());
  signal.expect(1, signal.real());
  fields.expect(self.arrangement().frames.size(), false);
  require(self.grid()->camera.has_value(), "a near field");
  typename NearField<T>::Trip trip{.real = signal.real(), .threads = threads};
  if constexpr (Adjoint) {
    trip.output = signal.mutable_data();
    trip.fields_in = fields.data();
  } else {
    trip.input = signal.data();
    trip.fields_out = fields.mutable_data();
  }
  const WithoutGil released;
  self.travel(trip, self.arrangement());
}

template <class T>
Arrangement<T> arrangement_for(const NearField<T>& self, const Array<double>& table,
                               const Response<T>& response, T background, const Optional<T>& flaws,
                               const Optional<T>& of_flaws,
                               const Optional<std::complex<double>>& warps) {
  Arrangement<T> arrangement = arrangement_of<T>(table);
  require(arrangement.frames.size() == self.arrangement().frames.size(), "a row for each frame");
  arrangement.response = response;
  arrangement.background = background;
  require(!flaws || self.grid()->camera.has_value(), "flaws only in the near field");
  require(!warps || (flaws && warps->size() == table.shape(0)), "flaws, and a warp for each frame");
  arrangement.flaws = flaws_of(flaws, of_flaws, self.grid()->points);
  arrangement.warps = warps ? warps->data() : nullptr;
  return arrangement;
}

// Returns each frame's sums, of the rule and of the bench.
template <class T>
py::tuple loss_and_gradients(const NearField<T>& self, const BoundRule<T>& rule, const py::array& x,
                             const std::optional<py::array>& out, const Array<double>& table,
                             const Response<T>& response, T background, bool slopes,
                             const std::optional<py::array>& waves, size_t threads,
                             const Optional<T>& flaws, const Optional<T>& of_flaws,
                             const Optional<std::complex<double>>& warps) {
  const Rows<T> input(x, self.signal_size());
  input.expect(1, false);
  typename NearField<T>::Trip trip{.input = input.data(),
                                   .threads = threads,
                                   .rule = &rule.for_block(self.packed_size(), 1),
                                   .slopes = slopes};
  if (out) {
    Rows<T> output(*out, self.signal_size());
    output.expect(1, false);
    trip.output = output.mutable_data();
  }
  if (waves) {
    Rows<T> rows(*waves, self.signal_size());
    trip.waves = {rows.mutable_data(), rows.count() * rows.length()};
  }
  const Arrangement<T> arrangement =
      arrangement_for(self, table, response, background, flaws, of_flaws, warps);
  const auto totals = [&] {
    const WithoutGil released;
    return self.travel(trip, arrangement);
  }();
  return py::make_tuple(as_array(totals.of_rule), as_array(totals.of_frames));
}

// The root of the model's light on each pixel, packed.
template <class T>
py::array amplitudes(const NearField<T>& self, const py::array& x, const Array<double>& table,
                     const Response<T>& response, T background, size_t threads,
                     const Optional<T>& flaws, const Optional<std::complex<double>>& warps) {
  const Rows<T> input(x, self.signal_size());
  input.expect(1, input.real());
  auto packed = Rows<T>::allocate(1, self.packed_size(), true);
  const Record<T> record({packed.mutable_data(), 0});
  const Arrangement<T> arrangement =
      arrangement_for<T>(self, table, response, background, flaws, std::nullopt, warps);
  {
    const WithoutGil released;
    self.travel({.input = input.data(), .real = input.real(), .threads = threads, .rule = &record},
                arrangement);
  }
  return packed.array();
}

template <class T>
void bind_near_field_in(py::module_& module) {
  using namespace py::literals;
  precision_class<T, Grid<T>, Shared<T>>(module, "Grid");
  module.def("far_grid", far_grid<T>, exact("precision"), "signal_shape"_a, "pattern_shape"_a,
             "centered"_a, "fftw"_a);
  module.def("near_grid", near_grid<T>, exact("precision"), "shape"_a, "pattern_shape"_a,
             "binning"_a, "sine"_a);
  precision_class<T, NearField<T>, Operator<T>>(module, "NearField")
      .def("forward", propagate<T, false>, "x"_a, "z"_a, "threads"_a)
      .def("backward", propagate<T, true>, "x"_a, "z"_a, "threads"_a)
      .def("gradient", loss_and_gradients<T>, "rule"_a, "x"_a, "out"_a, "table"_a, "response"_a,
           "background"_a, "slopes"_a, "waves"_a, "threads"_a, exact("flaws") = py::none(),
           exact("of_flaws") = py::none(), exact("warps") = py::none())
      .def("amplitudes", amplitudes<T>, "x"_a, "table"_a, "response"_a, "background"_a, "threads"_a,
           exact("flaws") = py::none(), exact("warps") = py::none());
  module.def("near_field", near_field<T>, "grid"_a, "table"_a, exact("masks"), exact("shown"),
             "threads"_a);
}

}  // namespace

void bind_near_field(py::module_& module) {
  bind_near_field_in<float>(module);
  bind_near_field_in<double>(module);
}

}  // namespace unsquare::bindings
