#include "bindings/arrays.hpp"
#include "bindings/gil.hpp"
#include "bindings/topics.hpp"
#include "unsquare/priors/mixture.hpp"
#include "unsquare/priors/polar.hpp"

namespace unsquare::bindings {
namespace {

// `mixtures` has a Mixture for each of a solve's items, of which `items` says whose each of `rows`
// is. Returns a Removal for each of those.
template <class T, size_t Parts>
Array<double> block_mixture(const Array<std::conditional_t<Parts == 1, T, std::complex<T>>>& noisy,
                            const py::array& noise, const std::vector<size_t>& rows,
                            std::array<size_t, 2> plane, const py::array& mixtures,
                            const std::vector<size_t>& items, const std::vector<double>& variances,
                            const std::vector<size_t>& shifts, const std::optional<Array<T>>& beam,
                            size_t threads) {
  const auto points = static_cast<size_t>(noisy.shape(1));
  const auto [height, width] = plane;
  if (height < kBlockSide || width < kBlockSide || height > points / width ||
      points % (height * width) != 0) {
    throw py::value_error("expected whole planes that hold a block");
  }
  const Tiling tiling{points / (height * width), height, width};
  const Rows<T> in(noisy, points);
  Rows<T> out(noise, points);
  out.expect(in.count(), in.real());
  const auto learned = records<Mixture<Parts>>(mixtures);
  require_rows(rows, in.count());
  require_rows(items, learned.size());
  if (items.size() != rows.size() || variances.size() != rows.size() ||
      shifts.size() != rows.size() ||
      !std::ranges::all_of(shifts, [](size_t n) { return n > 0 && n <= kShifts; })) {
    throw py::value_error("expected an item, a variance and one to eight shifts for each row");
  }
  if (beam) Rows<T>(*beam, points).expect(1, true);
  std::vector<MixtureImage<T, Parts>> images;
  images.reserve(rows.size());
  for (size_t i = 0; i < rows.size(); ++i) {
    images.push_back({in.data() + rows[i] * in.length(), out.mutable_data() + rows[i] * in.length(),
                      beam ? beam->data() : nullptr, &learned[items[i]], variances[i], shifts[i]});
  }
  const std::vector<Removal> removals = [&] {
    const WithoutGil released;
    return remove_noise<T, Parts>(images, tiling, threads);
  }();
  return Array<double>({removals.size(), sizeof(Removal) / sizeof(double)},
                       removals[0].divergence.data());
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
void bind_priors_in(py::module_& module) {
  using namespace py::literals;
  unroll<2>([&](auto last) {
    module.def("block_mixture", block_mixture<T, last + 1>, "noisy"_a.noconvert(), "noise"_a,
               "rows"_a, "plane"_a, "mixtures"_a, "items"_a, "variances"_a, "shifts"_a, "beam"_a,
               "threads"_a);
  });
  module.def("polar_amplitudes", polar_amplitudes<T>, "noisy"_a, "noise"_a, "out"_a.noconvert(),
             "rows"_a, "threads"_a);
  module.def("polar_noise", polar_noise<T>, "noisy"_a, "noise"_a, "of_amplitudes"_a.noconvert(),
             "dark"_a, "out"_a, "rows"_a, "threads"_a);
}

}  // namespace

void bind_priors(py::module_& module) {
  using namespace py::literals;
  module.def("power_above_noise", py::vectorize(power_above_noise), "seen"_a, "scatter"_a);
  bind_priors_in<float>(module);
  bind_priors_in<double>(module);
}

}  // namespace unsquare::bindings
