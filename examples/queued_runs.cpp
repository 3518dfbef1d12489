// Many runs queued on one stream, with one wait at the end. Uses a GPU if there is one.
// Usage: queued_runs add_one.onnx
#include <cstdio>
#include <indwell/indwell.hpp>
#include <vector>

int main(int argc, char** argv) try {
  if (argc != 2) return 2;
  auto device = indwell::Device::automatic();
  auto stream = device.create_stream();
  auto session = device.load(argv[1]);

  constexpr std::size_t kFrames = 1000;
  auto results = device.allocate<float>(kFrames * 4);
  std::vector<float> x;
  std::size_t replays = 0;
  for (std::size_t frame = 0; frame < kFrames; ++frame) {
    x.assign(4, static_cast<float>(frame));  // the last run has already copied its input
    replays += session.run(stream, {{"x", x}}, {{"y", results.slice(frame * 4, 4)}}).report.replayed() ? 1 : 0;
  }
  const std::vector<float> y = results.read(stream);  // the only wait

  std::size_t right = 0;
  for (std::size_t frame = 0; frame < kFrames; ++frame) right += y[frame * 4] == static_cast<float>(frame + 1) ? 1 : 0;
  std::printf("%zu of %zu frames right on %s; %zu replayed a graph\n", right, kFrames, device.info().name.c_str(),
              replays);
  return right == kFrames ? 0 : 1;
} catch (const indwell::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
