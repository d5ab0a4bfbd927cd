// Transforms alone and in cache, which benchmarks time as the limit of a pass.
#include "bindings/arrays.hpp"
#include "bindings/topics.hpp"
#include "unsquare/buffer.hpp"
#include "unsquare/fft/strip_fft.hpp"

namespace unsquare::bindings {
namespace {

template <class T>
py::cpp_function strip_round_trips(size_t length) {
  const auto fft = std::make_shared<StripFft<T>>(std::vector{length});
  const auto packs =
      std::make_shared<Buffer<Pack<T>>>(Buffer<Pack<T>>::zeros(length + fft->scratch_size()));
  return {[=](size_t lines) {
    Prefetcher idle;
    const Work<T> work{packs->data() + length, idle};
    for (size_t line = 0; line < lines; line += kLanes<T>) {
      fft->round_trip(packs->data(), work, Nothing{});
    }
  }};
}

// A function that takes a number of lines of this length there and back, on one thread.
py::cpp_function round_trips(size_t length, bool single) {
  if (length == 0) throw py::value_error("expected a positive length");
  return single ? strip_round_trips<float>(length) : strip_round_trips<double>(length);
}

}  // namespace

void bind_limits(py::module_& module) {
  module.def("round_trips", round_trips, py::arg("length"), py::arg("single"));
}

}  // namespace unsquare::bindings
