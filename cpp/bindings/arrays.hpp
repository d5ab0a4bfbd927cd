// Checked views of NumPy arrays. Nothing here converts or copies: the Python layer has done so.
#pragma once

#include <pybind11/complex.h>
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <algorithm>
#include <complex>
#include <functional>
#include <numeric>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "unsquare/buffer.hpp"
#include "unsquare/rules/rule.hpp"

namespace unsquare::bindings {

namespace py = pybind11;

template <class Scalar>
using Array = py::array_t<Scalar, py::array::c_style>;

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

inline void require(bool holds, const char* expected) {
  if (!holds) throw py::value_error(std::string("expected ") + expected);
}

// An argument that is not converted. A copy would take an output's place, or another precision.
inline py::arg exact(const char* name) { return py::arg(name).noconvert(); }

// A C-contiguous matrix of real or complex numbers in precision T.
template <class T>
class Rows {
 public:
  Rows(py::array array, size_t columns)
      : array_(std::move(array)), real_(py::isinstance<Array<T>>(array_)) {
    if (!real_ && !py::isinstance<Array<std::complex<T>>>(array_)) {
      throw py::type_error("expected a C-contiguous array in the operator's precision");
    }
    if (array_.ndim() != 2 || std::cmp_not_equal(array_.shape(1), columns)) {
      throw py::value_error("expected an array with " + std::to_string(columns) + " columns");
    }
  }

  // Uninitialised, and aligned for the vector units.
  static Rows allocate(size_t count, size_t columns, bool real) {
    auto buffer =
        std::make_unique<Buffer<T>>(std::max<size_t>(1, count * columns * (real ? 1 : 2)));
    const T* data = buffer->data();
    const py::capsule owner(buffer.release(), [](void* held) {
      std::unique_ptr<Buffer<T>>(static_cast<Buffer<T>*>(held)).reset();
    });
    return view(data, count, columns, real, owner);
  }

  static Rows view(const T* data, size_t count, size_t columns, bool real, py::handle owner) {
    const py::dtype dtype = real ? py::dtype::of<T>() : py::dtype::of<std::complex<T>>();
    return {py::array(dtype, {count, columns}, data, owner), columns};
  }

  const py::array& array() const { return array_; }
  bool real() const { return real_; }
  size_t count() const { return static_cast<size_t>(array_.shape(0)); }
  // In scalars of type T.
  size_t length() const { return static_cast<size_t>(array_.shape(1)) * (real_ ? 1 : 2); }
  const T* data() const { return static_cast<const T*>(array_.data()); }
  T* mutable_data() { return static_cast<T*>(array_.mutable_data()); }

  void expect(size_t rows, bool real) const {
    if (count() != rows || real_ != real) {
      throw py::value_error("the arrays differ in their number of items or in being real");
    }
  }

 private:
  py::array array_;
  bool real_;
};

// A row for each item.
inline Array<double> as_array(const Eigen::ArrayXXd& sums) {
  return Array<double>({sums.cols(), sums.rows()}, sums.data());
}

// A structured array, as structs of the same doubles.
template <class Record>
std::span<Record> records(py::array array, std::optional<size_t> count = {}) {
  const auto size = static_cast<size_t>(array.size());
  const bool aligned = reinterpret_cast<uintptr_t>(array.data()) % alignof(Record) == 0;
  const bool contiguous = array.attr("flags").attr("c_contiguous").cast<bool>();
  if (!array.dtype().has_fields() || array.dtype().attr("hasobject").cast<bool>() ||
      array.itemsize() != sizeof(Record) || !contiguous || !aligned ||
      count.value_or(size) != size) {
    throw py::value_error("expected a contiguous array with a record for each item");
  }
  return {static_cast<Record*>(array.mutable_data()), size};
}

inline void require_rows(const std::vector<size_t>& rows, size_t count) {
  if (rows.empty() || rows.back() >= count ||
      std::ranges::adjacent_find(rows, std::greater_equal{}) != rows.end()) {
    throw py::value_error("expected some of the rows, in rising order");
  }
}

inline std::vector<size_t> all_items(size_t count) {
  std::vector<size_t> items(count);
  std::iota(items.begin(), items.end(), 0);
  return items;
}

// A rule, with the arrays that it reads and the sizes that they allow.
template <class T>
struct BoundRule {
  std::unique_ptr<const Rule<T>> rule;
  py::object arrays;
  size_t packed_size;
  std::optional<size_t> items;  // Empty if any number may share it.

  const Rule<T>& for_block(size_t operator_packed_size, size_t count) const {
    if (packed_size != operator_packed_size || items.value_or(count) != count) {
      throw py::value_error("the rule was made for another operator or number of items");
    }
    return *rule;
  }
};

// One class for each precision, private to the module that defines it.
template <class T, class... Types>
auto precision_class(py::module_& module, const std::string& name) {
  return py::class_<Types...>(module, (name + std::to_string(8 * sizeof(T))).c_str(),
                              py::module_local());
}

}  // namespace unsquare::bindings
