#include "unsquare/vectors.hpp"

#include "bindings/arrays.hpp"
#include "bindings/gil.hpp"
#include "bindings/topics.hpp"

namespace unsquare::bindings {
namespace {

// Calls body(the arrays as Rows), once they are seen to be alike.
template <class Body>
Array<double> with_rows(const std::vector<py::array>& arrays, Body body) {
  const auto in = [&]<class T> {
    std::vector<Rows<T>> rows;
    for (const py::array& array : arrays) {
      rows.emplace_back(array, static_cast<size_t>(arrays[0].shape(1)));
      rows.back().expect(rows[0].count(), rows[0].real());
    }
    return as_array(body(rows));
  };
  const char type = arrays.at(0).dtype().char_();
  return type == 'f' || type == 'F' ? in.template operator()<float>()
                                    : in.template operator()<double>();
}

Array<double> combine_arrays(const std::optional<py::array>& out, std::vector<py::array> terms,
                             const Array<double>& weights, size_t threads) {
  const size_t count = terms.size();
  if (count == 0 || count > kMostTerms) throw py::value_error("expected one to four terms");
  if (out) terms.push_back(*out);
  return with_rows(terms, [&]<class T>(std::vector<Rows<T>>& rows) {
    Rows<double>(weights, rows[0].count()).expect(count, true);
    std::vector<const T*> data(count);
    for (size_t k = 0; k < count; ++k) data[k] = rows[k].data();
    T* const output = out ? rows.back().mutable_data() : nullptr;
    const std::vector<size_t> items = all_items(rows[0].count());
    const WithoutGil released;
    return combine<T>(output, data, weights.data(), items, rows[0].length(), threads);
  });
}

Array<double> dot_arrays(const py::array& a, const py::array& b, size_t threads) {
  return with_rows({a, b}, [&](const auto& rows) {
    const std::vector<size_t> items = all_items(rows[0].count());
    const WithoutGil released;
    return dots(rows[0].data(), rows[1].data(), items, rows[0].length(), threads);
  });
}

Array<double> norms_of_rows(const py::array& values, size_t threads) {
  return with_rows({values}, [&](const auto& rows) {
    const std::vector<size_t> items = all_items(rows[0].count());
    const WithoutGil released;
    return squared_norms(rows[0].data(), items, rows[0].length(), threads);
  });
}

}  // namespace

void bind_vectors(py::module_& module) {
  using namespace py::literals;
  module.def("combine", combine_arrays, "out"_a, "terms"_a, "weights"_a, "threads"_a);
  module.def("squared_norms", norms_of_rows, "values"_a, "threads"_a);
  module.def("dots", dot_arrays, "a"_a, "b"_a, "threads"_a);
}

}  // namespace unsquare::bindings
