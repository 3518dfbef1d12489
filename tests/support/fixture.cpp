#include "support/fixture.hpp"

#include <cstdlib>
#include <random>

#include "support/cuda.hpp"

namespace support {
namespace {

CUcontext own_context() {
  static CUcontext context = [] {
    CUcontext made = nullptr;
    CU(cuInit, 0);
    CU(cuCtxCreate, &made, nullptr, 0, 0);
    CU(cuCtxPopCurrent, nullptr);
    return made;
  }();
  return context;
}

}  // namespace

std::filesystem::path models_folder() {
  if (const char* folder = std::getenv("INDWELL_TEST_MODELS")) return folder;
  return std::filesystem::absolute(testing::internal::GetArgvs().at(0)).parent_path().parent_path() / "test-models";
}

std::filesystem::path model_path(const std::string& name) {
  return models_folder() / (name + ".onnx");
}

bool uses_adopted_context() {
  const char* choice = std::getenv("INDWELL_TEST_CONTEXT");
  return choice != nullptr && std::string_view(choice) == "adopted";
}

indwell::Device open_device(const std::string& name, indwell::DeviceOptions options) {
  if (name != "cuda" || !uses_adopted_context()) return indwell::Device::named(name, options);
  options.plain_allocation = true;
  return indwell::Device::adopt(own_context(), options);
}

std::vector<float> small_numbers(std::size_t count, unsigned seed) {
  std::minstd_rand random(seed * 7919 + 1);
  std::vector<float> values(count);
  for (float& value : values) value = static_cast<float>(random() % 17) - 8;
  return values;
}

std::vector<float> affine(std::vector<float> values) {
  for (float& value : values) value = 2 * value + 1;
  return values;
}

testing::AssertionResult fails_with(indwell_error_code code, std::initializer_list<std::string_view> words,
                                    const std::function<void()>& action) {
  try {
    action();
  } catch (const indwell::Error& error) {
    const std::string_view message = error.what();
    if (error.code() != code)
      return testing::AssertionFailure() << "code " << error.code() << ", not " << code << ": " << message;
    for (const std::string_view word : words) {
      if (message.find(word) == std::string_view::npos)
        return testing::AssertionFailure() << "no '" << word << "' in: " << message;
    }
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "it succeeded";
}

void DeviceTest::open(const std::string& name) {
  std::uint32_t devices = 0;
  indwell::check(indwell_count_devices(&devices));
  if (name == "cuda" && devices < 2 && std::getenv("INDWELL_REQUIRE_GPU") == nullptr) GTEST_SKIP() << "no GPU";
  device = open_device(name);
  stream = device.create_stream();
}

void DeviceTest::TearDown() {
  if (!device) return;
  stream.synchronize();
  if (device.is_gpu() && uses_adopted_context()) {
    EXPECT_FALSE(primary_is_active());
  }
}

indwell::Session DeviceTest::load(const std::string& model, const indwell::SessionOptions& options) const {
  return device.load(model_path(model), options);
}

indwell::Device DeviceTest::another(const indwell::DeviceOptions& options) const {
  return open_device(device.is_gpu() ? "cuda" : "cpu", options);
}

}  // namespace support
