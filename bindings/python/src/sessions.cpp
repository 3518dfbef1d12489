#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>

#include "session.hpp"

namespace {

using indwell::Report;
using indwell::SessionOptions;
using indwell::State;
using indwell::Stream;
using indwell::Tensor;

using Queue = std::optional<Stream>;
using Item = std::variant<Tensor, indwell::Value>;
using Inputs = std::vector<std::pair<std::string, Item>>;
using Outputs = std::vector<std::pair<std::string, std::optional<Tensor>>>;

Session load(const indwell::Device& device, const nb::bytes& model, bool is_path, SessionOptions options) {
  const std::string_view bytes(model.c_str(), model.size());
  const WithoutGil unlocked;
  Session loaded;
  options.log = [log = loaded.log](indwell::LogLevel level, std::string_view message) {
    const std::lock_guard lock(log->mutex);
    log->messages.emplace_back(static_cast<int>(level), message);
  };
  loaded.session = is_path ? device.load(std::u8string(bytes.begin(), bytes.end()), options)
                           : device.load_bytes(std::as_bytes(std::span(bytes)), options);
  return loaded;
}

nb::list take_log(const Session& self) {
  Messages messages;
  {
    const std::lock_guard lock(self.log->mutex);
    messages.swap(self.log->messages);
  }
  nb::list result;
  for (const auto& [level, text] : messages) result.append(nb::make_tuple(level, nb::bytes(text.data(), text.size())));
  return result;
}

std::vector<indwell::Input> to_inputs(const Inputs& given) {
  std::vector<indwell::Input> inputs;
  for (const auto& input : given)
    std::visit([&](const auto& item) { inputs.emplace_back(input.first, item); }, input.second);
  return inputs;
}

std::string profile(const Session& self, const std::optional<Stream>& stream, const Inputs& given,
                    const std::optional<indwell::State>& state) {
  return self.session.profile(stream.value_or(Stream()), to_inputs(given), {}, state.value_or(indwell::State()));
}

std::pair<std::vector<Item>, Report> run(const Session& self, const std::optional<Stream>& stream, const Inputs& given,
                                         const Outputs& wanted, const std::optional<indwell::State>& state,
                                         bool warm_up) {
  const std::vector<indwell::Input> inputs = to_inputs(given);
  std::vector<indwell::Output> outputs;
  for (const auto& [name, target] : wanted)
    outputs.push_back(target ? indwell::Output(name, *target) : indwell::Output(name));
  if (warm_up)
    return {{}, self.session.warm_up(stream.value_or(Stream()), inputs, outputs, state.value_or(indwell::State()))};

  const indwell::Result result =
      self.session.run(stream.value_or(Stream()), inputs, outputs, {.state = state.value_or(indwell::State())});
  std::vector<Item> items;
  for (const auto& output : result.outputs) items.push_back(output.value ? Item(output.value) : Item(output.tensor));
  return {items, result.report};
}

indwell::State create_state(const Session& self,
                            const std::vector<std::tuple<std::string, std::string, std::optional<Tensor>>>& given) {
  std::vector<indwell::Feedback> feedbacks;
  feedbacks.reserve(given.size());
  for (const auto& [output, input, initial] : given) feedbacks.push_back({output, input, initial.value_or(Tensor())});
  return self.session.create_state(feedbacks);
}

void truncate_state(const State& self, const Queue& on, int axis, std::int64_t length,
                    const std::vector<std::string>& inputs) {
  self.truncate(axis, length, inputs, on.value_or(Stream()));
}

void reorder_state(const State& self, const Queue& on, int axis, const std::vector<std::int64_t>& indices,
                   const std::vector<std::string>& inputs) {
  self.reorder(axis, indices, inputs, on.value_or(Stream()));
}

}  // namespace

void bind_sessions(nb::module_& module) {
  nb::class_<SessionOptions> options(module, "SessionOptions");
  options.def(nb::init<>())
      .def_rw("intra_op_threads", &SessionOptions::intra_op_threads)
      .def_rw("inter_op_threads", &SessionOptions::inter_op_threads)
      .def_rw("tf32", &SessionOptions::tf32)
      .def_rw("conv_max_workspace", &SessionOptions::conv_max_workspace)
      .def_rw("nhwc", &SessionOptions::nhwc)
      .def_rw("fusion", &SessionOptions::fusion)
      .def_rw("refuse_cpu_nodes", &SessionOptions::refuse_cpu_nodes)
      .def_rw("config", &SessionOptions::config)
      .def_rw("provider_options", &SessionOptions::provider_options)
      .def_rw("missing_hint", &SessionOptions::missing_hint)
      .def_rw("plugin_name", &SessionOptions::plugin_name)
      .def("add_operator_library",
           [](SessionOptions& self, const std::string& text) {
             self.operator_libraries.emplace_back(std::u8string(text.begin(), text.end()));
           })
      .def("set_plugin_library",
           [](SessionOptions& self, const std::string& text) {
             self.plugin_library = std::u8string(text.begin(), text.end());
           })
      .def("set_base_folder", [](SessionOptions& self, const std::string& text) {
        self.base_folder = std::u8string(text.begin(), text.end());
      });
  bind_choice(options, "optimization", &SessionOptions::optimization);
  bind_choice(options, "conv_search", &SessionOptions::conv_search);
  bind_choice(options, "graphs", &SessionOptions::graphs);
  bind_choice(options, "executor", &SessionOptions::executor);
  bind_choice(options, "precision", &SessionOptions::precision);
  bind_choice(options, "log_level", &SessionOptions::log_level);

  nb::class_<Report>(module, "Report")
      .def_prop_ro("path", [](const Report& self) { return name_of(self.path); })
      .def_prop_ro("replayed", &Report::replayed)
      .def_ro("captured", &Report::captured)
      .def_ro("waited", &Report::waited)
      .def_ro("bytes_uploaded", &Report::bytes_uploaded)
      .def_ro("bytes_downloaded", &Report::bytes_downloaded)
      .def_ro("bytes_copied", &Report::bytes_copied)
      .def_ro("path_reason", &Report::path_reason)
      .def_ro("wait_reason", &Report::wait_reason);

  nb::class_<indwell::Port>(module, "Port")
      .def_ro("name", &indwell::Port::name)
      .def_prop_ro("kind", [](const indwell::Port& self) { return static_cast<int>(self.kind); })
      .def_prop_ro("type", [](const indwell::Port& self) { return static_cast<int>(self.type); })
      .def_ro("has_shape", &indwell::Port::has_shape)
      .def_ro("shape", &indwell::Port::shape)
      .def_ro("dimension_names", &indwell::Port::dimension_names);

  nb::class_<indwell::State>(module, "State")
      .def(nb::init<const indwell::State&>())
      .def("reset", &indwell::State::reset, Unlocked())
      .def(
          "_read",
          [](const State& self, const Queue& on, const std::string& input) {
            return self.read(input, on.value_or(Stream()));
          },
          nb::arg().none(), nb::arg(), Unlocked())
      .def(
          "_copy", [](const State& self, const Queue& on) { return self.copy(on.value_or(Stream())); },
          nb::arg().none(), Unlocked())
      .def("_truncate", truncate_state, nb::arg().none(), nb::arg(), nb::arg(), nb::arg(), Unlocked())
      .def("_reorder", reorder_state, nb::arg().none(), nb::arg(), nb::arg(), nb::arg(), Unlocked());

  nb::class_<Session>(module, "Session")
      .def_static("load", load)
      .def("run", run, nb::arg("stream").none(), nb::arg("inputs"), nb::arg("outputs"), nb::arg("state").none(),
           nb::arg("warm_up"), Unlocked())
      .def("profile", profile, nb::arg("stream").none(), nb::arg("inputs"), nb::arg("state").none(), Unlocked())
      .def("create_state", create_state, Unlocked())
      .def("take_log", take_log)
      .def("inputs", [](const Session& self) { return self.session.inputs(); })
      .def("outputs", [](const Session& self) { return self.session.outputs(); })
      .def(
          "describe", [](const Session& self) { return self.session.describe(); }, Unlocked())
      .def("stats", [](const Session& self) { return self.session.stats_json(); }, Unlocked());
}
