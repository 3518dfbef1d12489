// What the cases on video frames share.
#pragma once

#include <cstdint>
#include <fstream>
#include <indwell/indwell.hpp>
#include <random>
#include <vector>

#include "harness.hpp"

namespace bench {

/// An NV12 frame of grainy rectangles.
inline std::vector<std::uint8_t> draw_frame(std::uint32_t width, std::uint32_t height, std::uint32_t seed) {
  std::minstd_rand random(seed + 1);
  std::vector<std::uint8_t> frame(std::size_t{width} * height * 3 / 2, 128);
  std::uint8_t* const chroma = &frame[std::size_t{width} * height];
  for (int rectangle = 0; rectangle < 200; ++rectangle) {
    const std::size_t left = random() % width / 2 * 2;
    const std::size_t top = random() % height;
    const std::size_t right = std::min<std::size_t>(left + 16 + random() % (width / 8), width);
    const std::size_t bottom = std::min<std::size_t>(top + 16 + random() % (height / 6), height);
    const std::array colour{30 + random() % 180, 80 + random() % 96, 80 + random() % 96};
    for (std::size_t y = top; y < bottom; ++y) {
      for (std::size_t x = left; x < right; ++x) {
        frame[y * width + x] = static_cast<std::uint8_t>(colour[0]);
        chroma[y / 2 * width + x] = static_cast<std::uint8_t>(colour.at(1 + x % 2));
      }
    }
  }
  for (std::uint8_t* luma = frame.data(); luma < chroma; ++luma) *luma += random() % 16;
  return frame;
}

/// `submit` queues some work, and this waits for it once.
inline Figures time_batches(const indwell::Stream& stream, const std::function<void()>& submit) {
  std::vector<double> total;
  std::vector<double> submitting;
  for (const auto begun = Clock::now(); total.size() < 7 || milliseconds(Clock::now() - begun) < 1000;) {
    const auto start = Clock::now();
    submit();
    submitting.push_back(milliseconds(Clock::now() - start));
    stream.synchronize();
    total.push_back(milliseconds(Clock::now() - start));
  }
  return {{"ms", median(total)}, {"submit_ms", median(submitting)}};
}

template <typename T>
void save_numbers(const std::filesystem::path& path, const std::vector<T>& numbers) {
  std::ofstream(path, std::ios::binary)
      .write(reinterpret_cast<const char*>(numbers.data()), std::ssize(numbers) * sizeof(T));
}

template <typename T>
std::vector<T> load_numbers(const std::filesystem::path& path) {
  std::vector<T> numbers(file_size(path) / sizeof(T));
  std::ifstream(path, std::ios::binary).read(reinterpret_cast<char*>(numbers.data()), std::ssize(numbers) * sizeof(T));
  return numbers;
}

}  // namespace bench
