#pragma once

#include "engine/cost_model.hpp"
#include "engine/launcher.hpp"

namespace iw::engine {

/// The largest finite magnitude among a step's results, in fp32.
struct Peak {
  std::vector<ir::Origin> origins;
  float value = 0;
  /// The program on halves stores them as halves.
  bool is_narrowed = false;
};

/// Times plans as it runs them. A kernel's time is that of one among many copies of it in a graph, which is what it
/// adds to a run when its inputs are in the cache.
class Profile {
 public:
  Profile(Launcher& launcher, cuda::NativeStream stream) noexcept : launcher_(launcher), stream_(stream) {}

  void add(const Plan& plan, const Program& program, Planner& planner);
  /// As indwell_session_profile gives it.
  [[nodiscard]] std::string json(std::span<const Peak> peaks) const;

 private:
  struct Entry {
    Launch launch;
    std::vector<ir::Origin> origins;
    std::string shape;
    double bytes = 0;
    double microseconds = 0;
    double floor = 0;
  };

  double time(const Plan& plan, std::span<const Launch> launches, int repeats);
  /// Times every tiling of a product, for the cost model's fitter.
  void sweep(const Step& step, Planner& planner);

  Launcher& launcher_;
  cuda::NativeStream stream_;
  std::vector<Entry> entries_;
  std::map<Problem, std::vector<std::pair<Candidate, double>>> trials_;
  double total_ = 0;
};

}  // namespace iw::engine
