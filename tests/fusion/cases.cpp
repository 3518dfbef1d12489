#include "cases.hpp"

#include <cmath>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <limits>
#include <map>
#include <numeric>
#include <random>
#include <sstream>

#include "core/half.hpp"
#include "ort/runtime.hpp"

namespace iw::test {
namespace {

using ort::api;
using ort::check;

std::string folder() {
  const char* chosen = std::getenv("INDWELL_TEST_MODELS");
  const auto build = std::filesystem::canonical("/proc/self/exe").parent_path().parent_path();
  return ((chosen != nullptr ? chosen : build / "test-models") / "fusion").string();
}

std::vector<std::string> split(const std::string& text, char separator) {
  std::vector<std::string> parts;
  std::istringstream stream(text);
  for (std::string part; std::getline(stream, part, separator);) parts.push_back(part);
  return parts;
}

std::size_t count_of(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), std::size_t{1}, std::multiplies());
}

Array read_value(OrtValue* value) {
  ONNXTensorElementDataType type{};
  const std::int64_t* dimensions = nullptr;
  std::size_t rank = 0;
  check(api().GetTensorElementTypeAndShapeDataReference(value, &type, &dimensions, &rank));
  void* data = nullptr;
  check(api().GetTensorMutableData(value, &data));
  return Array::from_bytes({dimensions, dimensions + rank}, data, type == ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16);
}

}  // namespace

std::string FusionCase::path() const {
  return folder() + "/" + name + ".onnx";
}

std::string read_file(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) throw std::runtime_error("cannot read " + path);
  return (std::ostringstream() << file.rdbuf()).str();
}

std::vector<FusionCase> fusion_cases(const std::string& prefix) {
  std::vector<FusionCase> cases;
  for (const std::string& line : split(read_file(folder() + "/cases.txt"), '\n')) {
    if (!line.starts_with(prefix)) continue;
    const auto columns = split(line + ";", ';');
    FusionCase& added = cases.emplace_back(FusionCase{columns.at(0), columns.at(1) == "half"});
    for (const std::string& shape : split(columns.at(2), ',')) {
      added.shapes.emplace_back();
      for (const std::string& length : split(shape, 'x')) added.shapes.back().push_back(std::stoll(length));
    }
    added.layers = split(columns.at(3), ',');
  }
  if (cases.empty()) throw std::runtime_error("no case is named " + prefix);
  return cases;
}

fuse::Rewrite rewrite_case(const FusionCase& model, bool tf32) {
  std::map<std::string_view, std::string> files;
  const auto weight_file = [&](std::string_view location) -> std::string_view {
    if (!files.contains(location)) files[location] = read_file(folder() + "/" + std::string(location));
    return files[location];
  };
  return fuse::rewrite(read_file(model.path()), {.tf32 = tf32, .weight_files = weight_file});
}

Array Array::random(const Shape& shape, bool half, std::uint32_t seed) {
  std::mt19937 generator(seed);
  Array array{shape, std::vector<float>(count_of(shape))};
  for (float& value : array.values) {
    value = static_cast<float>(generator()) * 0x1p-30F - 2;
    if (half) value = from_half(to_half(value));
  }
  return array;
}

Array Array::from_bytes(const Shape& shape, const void* data, bool half) {
  Array array{shape, std::vector<float>(count_of(shape))};
  for (std::size_t i = 0; i < array.values.size(); ++i) {
    array.values[i] = half ? from_half(static_cast<const std::uint16_t*>(data)[i]) : static_cast<const float*>(data)[i];
  }
  return array;
}

std::string Array::bytes(bool half) const {
  std::string result;
  for (const float value : values) {
    const std::uint16_t narrow = to_half(value);
    result.append(half ? reinterpret_cast<const char*>(&narrow) : reinterpret_cast<const char*>(&value), half ? 2 : 4);
  }
  return result;
}

double worst_error(const std::vector<Array>& actual, const std::vector<Array>& expected) {
  constexpr double kWrong = std::numeric_limits<double>::infinity();
  if (actual.size() != expected.size()) return kWrong;
  double worst = 0;
  for (std::size_t output = 0; output < actual.size(); ++output) {
    if (actual[output].shape != expected[output].shape) return kWrong;
    double largest = 0.25;  // tensors are of order one, so a small result is a difference of larger ones
    double difference = 0;
    for (std::size_t i = 0; i < actual[output].values.size(); ++i) {
      const double a = actual[output].values[i];
      const double b = expected[output].values[i];
      if (std::isnan(a) != std::isnan(b)) return kWrong;
      if (std::isfinite(b)) largest = std::max(largest, std::abs(b));
      if (!std::isnan(a) && a != b) difference = std::max(difference, std::abs(a - b));
    }
    worst = std::max(worst, difference / largest);
  }
  return worst;
}

PlainSession::PlainSession(const FusionCase& model) : half_(model.half) {
  load(read_file(model.path()), false);
}

PlainSession::PlainSession(const FusionCase& model, const fuse::Rewrite& rewritten,
                           std::unique_ptr<cuda::conv::Launcher> launcher, bool on_gpu)
    : half_(model.half),
      operators_(std::make_unique<ort::FusedOperators>(rewritten.layers, std::move(launcher),
                                                       on_gpu ? "CUDAExecutionProvider" : "CPUExecutionProvider")) {
  load(rewritten.model.empty() ? read_file(model.path()) : rewritten.model, on_gpu);
}

void PlainSession::load(const std::string& bytes, bool on_gpu) {
  OrtEnv& environment = ort::environment();
  OrtSessionOptions* options = nullptr;
  check(api().CreateSessionOptions(&options));
  const ort::Owned<OrtSessionOptions> owner(options, api().ReleaseSessionOptions);
  check(api().SetIntraOpNumThreads(options, 1));
  check(api().SetSessionLogSeverityLevel(options, ORT_LOGGING_LEVEL_FATAL));
  check(api().SetSessionGraphOptimizationLevel(options, operators_ ? ORT_ENABLE_ALL : ORT_DISABLE_ALL));
  check(api().DisableCpuMemArena(options));  // so that AddressSanitizer sees each tensor's bounds
  check(api().DisableMemPattern(options));
  check(api().AddSessionConfigEntry(options, "session.model_external_initializers_file_folder_path", folder().c_str()));
  if (on_gpu) {
    ort::prepare_cuda_provider();
    OrtCUDAProviderOptionsV2* provider = nullptr;
    check(api().CreateCUDAProviderOptions(&provider));
    const ort::Owned<OrtCUDAProviderOptionsV2> provider_owner(provider, api().ReleaseCUDAProviderOptions);
    const char* const key = "use_tf32";
    const char* const value = "0";
    check(api().UpdateCUDAProviderOptions(provider, &key, &value, 1));
    check(api().SessionOptionsAppendExecutionProvider_CUDA_V2(options, provider));
  }
  if (operators_) operators_->add_to(*options);
  OrtSession* session = nullptr;
  check(api().CreateSessionFromArray(&environment, bytes.data(), bytes.size(), options, &session));
  session_ = {session, api().ReleaseSession};
}

std::vector<Array> PlainSession::run(const Array& x) const {
  OrtAllocator* allocator = nullptr;
  check(api().GetAllocatorWithDefaultOptions(&allocator));
  // Aligned to one element and no more.
  const std::size_t skew = half_ ? 2 : 4;
  std::string bytes = std::string(skew, 0) + x.bytes(half_);
  OrtValue* input = nullptr;
  check(api().CreateTensorWithDataAsOrtValue(
      allocator->Info(allocator), bytes.data() + skew, bytes.size() - skew, x.shape.data(), x.shape.size(),
      half_ ? ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16 : ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &input));
  const ort::Owned<OrtValue> owner(input, api().ReleaseValue);

  std::size_t count = 0;
  check(api().SessionGetOutputCount(session_.get(), &count));
  std::vector<std::string> names(count);
  std::vector<const char*> pointers;
  for (std::string& name : names) {
    char* given = nullptr;
    check(api().SessionGetOutputName(session_.get(), pointers.size(), allocator, &given));
    pointers.push_back(name.assign(given).c_str());
    allocator->Free(allocator, given);
  }
  const char* const input_name = "x";
  std::vector<OrtValue*> values(count);
  check(api().Run(session_.get(), nullptr, &input_name, &input, 1, pointers.data(), count, values.data()));
  std::vector<Array> outputs;
  for (OrtValue* value : values) outputs.push_back(read_value(ort::Owned<OrtValue>(value, api().ReleaseValue).get()));
  return outputs;
}

}  // namespace iw::test
