// The driver calls behind imports and shared queues. On Windows this covers the Direct3D 12 kinds.
#include "recording_driver/graphics.hpp"

#include <gmock/gmock.h>
#ifdef _WIN32
#include <windows.h>
#else
#include <fcntl.h>
#include <unistd.h>
#endif

#include <algorithm>
#include <atomic>
#include <numeric>
#include <thread>

#include "recording_driver/recording.hpp"
#include "support/cuda.hpp"
#include "support/fixture.hpp"

namespace {

using indwell::Signalled;
using testing::Contains;
using testing::Not;

#ifdef _WIN32
constexpr indwell_handle_kind kMemory = INDWELL_HANDLE_D3D12_HEAP;
constexpr indwell_handle_kind kTimeline = INDWELL_HANDLE_D3D12_FENCE;
constexpr indwell_handle_kind kBinary = INDWELL_HANDLE_VULKAN_BINARY_SEMAPHORE_WIN32;
constexpr indwell_handle_kind kForeign = INDWELL_HANDLE_VULKAN_MEMORY_FD;

indwell_handle open_handle() {
  return {0, 0, CreateEventW(nullptr, FALSE, FALSE, nullptr)};
}
bool close_handle(const indwell_handle& handle) {
  return CloseHandle(handle.win32) != 0;
}
#else
constexpr indwell_handle_kind kMemory = INDWELL_HANDLE_VULKAN_MEMORY_FD;
constexpr indwell_handle_kind kTimeline = INDWELL_HANDLE_VULKAN_TIMELINE_SEMAPHORE_FD;
constexpr indwell_handle_kind kBinary = INDWELL_HANDLE_VULKAN_BINARY_SEMAPHORE_FD;
constexpr indwell_handle_kind kForeign = INDWELL_HANDLE_D3D12_RESOURCE;

indwell_handle open_handle() {
  return {0, open("/dev/null", O_RDONLY), nullptr};
}
bool close_handle(const indwell_handle& handle) {
  return close(handle.fd) == 0;
}
#endif

std::vector<std::string> calls_made() {
  std::vector<std::string> names;
  for (const recording::Call& call : recording::take_calls()) names.push_back(call.name);
  return names;
}

class Imports : public testing::Test {
 private:
  std::size_t objects_before_ = recording::live_objects();

 protected:
  void TearDown() override {
    const indwell_handle next = open_handle();
#ifndef _WIN32
    EXPECT_EQ(next.fd, first_free_.fd) << "a descriptor leaked";
#endif
    close_handle(next);
    EXPECT_TRUE(close_handle(handle_)) << "the caller's handle was closed";
    stream = {};
    gpu = {};
    for (int i = 0; i < 2000 && recording::live_objects() > objects_before_; ++i) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));  // frees happen in the background
    }
    EXPECT_LE(recording::live_objects(), objects_before_);
    EXPECT_THAT(recording::take_faults(), testing::IsEmpty());
  }

  [[nodiscard]] indwell_handle as(indwell_handle_kind kind) const { return {kind, handle_.fd, handle_.win32}; }
  [[nodiscard]] indwell::Semaphore timeline() const { return indwell::import_semaphore(gpu, as(kTimeline)); }

  indwell::Device gpu = indwell::Device::cuda();
  indwell::Stream stream = gpu.create_stream();

 private:
  indwell_handle handle_ = open_handle();
  indwell_handle first_free_ = [] {
    const indwell_handle probe = open_handle();
    close_handle(probe);
    return probe;
  }();
};

TEST_F(Imports, EachKindReachesTheDriverAsItsOwn) {
  const std::map<indwell_handle_kind, int> types{
      {INDWELL_HANDLE_VULKAN_MEMORY_FD, CU_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD},
      {INDWELL_HANDLE_VULKAN_MEMORY_WIN32, CU_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_WIN32},
      {INDWELL_HANDLE_D3D12_RESOURCE, CU_EXTERNAL_MEMORY_HANDLE_TYPE_D3D12_RESOURCE},
      {INDWELL_HANDLE_D3D12_HEAP, CU_EXTERNAL_MEMORY_HANDLE_TYPE_D3D12_HEAP},
      {INDWELL_HANDLE_VULKAN_BINARY_SEMAPHORE_FD, CU_EXTERNAL_SEMAPHORE_HANDLE_TYPE_OPAQUE_FD},
      {INDWELL_HANDLE_VULKAN_BINARY_SEMAPHORE_WIN32, CU_EXTERNAL_SEMAPHORE_HANDLE_TYPE_OPAQUE_WIN32},
      {INDWELL_HANDLE_VULKAN_TIMELINE_SEMAPHORE_FD, CU_EXTERNAL_SEMAPHORE_HANDLE_TYPE_TIMELINE_SEMAPHORE_FD},
      {INDWELL_HANDLE_VULKAN_TIMELINE_SEMAPHORE_WIN32, CU_EXTERNAL_SEMAPHORE_HANDLE_TYPE_TIMELINE_SEMAPHORE_WIN32},
      {INDWELL_HANDLE_D3D12_FENCE, CU_EXTERNAL_SEMAPHORE_HANDLE_TYPE_D3D12_FENCE}};
  int imported = 0;
  for (const auto& [kind, type] : types) {
    if (!indwell::graphics_support(gpu).imports(kind)) continue;
    ++imported;
    if (kind > INDWELL_HANDLE_D3D12_HEAP) {
      indwell::import_semaphore(gpu, as(kind));
      EXPECT_EQ(recording::latest_imports().semaphore.type, type);
      continue;
    }
    for (const bool dedicated : {false, true}) {
      EXPECT_EQ(indwell::import_buffer(gpu, {as(kind), 4096, 96, dedicated}).size_bytes(), 4000);
      const CUDA_EXTERNAL_MEMORY_HANDLE_DESC given = recording::latest_imports().memory;
      EXPECT_EQ(given.type, type);
      EXPECT_EQ(given.size, 4096);
      EXPECT_EQ(given.flags, dedicated || kind == INDWELL_HANDLE_D3D12_RESOURCE ? CUDA_EXTERNAL_MEMORY_DEDICATED : 0);
    }
  }
  EXPECT_EQ(imported, kMemory == INDWELL_HANDLE_D3D12_HEAP ? 6 : 3);
  EXPECT_EQ(indwell::graphics_support(indwell::Device::cpu()).handle_kinds, 0);
}

TEST_F(Imports, BadOnesAreRefusedAndLoseNothing) {
  const auto import = [&](indwell_handle handle, std::uint64_t size = 64, std::uint64_t offset = 0,
                          std::uint64_t count = 0) {
    return indwell::import_buffer(gpu, {handle, size, offset}, count);
  };
  indwell_handle closed = open_handle();
  close_handle(closed);
  closed.kind = kMemory;
  EXPECT_FAILS(INVALID_HANDLE, ("not open"), import(closed));
  EXPECT_FAILS(INVALID_HANDLE, ("no kind"), import(as(INDWELL_HANDLE_NONE)));
  EXPECT_FAILS(INVALID_HANDLE, ("imports memory"), import(as(kTimeline)));
  EXPECT_FAILS(INVALID_HANDLE, ("imports a semaphore"), indwell::import_semaphore(gpu, as(kMemory)));
  EXPECT_FAILS(UNSUPPORTED, ("on this system"), import(as(kForeign)));
  EXPECT_FAILS(UNSUPPORTED, ("CPU"), indwell::import_buffer(indwell::Device::cpu(), {as(kMemory), 64}));
  EXPECT_FAILS(INVALID_ARGUMENT, ("allocation_size"), import(as(kMemory), 0));
  EXPECT_FAILS(OUT_OF_BOUNDS, ("past the end"), import(as(kMemory), 64, 60, 5));
  EXPECT_FAILS(OUT_OF_BOUNDS, ("past the end"), import(as(kMemory), 64, 64));
  EXPECT_FAILS(OUT_OF_BOUNDS, ("past the end"), import(as(kMemory), 64, ~std::uint64_t{0}, 2));
  recording::fail_next("cuImportExternalMemory", CUDA_ERROR_UNKNOWN);
  EXPECT_FAILS(INVALID_HANDLE, ("refused", "GPU 0"), import(as(kMemory)));
  recording::fail_next("cuImportExternalSemaphore", CUDA_ERROR_UNKNOWN);
  EXPECT_FAILS(INVALID_HANDLE, ("refused", "exportable"), timeline());
  recording::fail_next("cuExternalMemoryGetMappedBuffer", CUDA_ERROR_INVALID_VALUE);
  EXPECT_FAILS(INVALID_ARGUMENT, ("dedicated"), import(as(kMemory)));

  const indwell::Semaphore binary = indwell::import_semaphore(gpu, as(kBinary));
  EXPECT_FAILS(INVALID_ARGUMENT, ("takes 0"), binary.signal(stream, 1));
  EXPECT_FAILS(INVALID_ARGUMENT, ("timeline"), binary.wait(stream, 0, Signalled::kLater));
  EXPECT_FAILS(WRONG_DEVICE, ("semaphore", "GPU 0", "GPU 1"), binary.signal(indwell::Device::cuda(1).create_stream()));
}

TEST_F(Imports, TexturesKeepTheirLayoutAndCheckTheirCopies) {
  using enum indwell::TextureFormat;
  const indwell::ExternalMemory memory{as(kMemory), 4096, 256};
  const indwell::Texture optimal = indwell::import_texture(gpu, memory, {5, 3, kRgba16f, {}, 0, 2, true});
  const CUDA_EXTERNAL_MEMORY_MIPMAPPED_ARRAY_DESC image = recording::latest_imports().image;
  EXPECT_EQ(std::tuple(image.offset, image.numLevels, image.arrayDesc.Depth, image.arrayDesc.Flags),
            std::tuple(256U, 2U, 0U, unsigned{CUDA_ARRAY3D_COLOR_ATTACHMENT | CUDA_ARRAY3D_SURFACE_LDST}));
  const indwell::Texture linear = indwell::import_texture(gpu, memory, {5, 3, kRgba16f, indwell::Tiling::kLinear, 64});

  std::vector<std::uint8_t> pixels(5 * 3 * 8);
  std::iota(pixels.begin(), pixels.end(), std::uint8_t{0});
  for (const indwell::Texture& texture : {optimal, linear}) {
    const auto back = gpu.allocate<std::uint8_t>(pixels.size());
    texture.copy_from(stream, gpu.create(pixels));
    texture.copy_to(stream, back);
    EXPECT_EQ(back.read(stream), pixels);
    EXPECT_FAILS(BUFFER_TOO_SMALL, ("needs 122"), texture.copy_to(stream, back, 41));
    EXPECT_FAILS(INVALID_ARGUMENT, ("row_pitch"), texture.copy_to(stream, back, 39));
    EXPECT_FAILS(INVALID_ARGUMENT, ("pageable"), texture.copy_to(stream, gpu.allocate(999, indwell::Memory::kHost)));
  }
  EXPECT_FAILS(OUT_OF_BOUNDS, ("past the end"), indwell::import_texture(gpu, memory, {32, 32, kRgba8}));
  EXPECT_FAILS(INVALID_ARGUMENT, ("0x3"), indwell::import_texture(gpu, memory, {0, 3, kR8}));
  EXPECT_FAILS(INVALID_ARGUMENT, ("mip levels"), indwell::import_texture(gpu, memory, {4, 4, kR8, {}, 0, 4}));
}

TEST_F(Imports, ImageOperationsUseATiledTextureInPlace) {
  const indwell::Texture texture =
      indwell::import_texture(gpu, {as(kMemory), 4096}, {5, 3, indwell::TextureFormat::kRgba8});
  const indwell::Tensor x(gpu.allocate<float>(3 * 3 * 5), {3, 3, 5});
  recording::take_calls();
  indwell::image_to_tensor(stream, texture, x);
  indwell::tensor_to_image(stream, x, texture);
  const std::vector<recording::Call> calls = recording::take_calls();
  EXPECT_EQ(std::ranges::count(calls, "cuMemcpy2DAsync", &recording::Call::name), 0);
  EXPECT_EQ(std::ranges::count(calls, "cuLaunchKernel", &recording::Call::name), 2);

  const indwell::Stream on_cpu = indwell::Device::cpu().create_stream();
  const auto host = indwell::Tensor::allocate(on_cpu, indwell::Type::kFloat32, {3, 3, 5});
  EXPECT_FAILS(WRONG_DEVICE, ("texture", "GPU 0"), indwell::image_to_tensor(on_cpu, texture, host));
}

CUarray make_array(const indwell::Device& device) {
  const support::InContext inside(device);
  const CUDA_ARRAY3D_DESCRIPTOR shape{4, 2, 0, CU_AD_FORMAT_UNSIGNED_INT8, 4, CUDA_ARRAY3D_SURFACE_LDST};
  CUarray array = nullptr;
  CU(cuArray3DCreate, &array, &shape);
  return array;
}

void destroy_array(const indwell::Device& device, CUarray array) {
  const support::InContext inside(device);
  CU(cuArrayDestroy, array);
}

TEST_F(Imports, ABorrowedArrayIsGivenBackAfterItsWork) {
  CUarray array = make_array(gpu);
  const indwell::Tensor x(gpu.allocate<float>(8), {2, 4});
  std::atomic<int> releases = 0;
  const auto borrow = [&](indwell::TextureFormat format) {
    return indwell::texture_from_cuda_array(gpu, array, format, [&] { ++releases; });
  };
  EXPECT_FAILS(TYPE_MISMATCH, ("R32F", "RGBA8"), borrow(indwell::TextureFormat::kR32f));
  support::Gate gate(gpu, stream);
  indwell::image_to_tensor(stream, borrow(indwell::TextureFormat::kBgra8), x);
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  EXPECT_EQ(releases, 0);
  gate.open();
  for (int i = 0; i < 5000 && releases == 0; ++i) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  EXPECT_EQ(releases, 1);
  destroy_array(gpu, array);
}

TEST_F(Imports, ARegisteredObjectIsMappedOnlyForItsCopy) {
  using enum indwell::TextureFormat;
  CUarray array = make_array(gpu);
  const auto bytes = gpu.allocate(64);
  void* const d3d11 = &array;
  recording_add_graphics_object(reinterpret_cast<std::uintptr_t>(d3d11), array, 0, 0);
  recording_add_graphics_object(5, nullptr, reinterpret_cast<CUdeviceptr>(bytes.data()), 64);
  EXPECT_FAILS(INVALID_HANDLE, ("OpenGL texture 5", "current"), indwell::texture_from_gl_texture(gpu, 5));
  EXPECT_FAILS(OUT_OF_BOUNDS, ("buffer 5", "has 64"), indwell::texture_from_gl_buffer(gpu, 5, {4, 4, kRgba8}, 4));
  EXPECT_FAILS(OUT_OF_BOUNDS, ("no layer 1"), indwell::texture_from_d3d11(gpu, d3d11, kBgra8, 1));
  EXPECT_FAILS(INVALID_ARGUMENT, ("texture format"), indwell::texture_from_d3d11(gpu, d3d11, {}));

  indwell::Texture texture = indwell::texture_from_d3d11(gpu, d3d11, kBgra8);
  const indwell::Tensor x(gpu.allocate<float>(8), {2, 4});
  recording::fail_next("cuMemcpy2DAsync", CUDA_ERROR_UNKNOWN);
  EXPECT_FAILS(DRIVER, ("copy"), indwell::image_to_tensor(stream, texture, x));
  calls_made();
  indwell::tensor_to_image(stream, x, texture);
  std::vector<std::string> calls = calls_made();
  std::erase_if(calls,
                [](const std::string& name) { return !name.starts_with("cuGraphics") && name != "cuMemcpy2DAsync"; });
  EXPECT_THAT(calls, testing::ElementsAre("cuGraphicsMapResources", "cuGraphicsSubResourceGetMappedArray",
                                          "cuMemcpy2DAsync", "cuGraphicsUnmapResources"));

  const indwell::Semaphore later = timeline();
  later.wait(stream, 1, Signalled::kLater);
  EXPECT_FAILS(WOULD_BLOCK, ("map"), indwell::image_to_tensor(stream, texture, x));
  recording::set_semaphore(0, 1);
  later.mark_submitted(1);
  texture = {};
  EXPECT_THAT(calls_made(), Contains("cuGraphicsUnregisterResource"));  // on this thread, and not later
  destroy_array(gpu, array);
}

TEST_F(Imports, BehindALaterSignalNothingBlocksOrIsFreed) {
  const indwell::Device plain = indwell::Device::cuda(0, {.plain_allocation = true});
  auto owned = plain.allocate(64 << 20);
  auto imported = indwell::import_buffer<int>(gpu, {as(kMemory), 4});
  const auto target = gpu.create(std::vector{0});
  imported.write(stream, {7});
  const indwell::Event earlier = stream.record();
  indwell::Semaphore ready = timeline();
  ready.wait(stream, 2, Signalled::kLater);
  target.copy_from(stream, imported);
  calls_made();

  earlier.wait();
  EXPECT_FAILS(WOULD_BLOCK, ("mark_submitted"), stream.synchronize());
  EXPECT_FAILS(WOULD_BLOCK, (), stream.record().wait());
  EXPECT_FAILS(WOULD_BLOCK, (), target.read(stream));
  EXPECT_FAILS(WOULD_BLOCK, (), target.read());
  EXPECT_FAILS(WOULD_BLOCK, (), plain.allocate(128 << 20));
  EXPECT_FAILS(WOULD_BLOCK, (), timeline());
  ready.mark_submitted(1);
  EXPECT_FAILS(WOULD_BLOCK, (), stream.synchronize());
  owned = {};
  imported = {};
  plain.trim();
  EXPECT_THAT(calls_made(), Not(Contains("cuMemFree")));
  EXPECT_THAT(indwell::Device::cuda(1).create(std::vector{3}).read(), testing::ElementsAre(3)) << "another context";

  ready.mark_submitted(2);
  ready = {};
  recording::set_semaphore(0, 2);
  EXPECT_THAT(target.read(stream), testing::ElementsAre(7));
}

TEST_F(Imports, NoFailureLeavesTheRendererWaiting) {
  const indwell::Device doomed = indwell::share_queue(INDWELL_CONTEXT_VULKAN_QUEUE, this, 1);
  const indwell::Stream queue = doomed.create_stream();
  const indwell::Semaphore ready = indwell::import_semaphore(doomed, as(kTimeline));
  std::vector<std::uint64_t> from_host;
  indwell::Handover handover(queue, ready, indwell::import_semaphore(doomed, as(kTimeline)),
                             [&](std::uint64_t value) { from_host.push_back(value); });
  recording::set_semaphore(1, 9);

  EXPECT_THROW(handover.process(1, [] { throw std::runtime_error("the run failed"); }), std::runtime_error);
  queue.synchronize();
  EXPECT_EQ(recording::semaphore_value(0), 1);
  recording::fail_next("cuSignalExternalSemaphoresAsync", CUDA_ERROR_UNKNOWN);
  EXPECT_FAILS(DRIVER, ("signal"), handover.process(2, [] {}));
  handover.process(3, [] {});
  handover.release_renderer_if_lost();
  queue.synchronize();

  recording::lose(static_cast<CUcontext>(doomed.context()));
  EXPECT_FAILS(CONTEXT_LOST, (), handover.release_renderer_if_lost());
  EXPECT_FAILS(CONTEXT_LOST, (), handover.process(4, [] {}));
  EXPECT_THAT(from_host, testing::ElementsAre(2, 3, 4));
}

TEST_F(Imports, ASharedQueueHasItsCapAndPlainAllocation) {
  EXPECT_EQ(indwell::find_device_by_luid(std::array<std::uint8_t, 8>{17, 17, 17, 17, 17, 17, 17, 17}), 1);
  EXPECT_EQ(indwell::find_device_by_uuid(indwell::Device::cuda(1).info().uuid), 1);
  EXPECT_FAILS(NO_DEVICE, ("LUID 0000", "1111"), indwell::find_device_by_luid(std::array<std::uint8_t, 8>{}));
  EXPECT_FAILS(UNSUPPORTED, ("GPU 0", "lacks CUDA in Graphics"),
               indwell::share_queue(INDWELL_CONTEXT_D3D12_QUEUE, this, 0));

  for (const auto& [kind, type] : {std::pair(INDWELL_CONTEXT_D3D12_QUEUE, CIG_DATA_TYPE_D3D12_COMMAND_QUEUE),
                                   std::pair(INDWELL_CONTEXT_VULKAN_QUEUE, CIG_DATA_TYPE_NV_BLOB)}) {
    calls_made();
    const indwell::Device made = indwell::share_queue(kind, this, 1);
    EXPECT_EQ(support::current_context(), nullptr);
    const CUctxCigParam queue = recording::shared_queue(static_cast<CUcontext>(made.context()));
    EXPECT_EQ(queue.sharedDataType, type);
    EXPECT_EQ(queue.sharedData, this);
    for (const indwell::Device& device : {made, indwell::Device::adopt(made.context())}) {
      EXPECT_EQ(indwell::graphics_support(device).shares_queue, 1);
      EXPECT_EQ(indwell::graphics_support(device).shared_memory_cap, recording::kSharedQueueMemoryCap);
      static_cast<void>(device.allocate(1));
      static_cast<void>(device.allocate(1, indwell::Memory::kPinned));
    }
    EXPECT_THAT(calls_made(),
                testing::AllOf(Contains("cuMemAlloc"), Contains("cuMemHostAlloc"), Not(Contains("cuMemCreate"))));
  }
}

}  // namespace
