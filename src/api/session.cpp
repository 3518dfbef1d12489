#include "run/load.hpp"

#include <span>

#include "api/handles.hpp"
#include "api/json.hpp"
#include "platform/system.hpp"

using iw::api::guarded;
using iw::api::required;
using iw::api::result;

namespace {

std::string text_or_empty(const char* text) {
  return text != nullptr ? text : "";
}

bool read_switch(indwell_switch value, bool by_default, const char* name) {
  iw::api::check_choice(value, INDWELL_ON, name);
  return value == INDWELL_DEFAULT ? by_default : value == INDWELL_ON;
}

std::map<std::string, std::string> read_entries(const indwell_key_value* entries, uint64_t count, const char* name) {
  std::map<std::string, std::string> read;
  if (count > 0) required(entries, name);
  for (const indwell_key_value& entry : std::span(entries, count)) {
    if (!read.emplace(&required(entry.key, "key"), &required(entry.value, "value")).second) {
      iw::fail(INDWELL_ERROR_DUPLICATE_NAME, "option '{}' is given twice", entry.key);
    }
  }
  return read;
}

std::vector<std::string> read_operator_libraries(const indwell_session_options& given) {
  std::vector<std::string> paths;
  if (given.operator_library_count > 0) required(given.operator_libraries, "operator_libraries");
  for (const char* path : std::span(given.operator_libraries, given.operator_library_count))
    paths.emplace_back(&required(path, "operator_libraries"));
  return paths;
}

indwell_executor read_executor(indwell_executor given, const iw::Device& device) {
  iw::api::check_choice(given, INDWELL_EXECUTOR_ONNXRUNTIME, "executor");
  if (given != INDWELL_EXECUTOR_AUTO || !device.is_gpu()) return given;
  const std::string word = iw::platform::environment("INDWELL_EXECUTOR").value_or("auto");
  if (word == "auto") return INDWELL_EXECUTOR_AUTO;
  if (word == "engine") return INDWELL_EXECUTOR_ENGINE;
  if (word == "onnxruntime") return INDWELL_EXECUTOR_ONNXRUNTIME;
  iw::fail(INDWELL_ERROR_INVALID_ARGUMENT,
           "the environment variable INDWELL_EXECUTOR is '{}'. Set it to auto, engine or onnxruntime", word);
}

iw::ort::SessionOptions read_session_options(const indwell_session_options& given, const iw::Device& device) {
  using iw::api::check_choice;
  constexpr int kMostThreads = 1024;
  check_choice(given.intra_op_threads, kMostThreads, "intra_op_threads");
  check_choice(given.inter_op_threads, kMostThreads, "inter_op_threads");
  check_choice(given.optimization, INDWELL_OPTIMIZATION_EXTENDED, "optimization");
  check_choice(given.conv_search, INDWELL_CONV_SEARCH_FALLBACK, "conv_search");
  check_choice(given.nhwc, INDWELL_ON, "nhwc");
  check_choice(given.graphs, INDWELL_GRAPHS_WARM_UP_ONLY, "graphs");
  check_choice(given.log_level, INDWELL_LOG_ERROR, "log_level");
  check_choice(given.reserved, 0, "reserved");
  check_choice(given.precision, INDWELL_PRECISION_FP16, "precision");
  check_choice(given.reserved2, 0, "reserved2");
  check_choice(given.reserved3, 0, "reserved3");
  return {.intra_op_threads = given.intra_op_threads,
          .inter_op_threads = given.inter_op_threads,
          .optimization = given.optimization,
          .tf32 = read_switch(given.tf32, true, "tf32"),
          .conv_search = given.conv_search,
          .conv_max_workspace = read_switch(given.conv_max_workspace, false, "conv_max_workspace"),
          .nhwc = given.nhwc,
          .fusion = read_switch(given.fusion, true, "fusion"),
          .preview_fusion = given.fusion == INDWELL_ON,
          .graphs = given.graphs,
          .refuse_cpu_nodes = read_switch(given.refuse_cpu_nodes, false, "refuse_cpu_nodes"),
          .config = read_entries(given.config, given.config_count, "config"),
          .provider_options = read_entries(given.provider_options, given.provider_option_count, "provider_options"),
          .log = {given.log, given.log_user_data,
                  given.log_level != INDWELL_LOG_DEFAULT ? given.log_level : INDWELL_LOG_WARNING},
          .operator_libraries = read_operator_libraries(given),
          .plugin = {text_or_empty(given.plugin_library), text_or_empty(given.plugin_name)},
          .executor = read_executor(given.executor, device),
          .precision = given.precision};
}

template <typename Open>
indwell_error* load(indwell_device* device, const indwell_session_options* options, indwell_session** session,
                    const Open& open) {
  return guarded([&] {
    auto& made = result(session, "session");
    const iw::DevicePtr& owner = required(device, "device").object;
    const indwell_session_options given = iw::api::read_options(options, "options");
    const iw::ort::SessionOptions checked = read_session_options(given, *owner);
    std::function<void()> on_unload;
    if (given.log_release != nullptr)
      on_unload = [call = given.log_release, data = given.log_user_data] { call(data); };
    made = new indwell_session(iw::Session::load(owner, open(given), checked, std::move(on_unload)));
  });
}

void write_port(const std::vector<iw::Port>& ports, uint32_t index, indwell_port* target) {
  if (index >= ports.size())
    iw::fail(INDWELL_ERROR_OUT_OF_BOUNDS, "index {} is not below the count of {}", index, ports.size());
  const iw::Port& port = ports[index];
  const int32_t rank = port.ranked ? static_cast<int32_t>(port.shape.size()) : INDWELL_RANK_UNKNOWN;
  iw::api::write_struct(target,
                        indwell_port{0, port.name.c_str(), port.kind, port.type, rank, port.on_host ? 1 : 0,
                                     port.shape.data(), port.dimension_name_pointers.data()},
                        "port");
}

}  // namespace

indwell_error* indwell_session_load(indwell_device* device, const char* path, const indwell_session_options* options,
                                    indwell_session** session) {
  return load(device, options, session, [path](const indwell_session_options& given) {
    return iw::model::Source::from_path(&required(path, "path"), text_or_empty(given.missing_hint));
  });
}

indwell_error* indwell_session_load_bytes(indwell_device* device, const void* data, uint64_t size,
                                          const indwell_session_options* options, indwell_session** session) {
  return load(device, options, session, [data, size](const indwell_session_options& given) {
    const auto* bytes = static_cast<const std::byte*>(data);
    if (size > 0) required(bytes, "data");
    return iw::model::Source::from_bytes({bytes, size}, text_or_empty(given.base_folder));
  });
}

indwell_error* indwell_examine_model(const char* path, indwell_text** json) {
  return guarded([&] {
    auto& made = result(json, "json");
    made = iw::api::make_text(
        iw::api::describe(iw::preview_engine(iw::model::Source::from_path(&required(path, "path"), ""))));
  });
}

void indwell_session_retain(indwell_session* session) {
  iw::api::retain(session);
}

void indwell_session_release(indwell_session* session) {
  iw::api::release(session);
}

uint32_t indwell_session_get_input_count(const indwell_session* session) {
  return session != nullptr ? static_cast<uint32_t>(session->object->info().inputs.size()) : 0;
}

uint32_t indwell_session_get_output_count(const indwell_session* session) {
  return session != nullptr ? static_cast<uint32_t>(session->object->info().outputs.size()) : 0;
}

indwell_error* indwell_session_get_input(const indwell_session* session, uint32_t index, indwell_port* port) {
  return guarded([&] { write_port(required(session, "session").object->info().inputs, index, port); });
}

indwell_error* indwell_session_get_output(const indwell_session* session, uint32_t index, indwell_port* port) {
  return guarded([&] { write_port(required(session, "session").object->info().outputs, index, port); });
}

indwell_error* indwell_session_get_metadata(const indwell_session* session, const char* key, indwell_text** value) {
  return guarded([&] {
    auto& made = result(value, "value");
    const auto& metadata = required(session, "session").object->info().metadata;
    if (const auto found = metadata.find(&required(key, "key")); found != metadata.end())
      made = iw::api::make_text(found->second);
  });
}

indwell_error* indwell_session_describe(const indwell_session* session, indwell_text** json) {
  return guarded([&] {
    auto& made = result(json, "json");
    made = iw::api::make_text(iw::api::describe(*required(session, "session").object));
  });
}
