#include "driver/journey.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "recording_driver/recording.hpp"
#include "support/cuda.hpp"
#include "support/fixture.hpp"

namespace driver_tests {
namespace {

using Floats = std::vector<float>;

constexpr unsigned kRuns = 4;  // plain, recorded, replayed, and repeated with no binding
const std::vector<std::int64_t> kRows{1, 0};
const indwell::Shape kShape{1, 2, 2, 3};

struct ContextLost {};

Floats input(unsigned seed) {
  Floats x = support::small_numbers(12, seed);
  for (float& value : x) value /= 16;
  return x;
}

/// Of tests/models/faults.py.
void expect_output(const Floats& y, const Floats& x) {
  ASSERT_EQ(y.size(), 4);
  for (const int channel : {0, 1}) {
    float sum = 0;
    for (const int row : {0, 1}) {
      float most = 0;
      for (std::int64_t at = 3 * kRows[row]; at < 3 * kRows[row] + 3; ++at) {
        const float lead = (-3 * x[at] + 4 * x[6 + at]) - (x[at] + 2 * x[6 + at]);
        most = std::max(most, 1 / (1 + std::exp(channel == 0 ? lead : -lead)));
      }
      EXPECT_NEAR(y[2 * channel + row], sum += most, 1e-5);
    }
  }
}

class Journey {
 public:
  Journey(const Fault& fault, CUcontext current) : fault_(fault), current_(current) {}

  void go(const std::function<indwell::Device()>& open) const {
    const indwell::Device device = step(open);
    use(device);
    indwell::finish_releases();
    device.trim();
    EXPECT_EQ(device.stats().reserved, 0);
  }

 private:
  void use(const indwell::Device& device) const {
    const std::filesystem::path path = support::model_path("layers");
    const auto stream = step([&] { return device.create_stream(); });
    const auto session = step([&] { return device.load(path); });
    const auto x = step([&] { return device.allocate<float>(12); });
    const auto y = step([&] { return device.allocate<float>(4); });
    const auto rows = step([&] { return device.create(kRows); });
    const auto run = [&] { return session.run(stream, {{"x", {x, kShape}}, {"rows", rows}}, {{"y", y}}); };
    for (unsigned round = 0; round < kRuns; ++round) {
      const Floats values = input(round);
      step([&] { x.write(stream, values); });
      step(run);
      expect_output(step([&] { return y.read(stream); }), values);
    }
    for (unsigned round = 0; round < 2; ++round) {
      const Floats values = input(kRuns + round);
      const auto result = step([&] { return session.run(stream, {{"x", {values, kShape}}, {"rows", kRows}}); });
      expect_output(step([&] { return result[0].read<float>(stream); }), values);
    }
    for (unsigned round = 0; round < kRuns && !run().report.replayed();) ASSERT_LT(++round, kRuns) << "no replay";
    EXPECT_NE(session.describe().find(R"("executor": "engine")"), std::string::npos);
    stream.synchronize();
  }

  template <typename Call>
  auto step(const Call& call) const -> decltype(call()) {
    struct Disarm {
      const Journey& journey;
      ~Disarm() {
        journey.fault_.arm(false);
        EXPECT_EQ(support::current_context(), journey.current_);
      }
    };
    try {
      const Disarm disarm{*this};
      fault_.arm(true);
      return call();
    } catch (const indwell::Error& error) {
      fault_.on_error(error.code(), error.what());
      if (error.code() == INDWELL_ERROR_CONTEXT_LOST) throw ContextLost();
    } catch (const std::bad_alloc&) {  // in the C++ header
      fault_.on_error(INDWELL_ERROR_OUT_OF_MEMORY, "out of memory on the host");
    }
    return call();
  }

  const Fault& fault_;
  CUcontext current_;
};

}  // namespace

void travel(Place place, const Fault& fault) {
  const std::size_t objects_before = recording::live_objects();
  // The application's own is current all along, so work that missed the device's context would land in it.
  CUcontext adopted = nullptr;
  CUcontext current = nullptr;
  CU(cuCtxCreate, &adopted, nullptr, 0, 1);
  CU(cuCtxCreate, &current, nullptr, 0, 0);
  recording::take_calls();
  bool lost = false;
  try {
    Journey(fault, current).go([&] {
      if (place == Place::kSharedQueue) return indwell::share_queue(INDWELL_CONTEXT_D3D12_QUEUE, &place, 1);
      return place == Place::kAdopted ? indwell::Device::adopt(adopted) : indwell::Device::cuda(1);
    });
  } catch (const ContextLost&) {
    lost = true;
  } catch (const indwell::Error& error) {
    lost = error.code() == INDWELL_ERROR_CONTEXT_LOST;
    if (!lost) ADD_FAILURE() << "a later call failed too: " << error.what();
  }
  indwell::finish_releases();
  for (const recording::Call& call : recording::take_calls()) {
    const bool needs_none = call.name.starts_with("cuCtx") || call.name.starts_with("cuDevice");
    EXPECT_TRUE(call.gpu != 0 || needs_none || call.name.find("Destroy") != std::string::npos ||
                call.name == "cuInit" || call.name == "cuDriverGetVersion")
        << call.name << " was called in the application's context";
  }
  CU(cuCtxDestroy, current);
  CU(cuCtxDestroy, adopted);
  EXPECT_EQ(recording::take_faults(), std::vector<std::string>{});
  if (!lost) {  // or the driver frees nothing but the whole context
    EXPECT_EQ(recording::live_objects(), objects_before);
  }
}

}  // namespace driver_tests
