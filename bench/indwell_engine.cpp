#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "engine.hpp"
#include "gpu.hpp"

namespace bench {
namespace {

void check(indwell_error* error) {
  if (!error) return;
  const std::string message = indwell_error_get_message(error);
  indwell_error_release(error);
  throw std::runtime_error(message);
}

/// Its handles live as long as the trial's process.
class Indwell final : public Engine {
 public:
  explicit Indwell(Slots slots) : slots_(std::move(slots)) {
    const indwell_device_options options{sizeof options, slots_.on_device ? INDWELL_DEVICE_CUDA : INDWELL_DEVICE_CPU};
    check(indwell_device_open(&options, &device_));
    check(indwell_stream_wrap(device_, slots_.stream, &stream_));
  }

  std::function<void()> bind(const Step& step) override {
    indwell_session*& session = sessions_[step.model];
    if (!session) check(indwell_session_load(device_, model_path(step.model).c_str(), nullptr, &session));
    std::vector<indwell_input> inputs;
    for (std::size_t i = 0; i < step.inputs.size(); ++i)
      inputs.push_back({.tensor = view(step.inputs[i], slots_.inputs[i])});
    indwell_output output{.place = INDWELL_PLACE_TENSOR, .tensor = view(step.output, slots_.output)};
    return [this, session, inputs, output]() mutable {
      const indwell_run run{sizeof run, stream_, inputs.data(), inputs.size(), sizeof(indwell_input),
                            &output,    1,       sizeof output};
      check(indwell_session_run(session, &run, &report_));
    };
  }

  Figures figures() override {
    indwell_memory_stats stats{sizeof stats};
    check(indwell_device_get_stats(device_, &stats));
    Figures result{{"plain_runs", stats.plain_runs}, {"replays", stats.replays}, {"captures", stats.captures}};
    if (!slots_.on_device) return result;
    if (report_.path != INDWELL_PATH_REPLAY) fmt::print(stderr, "indwell's last run: {}\n", report_.path_reason);
    result["reserved_mib"] = static_cast<double>(stats.reserved) / (1 << 20);
    const auto free_before = static_cast<double>(gpu::free_memory());
    check(indwell_device_trim(device_));
    result["trim_freed_mib"] = (static_cast<double>(gpu::free_memory()) - free_before) / (1 << 20);
    return result;
  }

 private:
  indwell_tensor view(const TensorSpec& spec, void* data) const {
    indwell_tensor tensor{.type = spec.type, .rank = static_cast<std::int32_t>(spec.shape.size())};
    check(indwell_buffer_wrap(device_, slots_.on_device ? INDWELL_MEMORY_DEVICE : INDWELL_MEMORY_HOST, data,
                              spec.bytes(), nullptr, nullptr, &tensor.buffer));
    std::ranges::copy(spec.shape, tensor.shape);
    return tensor;
  }

  Slots slots_;
  indwell_device* device_ = nullptr;
  indwell_stream* stream_ = nullptr;
  std::map<std::string, indwell_session*> sessions_;
  indwell_report report_{sizeof report_};
};

}  // namespace

std::unique_ptr<Engine> make_indwell(const Slots& slots) {
  return std::make_unique<Indwell>(slots);
}

}  // namespace bench
