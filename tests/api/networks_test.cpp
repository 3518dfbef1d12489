// Real networks replay from graphs, and equal plain runs on fresh inputs over interleaved shapes.
#include <cmath>
#include <cstring>
#include <nlohmann/json.hpp>
#include <random>

#include "support/fixture.hpp"

namespace {

using indwell::Shape;
using indwell::Type;

class GpuNetworks : public support::OnGpu {
 protected:
  std::vector<std::byte> random_bytes(Type type, std::size_t count, std::int64_t most) {
    std::vector<std::byte> bytes(count * bits_of(type) / 8);
    for (std::size_t i = 0; i < count; ++i) {
      const auto put = [&](auto value) { std::memcpy(&bytes[i * sizeof value], &value, sizeof value); };
      if (type == Type::kFloat32) put(std::uniform_real_distribution<float>(-1, 1)(random_));
      if (type == Type::kFloat16) put(static_cast<std::uint16_t>((random_() & 0x83FF) | 0x3800));  // 0.5 to 1, signed
      if (type == Type::kInt64) put(std::uniform_int_distribution<std::int64_t>(0, most)(random_));
    }
    return bytes;
  }

  /// Both sessions run the same kernels, so the bits must be the same.
  void compare(const std::string& model, const std::vector<Shape>& shapes, indwell::SessionOptions options = {}) {
    const auto fast = load(model, options);
    options.graphs = indwell::Graphs::kOff;
    const auto plain = load(model, options);
    const auto output = device.allocate(32 << 20);
    std::vector<indwell::Buffer<>> rooms;
    for (std::size_t i = 0; i < fast.inputs().size(); ++i) rooms.push_back(device.allocate(8 << 20));

    for (int round = 0; round < 4; ++round) {
      for (const Shape& shape : shapes) {
        std::vector<indwell::Input> inputs;
        for (const indwell::Port& port : fast.inputs()) {
          const auto& room = rooms[inputs.size()];
          room.write(stream, random_bytes(port.type, indwell::Tensor::blank(port.type, shape).size(),
                                          inputs.empty() ? 999 : 1));
          inputs.emplace_back(port.name, indwell::Tensor(room, port.type, shape));
        }
        const auto expected = plain.run(stream, inputs)[0];
        output.write(stream, std::vector(expected.size_bytes(), std::byte{0xFF}));
        const auto result = fast.run(stream, inputs, {{"", output}});
        EXPECT_EQ(result[0].shape(), expected.shape());
        EXPECT_TRUE(result[0].buffer().read(stream) == expected.buffer().read(stream))
            << "round " << round << ", " << testing::PrintToString(shape);
        if (round == 3) {
          EXPECT_TRUE(result.report.replayed()) << result.report.path_reason;
          EXPECT_FALSE(result.report.waited) << result.report.wait_reason;
        }
      }
    }
  }

 private:
  std::mt19937 random_{5};
};

TEST_F(GpuNetworks, Detection) {
  compare("det", {{1, 3, 160, 224}, {1, 3, 320, 256}, {1, 3, 96, 96}});
}

TEST_F(GpuNetworks, DetectionOnCudnn) {
  compare("det", {{1, 3, 160, 224}, {1, 3, 320, 256}}, {.fusion = false});
}

TEST_F(GpuNetworks, Recognition) {
  compare("rec", {{2, 3, 48, 160}, {6, 3, 48, 320}, {1, 3, 48, 200}});
}

TEST_F(GpuNetworks, RecognitionOnCudnn) {
  compare("rec", {{2, 3, 48, 160}, {6, 3, 48, 320}}, {.fusion = false});
}

TEST_F(GpuNetworks, Resnet) {
  compare("resnet", {{1, 3, 224, 224}});
  EXPECT_EQ(nlohmann::json::parse(load("resnet", {.fusion = false}).describe())["nhwc"], true);
}

TEST_F(GpuNetworks, Bert) {
  compare("bert", {{1, 8}, {1, 128}, {2, 33}, {1, 256}, {4, 16}});
}

}  // namespace
