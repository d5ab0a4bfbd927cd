#include <string>

#include "bindings/arrays.hpp"
#include "bindings/gil.hpp"
#include "bindings/topics.hpp"
#include "unsquare/channels/camera.hpp"
#include "unsquare/channels/gaussian.hpp"
#include "unsquare/channels/noiseless.hpp"
#include "unsquare/channels/poisson.hpp"
#include "unsquare/channels/shot.hpp"
#include "unsquare/channels/tabulated.hpp"
#include "unsquare/rules/bands.hpp"
#include "unsquare/rules/loss.hpp"
#include "unsquare/rules/message.hpp"
#include "unsquare/rules/peak.hpp"
#include "unsquare/rules/start.hpp"
#include "unsquare/rules/weights.hpp"

namespace unsquare::bindings {
namespace {

template <class T>
Rows<T> rows_of(const Array<T>& array) {
  return {array, static_cast<size_t>(array.shape(1))};
}

template <class T>
BoundRule<T> weights_rule(const Array<T>& packed) {
  const Rows<T> weights = rows_of(packed);
  const bool shared = weights.count() == 1;
  const Packed<const T> view{weights.data(), shared ? 0 : weights.length()};
  return {std::make_unique<Weights<T>>(view), packed, weights.length(),
          shared ? std::nullopt : std::optional(weights.count())};
}

template <class T>
BoundRule<T> start_rule(const Array<T>& packed, T offset, const Array<double>& centres) {
  const Rows<T> y = rows_of(packed);
  Rows<double>(centres, 1).expect(y.count(), true);
  const Packed<const T> view{y.data(), y.length()};
  return {std::make_unique<StartWeights<T>>(view, offset, centres.data()),
          py::make_tuple(packed, centres), y.length(), y.count()};
}

template <class T>
Array<double> sums_for_start(const Array<T>& packed, T offset, size_t threads) {
  const Rows<T> y = rows_of(packed);
  const std::vector<size_t> items = all_items(y.count());
  return as_array([&] {
    const WithoutGil released;
    return start_sums(y.data(), offset, items, y.length(), threads);
  }());
}

template <class T>
BoundRule<T> bands_rule(const Array<uint8_t>& bands, const Array<T>& table) {
  const Rows<T> gains = rows_of(table);
  const Eigen::Map<const Eigen::Array<uint8_t, Eigen::Dynamic, 1>> all(bands.data(), bands.size());
  if (all.size() == 0 || all.maxCoeff() >= gains.length())
    throw py::value_error("expected a gain for each band");
  return {std::make_unique<Bands<T>>(bands.data(), gains.data(), gains.length()),
          py::make_tuple(bands, table), static_cast<size_t>(bands.size()), gains.count()};
}

template <class T>
Measurements<T> measurements(const Rows<T>& y, const py::object& flags) {
  if (flags.is_none()) return {{y.data(), y.length()}, {}};
  const Rows<T> saturated(py::reinterpret_borrow<py::array>(flags), y.length());
  saturated.expect(y.count(), true);
  return {{y.data(), y.length()}, {saturated.data(), y.length()}};
}

template <class T>
BoundRule<T> gradient_rule(const std::string& loss, const Array<T>& packed,
                           const py::object& saturated) {
  const Rows<T> y = rows_of(packed);
  const Measurements<T> view = measurements(y, saturated);
  std::unique_ptr<const Rule<T>> rule;
  if (loss == "amplitude" || loss == "amplitude and peak")
    rule = std::make_unique<Gradient<T, AmplitudeLoss<T>>>(view);
  if (loss == "intensity") rule = std::make_unique<Gradient<T, IntensityLoss<T>>>(view);
  if (loss == "poisson") rule = std::make_unique<Gradient<T, PoissonLoss<T>>>(view);
  if (loss == "amplitude and peak") rule = std::make_unique<WithPeak<T>>(std::move(rule));
  if (!rule) throw py::value_error("the core has no loss named " + loss);
  return {std::move(rule), py::make_tuple(packed, saturated), y.length(), y.count()};
}

// `state` has three packed arrays side by side in each row; `scalars` has MessageScalars.
template <class T>
BoundRule<T> message_rule(const std::string& channel, const Array<T>& packed,
                          std::optional<Array<T>> state, const py::array& scalars, bool real,
                          const py::object& saturated, const std::optional<Array<T>>& parameters) {
  const Rows<T> y = rows_of(packed);
  const size_t size = y.length();
  if (state) Rows<T>(*state, 3 * size).expect(y.count(), true);
  const auto part = [&](size_t i) {
    return state ? Packed<T>{state->mutable_data() + i * size, 3 * size} : Packed<T>{};
  };
  auto* const step = records<MessageScalars>(scalars, y.count()).data();
  if (parameters) rows_of(*parameters).expect(y.count(), true);
  const Packed<const T> more{parameters ? parameters->data() : nullptr,
                             parameters ? rows_of(*parameters).length() : 0};
  const MessageState<T> view{measurements(y, saturated), part(0), part(1), part(2), more};
  std::unique_ptr<const Rule<T>> rule;
  const auto offer = [&]<template <class> class Posterior>(const char* name, size_t count = 0) {
    if (channel != name) return;
    if (more.item_stride != count)
      throw py::value_error("expected other parameters for " + channel);
    rule = std::make_unique<Message<T, Posterior<T>>>(view, step, real);
  };
  offer.template operator()<NoiselessPosterior>("noiseless");
  offer.template operator()<GaussianPosterior>("gaussian");
  offer.template operator()<PoissonPosterior>("poisson");
  offer.template operator()<ShotPosterior>("shot");
  offer.template operator()<CameraPosterior>("camera", 2);
  offer.template operator()<TabulatedPosterior>("table", sizeof(PosteriorTable<T>) / sizeof(T));
  offer.template operator()<GivenPosterior>("given");
  if (!rule) throw py::value_error("the core has no channel named " + channel);
  return {std::move(rule), py::make_tuple(packed, state, scalars, saturated, parameters), size,
          y.count()};
}

template <class T>
void bind_rules_in(py::module_& module) {
  using namespace py::literals;
  precision_class<T, BoundRule<T>>(module, "Rule");
  module.def("weights_rule", weights_rule<T>, "packed"_a.noconvert());
  module.def("start_rule", start_rule<T>, "y"_a.noconvert(), "offset"_a, "centres"_a);
  module.def("start_sums", sums_for_start<T>, "y"_a.noconvert(), "offset"_a, "threads"_a);
  module.def("bands_rule", bands_rule<T>, "bands"_a.noconvert(), "gains"_a.noconvert());
  module.def("gradient_rule", gradient_rule<T>, "loss"_a, "y"_a.noconvert(),
             "saturated"_a = py::none());
  module.def("message_rule", message_rule<T>, "channel"_a, "y"_a.noconvert(),
             "fields"_a.noconvert(), "scalars"_a, "real"_a, "saturated"_a = py::none(),
             "parameters"_a = py::none());
}

}  // namespace

void bind_rules(py::module_& module) {
  bind_rules_in<float>(module);
  bind_rules_in<double>(module);
}

}  // namespace unsquare::bindings
