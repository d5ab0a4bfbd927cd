#include "bindings/arrays.hpp"
#include "bindings/gil.hpp"
#include "bindings/topics.hpp"
#include "unsquare/passing/in_turn.hpp"

namespace unsquare::bindings {
namespace {

Weighing as_weighing(const std::array<double, 5>& numbers) {
  return std::bit_cast<Weighing>(numbers);
}

void weigh_messages(const py::array& scalars, const Array<double>& sums,
                    const std::array<double, 5>& weighing) {
  const auto items = records<MessageScalars>(scalars);
  Rows<double>(sums, sizeof(MessageSums) / sizeof(double)).expect(items.size(), true);
  const auto* const totals = reinterpret_cast<const MessageSums*>(sums.data());
  for (size_t item = 0; item < items.size(); ++item) {
    weigh(items[item], totals[item], as_weighing(weighing));
  }
}

// With the objects that it reads.
template <class T>
struct BoundTurns : InTurn<T> {
  using InTurn<T>::InTurn;
  py::object held;
};

template <class T>
std::unique_ptr<BoundTurns<T>> in_turn(const Diffraction<T>& masks, size_t items,
                                       const std::optional<Array<T>>& profile, T scale, bool real,
                                       double worth, const std::array<double, 5>& weighing,
                                       double goal) {
  if (masks.padded()) throw py::value_error("expected patterns of the masks' own shape");
  if (profile) Rows<T>(*profile, masks.signal_size()).expect(1, true);
  const typename InTurn<T>::Settings settings{scale, real, worth, as_weighing(weighing), goal};
  auto turns =
      std::make_unique<BoundTurns<T>>(masks, items, profile ? profile->data() : nullptr, settings);
  turns->held = py::make_tuple(py::cast(&masks, py::return_value_policy::reference), profile);
  return turns;
}

template <class T>
Rows<T> signals_of(const BoundTurns<T>& self, const py::array& signals, size_t count) {
  Rows<T> rows(signals, self.masks().signal_size());
  rows.expect(count, self.real());
  return rows;
}

template <class T>
void keep_items(BoundTurns<T>& self, const std::vector<size_t>& rows) {
  require_rows(rows, self.items());
  self.keep(rows);
}

template <class T>
void take_prior(BoundTurns<T>& self, const std::vector<size_t>& rows, const py::array& x,
                const std::vector<double>& precisions, size_t threads) {
  require_rows(rows, self.items());
  if (precisions.size() != rows.size()) throw py::value_error("expected a precision for each row");
  const T* const signals = signals_of(self, x, rows.size()).data();
  const WithoutGil released;
  self.take_prior(rows, signals, precisions.data(), threads);
}

template <class T>
void gather_messages(const BoundTurns<T>& self, const std::vector<size_t>& rows,
                     const py::array& out, size_t threads) {
  require_rows(rows, self.items());
  T* const data = signals_of(self, out, rows.size()).mutable_data();
  const WithoutGil released;
  self.gather(rows, data, threads);
}

template <class T>
void renew_messages(BoundTurns<T>& self, const BoundRule<T>& bound, bool fixed_variance,
                    const py::array& out, size_t threads) {
  const auto* const rule = dynamic_cast<const MessageRule<T>*>(
      &bound.for_block(self.masks().packed_size(), self.items()));
  if (rule == nullptr) throw py::value_error("expected a rule of message passing");
  T* const x = signals_of(self, out, self.items()).mutable_data();
  const WithoutGil released;
  self.renew(*rule, fixed_variance, x, threads);
}

template <class T>
void read_variances(const BoundTurns<T>& self, const py::array& out) {
  const auto rows = records<typename InTurn<T>::Variances>(out, self.items());
  for (size_t item = 0; item < rows.size(); ++item) rows[item] = self.variances(item);
}

template <class T>
void bind_passing_in(py::module_& module) {
  using namespace py::literals;
  precision_class<T, BoundTurns<T>>(module, "InTurn")
      .def("keep", keep_items<T>, "rows"_a)
      .def("take_prior", take_prior<T>, "rows"_a, "x"_a, "precisions"_a, "threads"_a)
      .def("gather", gather_messages<T>, "rows"_a, "out"_a, "threads"_a)
      .def("renew", renew_messages<T>, "rule"_a, "fixed_variance"_a, "out"_a, "threads"_a)
      .def("read_variances", read_variances<T>, "out"_a);
  module.def("in_turn", in_turn<T>, "masks"_a, "items"_a, "profile"_a.noconvert(), "scale"_a,
             "real"_a, "worth"_a, "weighing"_a, "goal"_a);
}

}  // namespace

void bind_passing(py::module_& module) {
  using namespace py::literals;
  module.def("weigh_messages", weigh_messages, "scalars"_a, "sums"_a, "weighing"_a);
  bind_passing_in<float>(module);
  bind_passing_in<double>(module);
}

}  // namespace unsquare::bindings
