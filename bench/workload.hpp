// What is run: models, shapes and seeded inputs. Nothing here knows who runs it.
#pragma once

#include <indwell/indwell.h>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace bench {

enum class Content : std::uint8_t { kNoise, kPage, kTokens, kOnes, kZeros };

struct TensorSpec {
  indwell_type type = INDWELL_TYPE_FLOAT32;
  std::vector<std::int64_t> shape;
  Content content = Content::kNoise;

  std::size_t count() const;
  std::size_t bytes() const;
};

/// One run of a model. Inputs are in the model's order.
struct Step {
  std::string model;
  std::vector<TensorSpec> inputs;
  TensorSpec output;
};

struct Workload {
  std::string name;
  std::vector<Step> steps;
  /// If any, only these run before the timing, and each of `steps` is timed once, at first sight.
  std::vector<Step> other_shapes;
};

std::vector<std::byte> make_input(const TensorSpec& spec, std::uint32_t seed);

/// Appends an output to a file, as float32.
void append_output(const std::filesystem::path& file, const TensorSpec& spec, const std::vector<std::byte>& data);

/// The largest, over the steps, of |actual - expected| / |expected| in the L2 norm. Infinite if either holds a NaN.
double worst_error(const Workload& workload, const std::filesystem::path& actual,
                   const std::filesystem::path& expected);

}  // namespace bench
