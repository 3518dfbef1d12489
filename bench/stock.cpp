#include "stock.hpp"

#include <dlfcn.h>
#include <fmt/core.h>

namespace bench {
namespace {

Ort::Env& environment() {
  static Ort::Env* const instance = [] {
    const char* const chosen = std::getenv("INDWELL_ONNXRUNTIME");
    std::filesystem::path path = chosen ? chosen : runtime_folder();
    if (is_directory(path)) path /= "libonnxruntime.so";
    void* const library = dlopen(path.c_str(), RTLD_NOW);
    if (!library) throw std::runtime_error(dlerror());
    const auto base = reinterpret_cast<decltype(&OrtGetApiBase)>(dlsym(library, "OrtGetApiBase"));
    Ort::InitApi(base()->GetApi(ORT_API_VERSION));
    return new Ort::Env(ORT_LOGGING_LEVEL_ERROR);
  }();
  return *instance;
}

/// Everything about a step that can be made ahead of its runs.
struct Prepared {
  std::vector<std::string> names;  ///< The inputs, then the output.
  std::vector<const char*> name_pointers;
  std::vector<Ort::Value> values;
  Ort::RunOptions options;
};

class Stock final : public Engine {
 public:
  Stock(StockOptions options, Slots slots) : options_(std::move(options)), slots_(std::move(slots)) {}

  std::function<void()> bind(const Step& step) override {
    if (!sessions_.contains(step.model)) {
      sessions_.emplace(step.model, load_stock(model_path(step.model), options_, slots_.stream));
    }
    Ort::Session& session = sessions_.at(step.model);
    const auto run = prepare(session, step);
    const std::size_t count = step.inputs.size();
    if (options_.mode == Mode::kPlain) {
      if (options_.shrink) run->options.AddConfigEntry("memory.enable_memory_arena_shrinkage", "gpu:0");
      return [&session, run, count] {
        const auto* names = run->name_pointers.data();
        session.Run(run->options, names, run->values.data(), count, names + count, &run->values[count], 1);
      };
    }
    run->options.AddConfigEntry("disable_synchronize_execution_providers", "1");
    if (options_.mode == Mode::kGraphed) run->options.AddConfigEntry("gpu_graph_id", std::to_string(++graphs_).c_str());
    const auto binding = std::make_shared<Ort::IoBinding>(session);
    for (std::size_t i = 0; i < count; ++i) binding->BindInput(run->name_pointers[i], run->values[i]);
    binding->BindOutput(run->name_pointers[count], run->values[count]);
    return [&session, run, binding] { session.Run(run->options, *binding); };
  }

 private:
  std::shared_ptr<Prepared> prepare(const Ort::Session& session, const Step& step) const {
    const Ort::MemoryInfo memory(slots_.on_device ? "Cuda" : "Cpu", OrtDeviceAllocator, 0, OrtMemTypeDefault);
    const auto view = [&](const TensorSpec& spec, void* data) {
      return Ort::Value::CreateTensor(memory, data, spec.bytes(), spec.shape.data(), spec.shape.size(),
                                      static_cast<ONNXTensorElementDataType>(spec.type));
    };
    auto run = std::make_shared<Prepared>();
    run->names = session.GetInputNames();
    run->names.push_back(session.GetOutputNames().at(0));
    for (const auto& name : run->names) run->name_pointers.push_back(name.c_str());
    for (std::size_t i = 0; i < step.inputs.size(); ++i) run->values.push_back(view(step.inputs[i], slots_.inputs[i]));
    run->values.push_back(view(step.output, slots_.output));
    return run;
  }

  StockOptions options_;
  Slots slots_;
  std::map<std::string, Ort::Session> sessions_;
  int graphs_ = 0;
};

}  // namespace

std::string StockOptions::name() const {
  if (!on_gpu) return "plain";
  const char* const way = mode == Mode::kPlain ? "plain" : mode == Mode::kBound ? "bound" : "graphed";
  return fmt::format("{} {}{}{}", way, conv_search, nhwc ? " NHWC" : "", shrink ? " shrinking" : "");
}

Ort::Session load_stock(const std::filesystem::path& model, const StockOptions& options, CUstream stream) {
  const Ort::Env& env = environment();
  Ort::SessionOptions settings;
  if (options.on_gpu) {
    Ort::CUDAProviderOptions cuda;
    std::unordered_map<std::string, std::string> values{
        {"cudnn_conv_algo_search", options.conv_search},
        {"use_tf32", options.tf32 ? "1" : "0"},
        {"prefer_nhwc", options.nhwc ? "1" : "0"},
        {"enable_cuda_graph", options.mode == Mode::kGraphed ? "1" : "0"}};
    // The reference is not timed, and cuDNN's best plans without TF32 can ask for over 30 GiB.
    if (!options.tf32) values["cudnn_conv_use_max_workspace"] = "0";
    if (options.shrink) values["arena_extend_strategy"] = "kSameAsRequested";
    cuda.Update(values);
    if (stream) cuda.UpdateWithValue("user_compute_stream", stream);
    settings.AppendExecutionProvider_CUDA_V2(*cuda);
  }
  return {env, model.c_str(), settings};
}

std::unique_ptr<Engine> make_stock(const StockOptions& options, const Slots& slots) {
  return std::make_unique<Stock>(options, slots);
}

}  // namespace bench
