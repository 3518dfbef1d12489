#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <functional>
#include <indwell/indwell.hpp>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

namespace support {

/// In INDWELL_TEST_MODELS, else in test-models beside the program's folder.
std::filesystem::path models_folder();
/// "affine" gives affine.onnx.
std::filesystem::path model_path(const std::string& name);

/// "cpu" or "cuda". With INDWELL_TEST_CONTEXT=adopted, the GPU is opened in a context from cuCtxCreate, with plain
/// allocation.
indwell::Device open_device(const std::string& name, indwell::DeviceOptions options = {});
bool uses_adopted_context();

/// Whole numbers from -8 to 8, whose sums and products are exact in any precision.
std::vector<float> small_numbers(std::size_t count, unsigned seed);
/// 2x + 1, as the model "affine" gives.
std::vector<float> affine(std::vector<float> values);

/// Whether `action` fails with that code, in a message that holds all the words.
testing::AssertionResult fails_with(indwell_error_code code, std::initializer_list<std::string_view> words,
                                    const std::function<void()>& action);

/// A test with a device and a stream. With no GPU a CUDA test is skipped, or fails if INDWELL_REQUIRE_GPU is set.
class DeviceTest : public testing::Test {
 protected:
  void open(const std::string& name);
  void TearDown() override;
  [[nodiscard]] indwell::Session load(const std::string& model, const indwell::SessionOptions& options = {}) const;
  /// Another device of the same kind.
  [[nodiscard]] indwell::Device another(const indwell::DeviceOptions& options = {}) const;

  indwell::Device device;
  indwell::Stream stream;
};

/// Name the suite "Gpu...".
class OnGpu : public DeviceTest {
 protected:
  void SetUp() override { open("cuda"); }
};

/// Follow the suite's alias with ON_BOTH_DEVICES(Suite).
class OnDevice : public DeviceTest, public testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override { open(GetParam()); }
};

}  // namespace support

#define ON_BOTH_DEVICES(suite) \
  INSTANTIATE_TEST_SUITE_P(, suite, testing::Values("cpu", "cuda"), [](const auto& each) { return each.param; })

/// EXPECT_FAILS(OVERLAP, ("word", "word"), expression)
#define INDWELL_TEST_UNWRAP(...) __VA_ARGS__
#define EXPECT_FAILS(code, words, ...) \
  EXPECT_TRUE(                         \
      support::fails_with(INDWELL_ERROR_##code, {INDWELL_TEST_UNWRAP words}, [&] { static_cast<void>(__VA_ARGS__); }))
