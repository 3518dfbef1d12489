// Who runs a workload: indwell, or stock ONNX Runtime used in one of three ways.
#pragma once

#include <cuda.h>

#include <functional>
#include <memory>

#include "harness.hpp"
#include "workload.hpp"

namespace bench {

/// The application's memory and stream. All steps share them.
struct Slots {
  bool on_device = false;
  CUstream stream = nullptr;
  std::vector<void*> inputs;
  void* output = nullptr;
};

class Engine {
 public:
  virtual ~Engine() = default;
  /// Loads the step's model if need be, and returns a function that submits the step.
  virtual std::function<void()> bind(const Step& step) = 0;
  /// What the engine can tell of itself after the timing.
  virtual Figures figures() { return {}; }
};

enum class Mode : std::uint8_t { kPlain, kBound, kGraphed };

struct StockOptions {
  Mode mode = Mode::kBound;
  bool on_gpu = true;
  std::string conv_search = "HEURISTIC";
  bool nhwc = false;
  bool tf32 = true;
  bool shrink = false;  ///< Shrink the arena after each run.

  std::string name() const;
};

std::unique_ptr<Engine> make_stock(const StockOptions& options, const Slots& slots);
/// With its default options.
std::unique_ptr<Engine> make_indwell(const Slots& slots);

}  // namespace bench
