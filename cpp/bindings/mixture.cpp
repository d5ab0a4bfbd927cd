#include "unsquare/priors/mixture.hpp"

#include "bindings/arrays.hpp"
#include "bindings/gil.hpp"
#include "bindings/topics.hpp"
#include "unsquare/priors/polar.hpp"

namespace unsquare::bindings {
namespace {

void require_rows(const std::vector<size_t>& rows, size_t count) {
  if (rows.empty() || rows.back() >= count ||
      std::ranges::adjacent_find(rows, std::greater_equal{}) != rows.end()) {
    throw py::value_error("expected some of the rows, in rising order");
  }
}

// For each of `rows`, `classes` has a Classes for each part, and `settings` √v and the turn's
// angle.
template <class T>
Array<double> block_mixture(const py::array& noisy, const py::array& noise,
                            const std::vector<size_t>& rows, std::array<size_t, 2> plane,
                            const Array<T>& classes, const Array<double>& settings,
                            const std::optional<Array<T>>& beam, size_t threads) {
  const auto points = static_cast<size_t>(noisy.shape(1));
  const auto [height, width] = plane;
  if (height < kBlockSide || width < kBlockSide || height > points / width ||
      points % (height * width) != 0) {
    throw py::value_error("expected whole planes that hold a block");
  }
  const Tiling tiling{points / (height * width), height, width};
  const Rows<T> in(noisy, points);
  Rows<T> out(noise, points);
  const size_t parts = in.real() ? 1 : 2;
  out.expect(in.count(), in.real());
  require_rows(rows, in.count());
  Rows<T>(classes, parts * sizeof(Classes<T>) / sizeof(T)).expect(rows.size(), true);
  Rows<double>(settings, 2).expect(rows.size(), true);
  if (beam) Rows<T>(*beam, points).expect(1, true);
  std::vector<MixtureImage<T>> images;
  images.reserve(rows.size());
  for (size_t i = 0; i < rows.size(); ++i) {
    images.push_back({in.data() + rows[i] * in.length(), out.mutable_data() + rows[i] * in.length(),
                      beam ? beam->data() : nullptr,
                      reinterpret_cast<const Classes<T>*>(classes.data()) + i * parts,
                      static_cast<T>(settings.at(i, 0)),
                      std::polar(T{1}, static_cast<T>(settings.at(i, 1)))});
  }
  return as_array([&] {
    const WithoutGil released;
    return (parts == 1 ? mixture_noise<T, 1> : mixture_noise<T, 2>)(images, tiling, threads);
  }());
}

template <class T>
Polar<T> polar_of(const py::array& noisy, const py::array& noise, const Array<T>& amplitudes,
                  const std::vector<size_t>& rows) {
  const auto points = static_cast<size_t>(amplitudes.shape(1));
  const size_t count = Rows<T>(amplitudes, points).count();
  const Rows<T> first(noisy, points);
  const Rows<T> second(noise, points);
  first.expect(count, false);
  second.expect(count, false);
  require_rows(rows, count);
  return {first.data(), second.data(), points};
}

template <class T>
void polar_amplitudes(const py::array& noisy, const py::array& noise, Array<T> out,
                      const std::vector<size_t>& rows, size_t threads) {
  const Polar<T> polar = polar_of(noisy, noise, out, rows);
  T* const target = out.mutable_data();
  const WithoutGil released;
  polar.amplitudes(target, rows, threads);
}

template <class T>
Array<double> polar_noise(const py::array& noisy, const py::array& noise,
                          const Array<T>& of_amplitudes, const Array<double>& dark,
                          const py::array& out, const std::vector<size_t>& rows, size_t threads) {
  const Polar<T> polar = polar_of(noisy, noise, of_amplitudes, rows);
  Rows<T> left(out, polar.points);
  left.expect(static_cast<size_t>(of_amplitudes.shape(0)), false);
  Rows<double>(dark, 1).expect(left.count(), true);
  T* const target = left.mutable_data();
  return as_array([&] {
    const WithoutGil released;
    return polar.noise_left(of_amplitudes.data(), dark.data(), target, rows, threads);
  }());
}

template <class T>
void bind_mixture_in(py::module_& module) {
  using namespace py::literals;
  module.def("block_mixture", block_mixture<T>, "noisy"_a, "noise"_a, "rows"_a, "plane"_a,
             "classes"_a.noconvert(), "settings"_a, "beam"_a, "threads"_a);
  module.def("polar_amplitudes", polar_amplitudes<T>, "noisy"_a, "noise"_a, "out"_a.noconvert(),
             "rows"_a, "threads"_a);
  module.def("polar_noise", polar_noise<T>, "noisy"_a, "noise"_a, "of_amplitudes"_a.noconvert(),
             "dark"_a, "out"_a, "rows"_a, "threads"_a);
}

}  // namespace

void bind_mixture(py::module_& module) {
  bind_mixture_in<float>(module);
  bind_mixture_in<double>(module);
}

}  // namespace unsquare::bindings
