#include "engine/launcher.hpp"

namespace iw::engine {
namespace {

/// Whether a kernel's name leaves it open to a step on that type.
bool may_serve(std::string_view name, Type type, bool tf32, std::span<const char* const> family) {
  if (name.ends_with("_f16")) return type == Type::kHalf;
  if (name.ends_with("_tf32")) return type == Type::kFloat && tf32;
  if (!name.ends_with("_f32")) return true;
  const std::string twin = std::string(name.substr(0, name.size() - 3)) + "tf32";
  const bool has_twin = std::ranges::find(family, twin) != family.end();
  return !has_twin || (type == Type::kFloat && !tf32);
}

}  // namespace

std::set<std::pair<const Module*, int>> possible_kernels(const Program& program) {
  std::set<std::pair<const Module*, Type>> used;
  for (const Step& step : program.steps) {
    if (step.form == nullptr) continue;
    for (const Module* module = step.form->module; module != nullptr; module = module->companion)
      used.emplace(module, step.inputs.empty() ? Type::kNone : step.inputs[0].type);
  }
  std::set<std::pair<const Module*, int>> kernels;
  for (const auto& [module, type] : used) {
    for (int kernel = 0; kernel < std::ssize(module->names); ++kernel) {
      if (may_serve(module->names[kernel], type, program.target.tf32, module->names)) kernels.emplace(module, kernel);
    }
  }
  return kernels;
}

cuda::Function Launcher::function(const Module& module, int kernel) {
  std::vector<cuda::Function>& loaded = functions_.try_emplace(&module, module.names.size()).first->second;
  if (loaded[kernel] == nullptr) {
    loaded[kernel] =
        context_->function(*module.image, module.names[kernel],
                           module.takes_all_shared_memory ? context_->capabilities().shared_memory_cap : 0);
    if (!overlaps_) overlaps_ = cuda::awaits_its_inputs(loaded[kernel]);
  }
  return loaded[kernel];
}

void Launcher::preload(const Program& program) {
  for (const auto& [module, kernel] : possible_kernels(program)) function(*module, kernel);
}

cuda::KernelCall Launcher::call_of(const Plan& plan, const Launch& launch) {
  const cuda::Function loaded = function(*launch.module, launch.kernel);
  return {loaded, launch.shape, &plan.arguments[launch.arguments], launch.overlaps && *overlaps_};
}

void Launcher::launch(const Plan& plan, cuda::NativeStream stream) {
  for (const Launch& each : plan.launches) cuda::launch(call_of(plan, each), stream);
}

cuda::GraphNode Launcher::append(cuda::KernelChain& chain, const Plan& plan, const Launch& launch) {
  const Step& step = *launch.step;
  if (step.is_aside()) return chain.append_aside(call_of(plan, launch), step.lane == Step::Lane::kAsideAfterMain);
  if (step.lane == Step::Lane::kJoined) chain.join();
  return chain.append(call_of(plan, launch));
}

void Launcher::append(cuda::KernelChain& chain, const Plan& plan, std::span<const Launch> launches) {
  for (const Launch& each : launches) append(chain, plan, each);
}

std::unique_ptr<cuda::ExecutableGraph> Launcher::make_graph(const Plan& plan, std::span<const Launch> launches,
                                                            int repeats) {
  cuda::KernelChain chain;
  for (int round = 0; round < repeats; ++round) append(chain, plan, launches);
  return chain.instantiate(context_);
}

}  // namespace iw::engine
