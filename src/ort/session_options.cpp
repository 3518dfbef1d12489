#include "ort/session_options.hpp"

#include <algorithm>
#include <array>
#include <functional>
#include <string_view>
#include <vector>

#include "core/error.hpp"
#include "ort/libraries.hpp"
#include "ort/operator_library.hpp"
#include "ort/runtime.hpp"
#include "platform/mapped_file.hpp"
#include "platform/system.hpp"

namespace iw::ort {
namespace {

using Entries = std::map<std::string, std::string>;

// Those of the headers that this was built with, separated by spaces.
constexpr std::string_view kConfigKeys = " " INDWELL_ORT_CONFIG_KEYS " ";
// For the CPU device, which takes the same options as a GPU and has no provider to ask.
constexpr std::string_view kProviderKeys =
    " arena_extend_strategy cudnn_conv1d_pad_to_nc1d cudnn_conv_algo_search cudnn_conv_use_max_workspace "
    "enable_cudnn enable_skip_layer_norm_strict_mode fuse_conv_bias gpu_mem_limit prefer_nhwc sdpa_kernel "
    "tunable_op_enable tunable_op_max_tuning_duration_ms tunable_op_tuning_enable use_tf32 ";
constexpr std::string_view kReservedKeys =
    " device_id do_copy_in_default_stream enable_cuda_graph gpu_external_alloc gpu_external_empty_cache "
    "gpu_external_free has_user_compute_stream use_ep_level_unified_stream user_compute_stream "
    "session.use_env_allocators session.record_ep_graph_assignment_info session.use_ort_model_bytes_directly "
    "session.use_ort_model_bytes_for_initializers ";

bool listed(std::string_view list, const std::string& key) {
  return !key.empty() && key.find(' ') == std::string::npos && list.find(" " + key + " ") != std::string_view::npos;
}

/// ONNX Runtime accepts any key silently. One that is newer than our headers must at least be spelt out in its file.
bool spelt_in_runtime(const std::string& key) {
  const auto file = platform::MappedFile::open(platform::from_utf8(find_runtime().path));
  if (!file || key.find('.') == std::string::npos) return false;
  const std::string_view text(reinterpret_cast<const char*>(file->bytes().data()), file->bytes().size());
  return text.find('\0' + key + '\0') != std::string_view::npos;
}

Owned<OrtCUDAProviderOptionsV2> make_cuda_options() {
  OrtCUDAProviderOptionsV2* made = nullptr;
  check(api().CreateCUDAProviderOptions(&made));
  return {made, api().ReleaseCUDAProviderOptions};
}

bool knows_provider_option(const char* key) {
  const char* const zero = "0";
  return !Owned<OrtStatus>(api().UpdateCUDAProviderOptions(make_cuda_options().get(), &key, &zero, 1),
                           api().ReleaseStatus);
}

void append_cuda(OrtSessionOptions& native, const SessionOptions& options, const Placement& placement) {
  constexpr std::array kSearches{"HEURISTIC", "EXHAUSTIVE", "DEFAULT"};
  Entries entries = options.provider_options;
  entries.insert({{"device_id", std::to_string(placement.context->index())},
                  {"use_tf32", options.tf32 ? "1" : "0"},
                  {"cudnn_conv_algo_search", kSearches.at(static_cast<std::size_t>(options.conv_search))},
                  {"cudnn_conv_use_max_workspace", options.conv_max_workspace ? "1" : "0"},
                  {"prefer_nhwc", options.nhwc == INDWELL_ON ? "1" : "0"}});
  // Its reading threads would be in the primary context.
  if (!placement.context->is_primary() && knows_provider_option("external_data_loader_reading_threads"))
    entries.emplace("external_data_loader_reading_threads", "0");
  std::vector<const char*> keys;
  std::vector<const char*> values;
  for (const auto& [key, value] : entries) {
    keys.push_back(key.c_str());
    values.push_back(value.c_str());
  }
  const Owned<OrtCUDAProviderOptionsV2> owner = make_cuda_options();
  OrtCUDAProviderOptionsV2* const cuda = owner.get();
  // One call, then the stream: each update resets whatever it is not given.
  check(api().UpdateCUDAProviderOptions(cuda, keys.data(), values.data(), keys.size()), INDWELL_ERROR_UNKNOWN_OPTION);
  check(api().UpdateCUDAProviderOptionsWithValue(cuda, "user_compute_stream", placement.stream));
  check(api().SessionOptionsAppendExecutionProvider_CUDA_V2(&native, cuda), INDWELL_ERROR_DRIVER);
}

}  // namespace

void check_keys(const SessionOptions& options, bool has_provider) {
  for (const Entries* entries : {&options.config, &options.provider_options}) {
    for (const auto& [key, value] : *entries) {
      if (options.plugin && entries == &options.provider_options) break;
      if (listed(kReservedKeys, key))
        fail(INDWELL_ERROR_INVALID_ARGUMENT, "indwell sets '{}' itself. Remove that option", key);
    }
  }
  for (const auto& [key, value] : options.config) {
    // Providers make up their own keys under "ep.".
    if (key.starts_with("ep.") || listed(kConfigKeys, key) || spelt_in_runtime(key)) continue;
    fail(INDWELL_ERROR_UNKNOWN_OPTION,
         "ONNX Runtime {} has no session option '{}'. See its onnxruntime_session_options_config_keys.h",
         runtime_version(), key);
  }
  for (const auto& [key, value] : options.provider_options) {
    if (!has_provider && !listed(kProviderKeys, key)) {
      fail(INDWELL_ERROR_UNKNOWN_OPTION, "the CUDA provider has no option '{}'. It has:{}", key,
           kProviderKeys.substr(0, kProviderKeys.size() - 1));
    }
  }
}

bool knows_provider_options(const SessionOptions& options) {
  return std::ranges::all_of(options.provider_options, [](const auto& entry) {
    return listed(kProviderKeys, entry.first) || listed(kReservedKeys, entry.first);
  });
}

bool wants_tf32(const SessionOptions& options) {
  const auto given = options.provider_options.find("use_tf32");
  return given == options.provider_options.end()
             ? options.tf32
             : given->second != "0" && given->second != "false" && given->second != "False";
}

Owned<OrtSessionOptions> make_session_options(const SessionOptions& options, const Placement& placement) {
  constexpr std::array kLevels{ORT_ENABLE_ALL, ORT_DISABLE_ALL, ORT_ENABLE_BASIC, ORT_ENABLE_EXTENDED};
  const bool gpu = placement.context != nullptr;
  check_keys(options, gpu || options.plugin);

  OrtSessionOptions* native = nullptr;
  check(api().CreateSessionOptions(&native));
  Owned<OrtSessionOptions> owner(native, api().ReleaseSessionOptions);
  check(api().SetIntraOpNumThreads(native, options.intra_op_threads));
  check(api().SetInterOpNumThreads(native, options.inter_op_threads));
  if (!gpu && options.inter_op_threads > 1) check(api().SetSessionExecutionMode(native, ORT_PARALLEL));
  check(api().SetSessionGraphOptimizationLevel(native, kLevels.at(static_cast<std::size_t>(options.optimization))));
  check(api().SetUserLoggingFunction(native, Log::receive, const_cast<Log*>(&options.log)));
  check(api().SetSessionLogSeverityLevel(native, options.log.callback != nullptr
                                                     ? options.log.level - INDWELL_LOG_VERBOSE
                                                     : int{ORT_LOGGING_LEVEL_FATAL}));
  // Patterns are keyed by the XOR of the dimensions, and kept for every shape ever seen.
  check(api().DisableMemPattern(native));
  check(api().DisableCpuMemArena(native));

  Entries config = options.config;
  config.insert({{"session.use_env_allocators", "1"}, {"session.record_ep_graph_assignment_info", "1"}});
  // A GPU session's threads are nearly always idle, and should not spin on the application's cores.
  if (gpu) config.emplace("session.intra_op.allow_spinning", "0");
  for (const auto& [key, value] : config)
    check(api().AddSessionConfigEntry(native, key.c_str(), value.c_str()), INDWELL_ERROR_INVALID_ARGUMENT);
  for (const std::string& path : options.operator_libraries) register_operator_library(*native, path);
  if (options.plugin && gpu) {
    const PluginOnGpu where{placement.context->capabilities(), placement.stream, placement.plain_allocation,
                            placement.context->index()};
    append_plugin(*native, options.plugin, options.provider_options, &where);
  } else if (options.plugin) {
    append_plugin(*native, options.plugin, options.provider_options, nullptr);
  } else if (gpu) {
    append_cuda(*native, options, placement);
  }
  return owner;
}

}  // namespace iw::ort
