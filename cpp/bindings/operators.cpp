#include <algorithm>

#include "bindings/arrays.hpp"
#include "bindings/gil.hpp"
#include "bindings/topics.hpp"
#include "unsquare/operators/dense.hpp"
#include "unsquare/operators/diffraction.hpp"
#include "unsquare/operators/partial.hpp"
#include "unsquare/operators/unfused.hpp"

namespace unsquare::bindings {
namespace {

// An operator given by two Python functions from rows to fresh rows.
template <class T>
class PythonOperator final : public Operator<T> {
 public:
  PythonOperator(py::function forward, py::function backward, size_t rows, size_t columns)
      : Operator<T>(columns, rows), forward_(std::move(forward)), backward_(std::move(backward)) {}

  Sums pass(const Block<T>& block, const Rule<T>& rule) const override {
    const WithGil gil;
    const size_t count = block.items.size();
    const size_t length = this->signal_stride(block.real);
    auto x = Rows<T>::allocate(count, this->signal_size(), block.real);
    const auto scaled = [&](T value) { return value * block.scale; };
    for (size_t i = 0; i < count; ++i) {
      std::transform(block.input + block.items[i] * length,
                     block.input + (block.items[i] + 1) * length, x.mutable_data() + i * length,
                     scaled);
    }
    Rows<T> z(call(forward_, x.array()), this->measurements());
    z.expect(count, z.real());
    T* const fields = z.mutable_data();
    Sums sums;
    {
      const WithoutGil released;
      sums = apply_rule(rule, fields, this->measurements(), z.real(), block.items, block.threads);
    }
    const Rows<T> result(call(backward_, z.array(), block.real), this->signal_size());
    result.expect(count, block.real);
    for (size_t i = 0; i < count; ++i) {
      std::transform(result.data() + i * length, result.data() + (i + 1) * length,
                     block.output + block.items[i] * length, scaled);
    }
    return sums;
  }

 private:
  py::function forward_;
  py::function backward_;
};

// A new real array, each row of which convert(source, target) makes from a row of `from`.
template <class T, class Convert>
py::array convert_rows(const py::array& from, size_t columns, size_t new_columns, Convert convert) {
  const Rows<T> source(from, columns);
  source.expect(source.count(), true);
  auto result = Rows<T>::allocate(source.count(), new_columns, true);
  T* const target = result.mutable_data();
  {
    const WithoutGil released;
    for (size_t item = 0; item < source.count(); ++item) {
      convert(source.data() + item * columns, target + item * new_columns);
    }
  }
  return result.array();
}

template <class T>
py::array pack(const Operator<T>& self, const py::array& values, T padding, size_t threads) {
  return convert_rows<T>(values, self.measurements(), self.packed_size(),
                         [&](const T* from, T* to) { self.pack(from, padding, to, threads); });
}

template <class T>
py::array unpack(const Operator<T>& self, const py::array& packed, size_t threads) {
  return convert_rows<T>(packed, self.packed_size(), self.measurements(),
                         [&](const T* from, T* to) { self.unpack(from, to, threads); });
}

template <class T>
Array<double> run_pass(const Operator<T>& self, const BoundRule<T>& rule, const py::array& x,
                       const py::array& out, T scale, size_t threads, bool sums_only) {
  const Rows<T> input(x, self.signal_size());
  Rows<T> output(out, self.signal_size());
  output.expect(input.count(), input.real());
  const std::vector<size_t> items = all_items(input.count());
  const Block<T> block{input.data(), output.mutable_data(), input.real(), items, scale, threads,
                       sums_only};
  const Rule<T>& checked = rule.for_block(self.packed_size(), input.count());
  Sums sums;
  {
    const WithoutGil released;
    sums = self.pass(block, checked);
  }
  return as_array(sums);
}

enum class Map : uint8_t { kForward, kBackward, kAmplitudes };

// One of an operator's maps, from `input` into `output`.
template <class T, class Fast, Map Which>
void transform(const Fast& self, const py::array& from, const py::array& into, size_t threads) {
  constexpr bool kAdjoint = Which == Map::kBackward;
  const Rows<T> input(from, kAdjoint ? self.measurements() : self.signal_size());
  Rows<T> output(into, kAdjoint ? self.signal_size() : self.measurements());
  const Rows<T>& signals = kAdjoint ? output : input;
  (kAdjoint ? input : output).expect(signals.count(), Which == Map::kAmplitudes);
  const std::vector<size_t> items = all_items(input.count());
  const Block<T> block{input.data(), output.mutable_data(), signals.real(), items, 1, threads};
  const WithoutGil released;
  if constexpr (Which == Map::kAmplitudes) {
    self.amplitudes(block);
  } else {
    kAdjoint ? self.backward(block) : self.forward(block);
  }
}

template <class T>
std::unique_ptr<Diffraction<T>> diffraction(const Array<std::complex<T>>& masks, Shape pattern,
                                            bool centered, size_t threads,
                                            const std::string& transform) {
  const Shape shape(masks.shape(), masks.shape() + masks.ndim());
  if (masks.size() == 0 || pattern.empty() || shape.size() != pattern.size() + 1 ||
      !std::equal(pattern.begin(), pattern.end(), shape.begin() + 1, std::greater_equal{})) {
    throw py::value_error("expected a stack of masks, each no larger than the pattern");
  }
  if (transform != "auto" && transform != "fftw") {
    throw py::value_error("expected a transform of 'auto' or 'fftw'");
  }
  const Transform chosen = transform == "fftw" ? Transform::kFftw : Transform::kAuto;
  const Geometry geometry{Shape(shape.begin() + 1, shape.end()), std::move(pattern), centered};
  const T* values = reinterpret_cast<const T*>(masks.data());
  const WithoutGil released;
  return std::make_unique<Diffraction<T>>(values, shape[0], geometry, chosen, threads);
}

template <class T>
py::array masks_of(const Diffraction<T>& self) {
  auto masks = Rows<T>::allocate(self.mask_count(), self.signal_size(), false);
  self.copy_masks(masks.mutable_data());
  return masks.array();
}

template <class T>
py::array light_of(const Diffraction<T>& self, T scale, size_t threads) {
  auto light = Rows<T>::allocate(1, self.signal_size(), true);
  self.sum_light(scale, light.mutable_data(), threads);
  return light.array();
}

// `places` and `weights` have a row for each column of the operator.
template <class T>
std::unique_ptr<Partial<T>> partial(const Shape& axes, const Array<size_t>& places,
                                    const Array<std::complex<T>>& weights,
                                    const Array<size_t>& rows, bool real) {
  const size_t length = product(axes);
  std::vector<size_t> order(rows.data(), rows.data() + rows.size());
  const auto outside = [=](size_t index) { return index >= length; };
  if (places.ndim() != 2 || places.size() == 0 || places.size() != weights.size() || axes.empty() ||
      order.size() != length || std::ranges::any_of(order, outside) ||
      std::any_of(places.data(), places.data() + places.size(), outside)) {
    throw py::value_error("expected places and rows within the transform");
  }
  std::vector<typename Partial<T>::Entry> entries(places.size());
  for (size_t i = 0; i < entries.size(); ++i) entries[i] = {places.data()[i], weights.data()[i]};
  return std::make_unique<Partial<T>>(axes, places.shape(0), std::move(entries), std::move(order),
                                      real);
}

template <class T, class Entry>
std::unique_ptr<Operator<T>> dense(const Array<Entry>& matrix) {
  if (matrix.ndim() != 2 || matrix.size() == 0) throw py::value_error("expected a matrix");
  struct Holding final : Dense<T, Entry> {
    explicit Holding(const Array<Entry>& entries)
        : Dense<T, Entry>(entries.data(), entries.shape(0), entries.shape(1)), held(entries) {}
    Array<Entry> held;
  };
  return std::make_unique<Holding>(matrix);
}

// The scalar selects the precision.
template <class T>
std::unique_ptr<Operator<T>> unfused(const Array<T>& /*precision*/, py::function forward,
                                     py::function backward, size_t rows, size_t columns) {
  return std::make_unique<PythonOperator<T>>(std::move(forward), std::move(backward), rows,
                                             columns);
}

template <class T>
void bind_operators_in(py::module_& module) {
  using namespace py::literals;
  precision_class<T, Operator<T>>(module, "Operator")
      .def("packed_size", &Operator<T>::packed_size)
      .def("pack", pack<T>, "values"_a, "padding"_a, "threads"_a)
      .def("unpack", unpack<T>, "packed"_a, "threads"_a)
      .def("run_pass", run_pass<T>, "rule"_a, "x"_a, "out"_a, "scale"_a, "threads"_a,
           "sums_only"_a = false);
  precision_class<T, Diffraction<T>, Operator<T>>(module, "Diffraction")
      .def("forward", transform<T, Diffraction<T>, Map::kForward>, "x"_a, "out"_a, "threads"_a)
      .def("backward", transform<T, Diffraction<T>, Map::kBackward>, "z"_a, "out"_a, "threads"_a)
      .def("amplitudes", transform<T, Diffraction<T>, Map::kAmplitudes>, "x"_a, "out"_a,
           "threads"_a)
      .def("light", light_of<T>, "scale"_a, "threads"_a)
      .def("layout", [](const Diffraction<T>& self) { return self.layout().name(); })
      .def("is_even", [](const Diffraction<T>& self) {
    return self.masks().even();
  }).def("masks", masks_of<T>);
  module.def("diffraction", diffraction<T>, "masks"_a.noconvert(), "pattern_shape"_a, "centered"_a,
             "threads"_a, "transform"_a = "auto");
  precision_class<T, Partial<T>, Operator<T>>(module, "Partial")
      .def("forward", transform<T, Partial<T>, Map::kForward>, "x"_a, "out"_a, "threads"_a)
      .def("backward", transform<T, Partial<T>, Map::kBackward>, "z"_a, "out"_a, "threads"_a);
  module.def("partial", partial<T>, "axes"_a, "places"_a, "weights"_a.noconvert(), "rows"_a,
             "real"_a);
  module.def("dense", dense<T, T>, "matrix"_a.noconvert());
  module.def("dense", dense<T, std::complex<T>>, "matrix"_a.noconvert());
  module.def("unfused", unfused<T>, "precision"_a.noconvert(), "forward"_a, "backward"_a, "rows"_a,
             "columns"_a);
}

}  // namespace

void bind_operators(py::module_& module) {
  bind_operators_in<float>(module);
  bind_operators_in<double>(module);
}

}  // namespace unsquare::bindings
