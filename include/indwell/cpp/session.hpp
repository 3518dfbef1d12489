// Sessions: loaded models.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "indwell/c/memory.h"
#include "indwell/c/session.h"
#include "indwell/cpp/run.hpp"

namespace indwell {

enum class Optimization : std::int32_t {
  kAll = INDWELL_OPTIMIZATION_ALL,
  kNone = INDWELL_OPTIMIZATION_NONE,
  kBasic = INDWELL_OPTIMIZATION_BASIC,
  kExtended = INDWELL_OPTIMIZATION_EXTENDED
};

enum class ConvSearch : std::int32_t {
  kHeuristic = INDWELL_CONV_SEARCH_HEURISTIC,
  kExhaustive = INDWELL_CONV_SEARCH_EXHAUSTIVE,
  kFallback = INDWELL_CONV_SEARCH_FALLBACK
};

enum class Graphs : std::int32_t {
  kAuto = INDWELL_GRAPHS_AUTO,
  kOff = INDWELL_GRAPHS_OFF,
  kRequired = INDWELL_GRAPHS_REQUIRED,
  kWarmUpOnly = INDWELL_GRAPHS_WARM_UP_ONLY
};

enum class Executor : std::int32_t {
  kAuto = INDWELL_EXECUTOR_AUTO,
  kEngine = INDWELL_EXECUTOR_ENGINE,
  kOnnxRuntime = INDWELL_EXECUTOR_ONNXRUNTIME
};

enum class Precision : std::int32_t { kModel = INDWELL_PRECISION_MODEL, kFp16 = INDWELL_PRECISION_FP16 };

enum class LogLevel : std::int32_t {
  kVerbose = INDWELL_LOG_VERBOSE,
  kInfo = INDWELL_LOG_INFO,
  kWarning = INDWELL_LOG_WARNING,
  kError = INDWELL_LOG_ERROR
};

/// See indwell_session_options. A switch that is left empty takes its default.
struct SessionOptions {
  int intra_op_threads = 0;
  int inter_op_threads = 0;
  Optimization optimization = Optimization::kAll;
  std::optional<bool> tf32{};
  ConvSearch conv_search = ConvSearch::kHeuristic;
  std::optional<bool> conv_max_workspace{};
  std::optional<bool> nhwc{};
  std::optional<bool> fusion{};
  Graphs graphs = Graphs::kAuto;
  bool refuse_cpu_nodes = false;
  std::map<std::string, std::string> config{};
  std::map<std::string, std::string> provider_options{};
  /// May run on any thread. What it throws is dropped.
  std::function<void(LogLevel, std::string_view)> log{};
  LogLevel log_level = LogLevel::kWarning;
  std::string missing_hint{};
  std::filesystem::path base_folder{};
  std::filesystem::path plugin_library{};
  std::string plugin_name{};
  Executor executor = Executor::kAuto;
  std::vector<std::filesystem::path> operator_libraries{};
  Precision precision = Precision::kModel;
};

/// An input or output as the model declares it.
struct Port {
  std::string name;
  ValueKind kind = ValueKind::kTensor;
  Type type = Type::kUndefined;
  bool has_shape = false;
  Shape shape;  // -1 for an open dimension
  std::vector<std::string> dimension_names;
  bool on_host = false;
};

using MemoryStats = indwell_memory_stats;

class Session : public detail::Handle<indwell_session, indwell_session_retain, indwell_session_release> {
 public:
  using Handle::Handle;

  [[nodiscard]] std::vector<Port> inputs() const {
    return ports(indwell_session_get_input_count(handle()), indwell_session_get_input);
  }
  [[nodiscard]] std::vector<Port> outputs() const {
    return ports(indwell_session_get_output_count(handle()), indwell_session_get_output);
  }
  [[nodiscard]] std::optional<std::string> metadata(const std::string& key) const {
    auto* value = detail::make<indwell_text>(indwell_session_get_metadata, handle(), key.c_str());
    return value != nullptr ? std::optional(detail::take(value)) : std::nullopt;
  }
  /// JSON.
  [[nodiscard]] std::string describe() const {
    return detail::take(detail::make<indwell_text>(indwell_session_describe, handle()));
  }

  /// Returns once the work is queued. With no outputs named, all go to pooled buffers.
  Result run(const Stream& stream, List<Input> inputs, List<Output> outputs = {},
             const RunOptions& options = {}) const {
    detail::NativeRun native(stream, inputs, outputs, indwell_session_get_output_count(handle()));
    native.run.trim = detail::to_switch(options.trim);
    native.run.state = options.state.handle();
    Result result{{}, detail::to_report(detail::query<indwell_report>(indwell_session_run, handle(), &native.run))};
    result.outputs.reserve(native.run.output_count);
    for (std::uint32_t i = 0; i < native.run.output_count; ++i) {
      const indwell_output& output = native.run.outputs[i];
      const char* name = output.name != nullptr
                             ? output.name
                             : detail::query<indwell_port>(indwell_session_get_output, handle(), i).name;
      indwell_value_retain(output.value);
      result.outputs.push_back({name, Tensor::from_native(output.tensor), Value(output.value)});
    }
    return result;
  }
  /// Blocks until the outputs are ready.
  Result run(List<Input> inputs, List<Output> outputs = {}, const RunOptions& options = {}) const {
    return run(Stream(), inputs, outputs, options);
  }

  /// Plans and captures, so that the first run with these arguments replays. Writes no output, and blocks.
  Report warm_up(const Stream& stream, List<Input> inputs, List<Output> outputs = {}, const State& state = {}) const {
    detail::NativeRun native(stream, inputs, outputs, 0);
    native.run.state = state.handle();
    return detail::to_report(detail::query<indwell_report>(indwell_session_warm_up, handle(), &native.run));
  }
  Report warm_up(List<Input> inputs, List<Output> outputs = {}) const { return warm_up(Stream(), inputs, outputs); }

  /// JSON: the time of each kernel of a run. Writes no output, and blocks. See indwell_session_profile.
  [[nodiscard]] std::string profile(const Stream& stream, List<Input> inputs, List<Output> outputs = {},
                                    const State& state = {}) const {
    detail::NativeRun native(stream, inputs, outputs, 0);
    native.run.state = state.handle();
    return detail::take(detail::make<indwell_text>(indwell_session_profile, handle(), &native.run));
  }
  [[nodiscard]] std::string profile(List<Input> inputs, List<Output> outputs = {}) const {
    return profile(Stream(), inputs, outputs);
  }

  /// `create_state({{"hidden_out", "hidden_in"}})`. See indwell_state_create.
  [[nodiscard]] State create_state(List<Feedback> feedbacks) const {
    std::vector<indwell_feedback> native;
    native.reserve(feedbacks.size());
    for (const Feedback& feedback : feedbacks) {
      native.push_back({feedback.output.c_str(), feedback.input.c_str(), feedback.initial.native()});
    }
    return State(detail::make<indwell_state>(indwell_state_create, handle(), native.data(), native.size(),
                                             sizeof(indwell_feedback)));
  }

  [[nodiscard]] MemoryStats stats() const { return detail::query<MemoryStats>(indwell_session_get_stats, handle()); }
  [[nodiscard]] std::string stats_json() const {
    return detail::take(detail::make<indwell_text>(indwell_session_get_stats_json, handle()));
  }

 private:
  template <typename Get>
  [[nodiscard]] std::vector<Port> ports(std::uint32_t count, Get get) const {
    std::vector<Port> result;
    result.reserve(count);
    for (std::uint32_t i = 0; i < count; ++i) {
      const auto port = detail::query<indwell_port>(get, handle(), i);
      const std::int32_t rank = port.rank < 0 ? 0 : port.rank;
      result.push_back({port.name, static_cast<ValueKind>(port.kind), static_cast<Type>(port.type), port.rank >= 0,
                        Shape(port.shape, port.shape + rank),
                        std::vector<std::string>(port.dimension_names, port.dimension_names + rank),
                        port.on_host != 0});
    }
    return result;
  }
};

namespace detail {

/// Calls `load` with the options in the C interface's form.
template <typename Load>
Session load_with(const SessionOptions& options, const Load& load) {
  const auto pairs = [](const std::map<std::string, std::string>& entries) {
    std::vector<indwell_key_value> result;
    result.reserve(entries.size());
    for (const auto& [key, value] : entries) result.push_back({key.c_str(), value.c_str()});
    return result;
  };
  const auto config = pairs(options.config);
  const auto provider_options = pairs(options.provider_options);
  const std::string base_folder = utf8(options.base_folder);
  const std::string plugin_library = utf8(options.plugin_library);
  std::vector<std::string> operator_libraries;
  std::vector<const char*> operator_library_texts;
  operator_libraries.reserve(options.operator_libraries.size());  // so that the texts stay in place
  operator_library_texts.reserve(options.operator_libraries.size());
  for (const auto& path : options.operator_libraries)
    operator_library_texts.push_back(operator_libraries.emplace_back(utf8(path)).c_str());

  indwell_session_options native{};
  native.struct_size = sizeof native;
  native.intra_op_threads = options.intra_op_threads;
  native.inter_op_threads = options.inter_op_threads;
  native.optimization = static_cast<indwell_optimization>(options.optimization);
  native.tf32 = to_switch(options.tf32);
  native.conv_search = static_cast<indwell_conv_search>(options.conv_search);
  native.conv_max_workspace = to_switch(options.conv_max_workspace);
  native.nhwc = to_switch(options.nhwc);
  native.fusion = to_switch(options.fusion);
  native.graphs = static_cast<indwell_graphs>(options.graphs);
  native.refuse_cpu_nodes = to_switch(options.refuse_cpu_nodes);
  native.config = config.data();
  native.config_count = config.size();
  native.provider_options = provider_options.data();
  native.provider_option_count = provider_options.size();
  native.log_level = static_cast<indwell_log_level>(options.log_level);
  native.missing_hint = null_if_empty(options.missing_hint);
  native.base_folder = null_if_empty(base_folder);
  native.plugin_library = null_if_empty(plugin_library);
  native.plugin_name = null_if_empty(options.plugin_name);
  native.executor = static_cast<indwell_executor>(options.executor);
  native.precision = static_cast<indwell_precision>(options.precision);
  native.operator_libraries = operator_library_texts.data();
  native.operator_library_count = operator_library_texts.size();

  using Log = decltype(options.log);
  std::unique_ptr<Log> log;
  if (options.log) {
    log = std::make_unique<Log>(options.log);
    native.log_user_data = log.get();
    native.log_release = [](void* function) { delete static_cast<Log*>(function); };
    native.log = [](void* function, indwell_log_level level, const char* message) {
      try {
        (*static_cast<Log*>(function))(static_cast<LogLevel>(level), message);
      } catch (...) {  // it may not cross the C interface
      }
    };
  }
  Session session(load(&native));
  static_cast<void>(log.release());  // the session owns it now
  return session;
}

}  // namespace detail

/// JSON: whether the engine covers a model. It needs no device.
inline std::string examine_model(const std::filesystem::path& path) {
  return detail::take(detail::make<indwell_text>(indwell_examine_model, detail::utf8(path).c_str()));
}

}  // namespace indwell
