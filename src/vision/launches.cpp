#include "vision/launches.hpp"

#include "cuda/launch.hpp"

namespace iw::cuda::kernels {
extern const KernelImage vision;
}

namespace iw::vision {
namespace {

using kernels::u32;
using kernels::u64;

/// A team of one thread.
struct Alone {
  [[nodiscard]] static u32 member() { return 0; }
  [[nodiscard]] static u32 size() { return 1; }
  [[nodiscard]] static u64 greatest(u64 key) { return key; }
};

u32 blocks_for(u32 threads) {
  return (threads + kernels::kBlockThreads - 1) / kernels::kBlockThreads;
}

template <typename Arguments>
void queue(Operation& operation, const char* name, const cuda::LaunchShape& shape, const Arguments& arguments) {
  operation.note_work();
  cuda::launch({operation.device()->context()->function(cuda::kernels::vision, name), shape, &arguments, false},
               operation.native());
}

// By value: the compiler can then see that no store to the target changes the arguments.
void patch_on_cpu(const kernels::PatchArguments arguments) {
  for (u32 y = 0; y < arguments.height; ++y) {
    for (u32 x = 0; x < arguments.width; ++x) kernels::patch_pixel(arguments, x, y);
  }
}

}  // namespace

void launch(Operation& operation, const kernels::ScoreArguments& arguments, std::uint32_t images) {
  if (arguments.candidates == 0) return;
  if (operation.device()->is_gpu()) {
    return queue(operation, "score_candidates", {{blocks_for(arguments.candidates), images}, {kernels::kBlockThreads}},
                 arguments);
  }
  for (u32 image = 0; image < images; ++image) {
    for (u32 candidate = 0; candidate < arguments.candidates; ++candidate) {
      kernels::score_candidate(arguments, image, candidate);
    }
  }
}

void launch(Operation& operation, const kernels::ChooseArguments& arguments, std::uint32_t images) {
  if (operation.device()->is_gpu()) {
    constexpr u32 kSharedBytes = (kernels::kChoosingThreads + 32) * sizeof(u64);
    return queue(operation, "choose_detections", {{images}, {kernels::kChoosingThreads}, kSharedBytes}, arguments);
  }
  for (u32 image = 0; image < images; ++image) kernels::choose_boxes(arguments, image, Alone{});
}

void launch(Operation& operation, const kernels::PatchArguments& arguments) {
  if (arguments.width == 0 || arguments.height == 0) return;
  if (!operation.device()->is_gpu()) return patch_on_cpu(arguments);
  queue(operation, "patch_pixels", {{arguments.height, blocks_for(arguments.width)}, {kernels::kBlockThreads}},
        arguments);
}

}  // namespace iw::vision
