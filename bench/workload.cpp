#include "workload.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <fstream>
#include <limits>
#include <numeric>
#include <random>
#include <stdexcept>

namespace bench {
namespace {

/// Exact for the normal numbers that `noise` makes, less the bits cut off.
std::uint16_t to_half(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  if (std::abs(value) < 0x1p-14F) return 0;
  return static_cast<std::uint16_t>((bits >> 16 & 0x8000) | ((bits & 0x7fffffff) - (112U << 23)) >> 13);
}

float from_half(std::uint16_t bits) {
  if ((bits & 0x7c00) == 0x7c00) return std::numeric_limits<float>::quiet_NaN();
  return std::bit_cast<float>((bits & 0x8000U) << 16 | (bits & 0x7fffU) << 13) * 0x1p112F;
}

float noise(std::minstd_rand& random) {
  return static_cast<float>(random()) * 0x1p-30F - 1;
}

/// Lines of random marks on noisy paper. Pure noise holds no text, so a detector's output for it would be all zeros.
std::vector<float> make_page(const TensorSpec& spec, std::minstd_rand& random) {
  const auto height = static_cast<std::size_t>(spec.shape.at(2));
  const auto width = static_cast<std::size_t>(spec.shape.at(3));
  std::vector<float> pixels(spec.count());
  for (float& pixel : pixels) pixel = 0.9F + 0.1F * noise(random);
  const auto ink = [&](float* image, std::size_t top, std::size_t left, std::size_t rows, std::size_t columns) {
    for (std::size_t channel = 0; channel < 3; ++channel) {
      for (std::size_t y = top; y < top + rows; ++y)
        std::fill_n(image + (channel * height + y) * width + left, columns, -0.9F);
    }
  };
  for (float* image = pixels.data(); image < pixels.data() + pixels.size(); image += 3 * height * width) {
    for (std::size_t top = 12; top + 24 < height; top += 64) {
      for (std::size_t left = 16; left + 32 < width; left += 20) {
        const auto segments = random() >> 8;  // of a seven-segment digit
        for (std::size_t bar = 0; bar < 3; ++bar) {
          if (segments >> bar & 1) ink(image, top + bar * 10, left, 3, 14);
        }
        for (std::size_t post = 0; post < 4; ++post) {
          if (segments >> (3 + 2 * post) & 3) ink(image, top + post / 2 * 10, left + post % 2 * 11, 13, 3);
        }
      }
    }
  }
  return pixels;
}

template <class T, class Make>
std::vector<std::byte> generate(std::size_t count, Make make) {
  std::vector<std::byte> bytes(count * sizeof(T));
  for (std::size_t i = 0; i < count; ++i) {
    const T value = make(i);
    std::memcpy(&bytes[i * sizeof(T)], &value, sizeof(T));
  }
  return bytes;
}

std::vector<float> read_floats(std::ifstream& file, std::size_t count) {
  std::vector<float> values(count);
  if (!file.read(reinterpret_cast<char*>(values.data()), static_cast<std::streamsize>(count * sizeof(float)))) {
    throw std::runtime_error("a trial's outputs are incomplete");
  }
  return values;
}

}  // namespace

std::size_t TensorSpec::count() const {
  return std::accumulate(shape.begin(), shape.end(), std::size_t{1}, std::multiplies<>());
}

std::size_t TensorSpec::bytes() const {
  return count() * indwell_type_get_bits(type) / 8;
}

std::vector<std::byte> make_input(const TensorSpec& spec, std::uint32_t seed) {
  std::minstd_rand random(std::mt19937{seed}());
  const std::size_t count = spec.count();
  if (spec.content == Content::kPage) {
    const auto page = make_page(spec, random);
    return generate<float>(count, [&](std::size_t i) { return page[i]; });
  }
  if (spec.content == Content::kTokens) {
    return generate<std::int64_t>(count, [&](std::size_t) { return static_cast<std::int64_t>(random() % 30000); });
  }
  if (spec.content != Content::kNoise) {
    return generate<std::int64_t>(count, [&](std::size_t) { return spec.content == Content::kOnes ? 1 : 0; });
  }
  if (spec.type == INDWELL_TYPE_FLOAT16) {
    return generate<std::uint16_t>(count, [&](std::size_t) { return to_half(noise(random)); });
  }
  return generate<float>(count, [&](std::size_t) { return noise(random); });
}

void append_output(const std::filesystem::path& file, const TensorSpec& spec, const std::vector<std::byte>& data) {
  std::vector<std::byte> widened;
  if (spec.type == INDWELL_TYPE_FLOAT16) {
    const auto* halves = reinterpret_cast<const std::uint16_t*>(data.data());
    widened = generate<float>(spec.count(), [&](std::size_t i) { return from_half(halves[i]); });
  }
  const auto& floats = widened.empty() ? data : widened;
  std::ofstream(file, std::ios::binary | std::ios::app)
      .write(reinterpret_cast<const char*>(floats.data()), static_cast<std::streamsize>(floats.size()));
}

double worst_error(const Workload& workload, const std::filesystem::path& actual,
                   const std::filesystem::path& expected) {
  std::ifstream actual_file(actual, std::ios::binary);
  std::ifstream expected_file(expected, std::ios::binary);
  double worst = 0;
  for (const Step& step : workload.steps) {
    const auto got = read_floats(actual_file, step.output.count());
    const auto wanted = read_floats(expected_file, step.output.count());
    double difference = 0;
    double size = 0;
    for (std::size_t i = 0; i < got.size(); ++i) {
      const double value = wanted[i];
      difference += (got[i] - value) * (got[i] - value);
      size += value * value;
    }
    const double error = std::sqrt(difference / size);
    worst = std::isnan(error) ? std::numeric_limits<double>::infinity() : std::max(worst, error);
  }
  return worst;
}

}  // namespace bench
