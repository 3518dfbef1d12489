// Direct3D 12 fills a texture, a model turns it into its shifted negative, and Direct3D 12 takes the result back. Where
// the GPU has CUDA in Graphics, the model runs beside the application's queue.
//   d3d12_frames negative.onnx
#include <indwell/d3d12.hpp>

#include <dxgi1_4.h>

#include <cstdio>

namespace {

namespace dx = indwell::d3d12;
using dx::check;
using Microsoft::WRL::ComPtr;

constexpr UINT kWidth = 1024;  // rows then meet the alignment of a readback
constexpr UINT kHeight = 576;
constexpr UINT kFrames = 200;
constexpr UINT kNvidia = 0x10de;

ComPtr<ID3D12Device> open_nvidia_gpu() {
  ComPtr<IDXGIFactory1> factory;
  ComPtr<IDXGIAdapter1> adapter;
  ComPtr<ID3D12Device> device;
  if (FAILED(CreateDXGIFactory1(IID_PPV_ARGS(&factory)))) return nullptr;
  for (UINT i = 0; SUCCEEDED(factory->EnumAdapters1(i, adapter.ReleaseAndGetAddressOf())); ++i) {
    DXGI_ADAPTER_DESC1 description{};
    if (FAILED(adapter->GetDesc1(&description)) || description.VendorId != kNvidia) continue;
    if (SUCCEEDED(D3D12CreateDevice(adapter.Get(), D3D_FEATURE_LEVEL_12_0, IID_PPV_ARGS(&device)))) break;
  }
  return device;
}

/// The least of a renderer. Your application has its own.
class Renderer {
 public:
  explicit Renderer(ID3D12Device* device) : device_(device) {
    const D3D12_COMMAND_QUEUE_DESC direct{};
    check(device->CreateCommandQueue(&direct, IID_PPV_ARGS(&queue)), "create a queue");
    check(device->CreateCommandAllocator(direct.Type, IID_PPV_ARGS(&allocator_)), "create a command allocator");
    check(device->CreateCommandList(0, direct.Type, allocator_.Get(), nullptr, IID_PPV_ARGS(&commands_)),
          "create a command list");
    check(commands_->Close(), "close a command list");
    check(device->CreateFence(0, D3D12_FENCE_FLAG_SHARED, IID_PPV_ARGS(&ready)), "create a fence");
    check(device->CreateFence(0, D3D12_FENCE_FLAG_SHARED, IID_PPV_ARGS(&done)), "create a fence");
    check(device->CreateFence(0, D3D12_FENCE_FLAG_NONE, IID_PPV_ARGS(&finished_)), "create a fence");

    const D3D12_RESOURCE_DESC texture{D3D12_RESOURCE_DIMENSION_TEXTURE2D,
                                      0,
                                      kWidth,
                                      kHeight,
                                      1,
                                      1,
                                      DXGI_FORMAT_R8G8B8A8_UNORM,
                                      {1, 0},
                                      D3D12_TEXTURE_LAYOUT_UNKNOWN,
                                      D3D12_RESOURCE_FLAG_ALLOW_RENDER_TARGET};
    const D3D12_RESOURCE_DESC buffer{D3D12_RESOURCE_DIMENSION_BUFFER,
                                     0,
                                     kWidth * kHeight * 4,
                                     1,
                                     1,
                                     1,
                                     DXGI_FORMAT_UNKNOWN,
                                     {1, 0},
                                     D3D12_TEXTURE_LAYOUT_ROW_MAJOR,
                                     D3D12_RESOURCE_FLAG_NONE};
    drawn = create(texture, D3D12_HEAP_TYPE_DEFAULT, D3D12_HEAP_FLAG_SHARED, D3D12_RESOURCE_STATE_COMMON);
    result = create(texture, D3D12_HEAP_TYPE_DEFAULT, D3D12_HEAP_FLAG_SHARED, D3D12_RESOURCE_STATE_COMMON);
    copy_ = create(buffer, D3D12_HEAP_TYPE_READBACK, D3D12_HEAP_FLAG_NONE, D3D12_RESOURCE_STATE_COPY_DEST);

    const D3D12_DESCRIPTOR_HEAP_DESC views{D3D12_DESCRIPTOR_HEAP_TYPE_RTV, 1, D3D12_DESCRIPTOR_HEAP_FLAG_NONE, 0};
    check(device->CreateDescriptorHeap(&views, IID_PPV_ARGS(&views_)), "create a descriptor heap");
    device->CreateRenderTargetView(drawn.Get(), nullptr, views_->GetCPUDescriptorHandleForHeapStart());
  }

  /// Fills `drawn` with the frame's number as its red, and signals `ready`.
  void draw(UINT frame) {
    check(allocator_->Reset(), "reset the command allocator");
    const float colour[4]{static_cast<float>(frame) / 255, 0, 1, 1};
    submit(drawn.Get(), D3D12_RESOURCE_STATE_RENDER_TARGET,
           [&] { commands_->ClearRenderTargetView(views_->GetCPUDescriptorHandleForHeapStart(), colour, 0, nullptr); });
    check(queue->Signal(ready.Get(), frame), "signal a fence");
  }

  /// Waits for `done` on the queue, copies `result`, and returns its last pixel.
  std::uint32_t take_back(UINT frame) {
    check(queue->Wait(done.Get(), frame), "wait for a fence");
    submit(result.Get(), D3D12_RESOURCE_STATE_COPY_SOURCE, [&] {
      const D3D12_TEXTURE_COPY_LOCATION source{result.Get(), D3D12_TEXTURE_COPY_TYPE_SUBRESOURCE_INDEX, {}};
      D3D12_TEXTURE_COPY_LOCATION target{copy_.Get(), D3D12_TEXTURE_COPY_TYPE_PLACED_FOOTPRINT, {}};
      target.PlacedFootprint.Footprint = {DXGI_FORMAT_R8G8B8A8_UNORM, kWidth, kHeight, 1, kWidth * 4};
      commands_->CopyTextureRegion(&target, 0, 0, 0, &source, nullptr);
    });
    check(queue->Signal(finished_.Get(), frame), "signal a fence");
    check(finished_->SetEventOnCompletion(frame, nullptr), "wait for the queue");

    void* pixels = nullptr;
    check(copy_->Map(0, nullptr, &pixels), "map the copy");
    const std::uint32_t last = static_cast<const std::uint32_t*>(pixels)[kWidth * kHeight - 1];
    copy_->Unmap(0, nullptr);
    return last;
  }

  ComPtr<ID3D12CommandQueue> queue;
  ComPtr<ID3D12Fence> ready, done;
  ComPtr<ID3D12Resource> drawn, result;

 private:
  ComPtr<ID3D12Resource> create(const D3D12_RESOURCE_DESC& description, D3D12_HEAP_TYPE type, D3D12_HEAP_FLAGS flags,
                                D3D12_RESOURCE_STATES state) {
    const D3D12_HEAP_PROPERTIES heap{type, D3D12_CPU_PAGE_PROPERTY_UNKNOWN, D3D12_MEMORY_POOL_UNKNOWN, 0, 0};
    ComPtr<ID3D12Resource> resource;
    check(device_->CreateCommittedResource(&heap, flags, &description, state, nullptr, IID_PPV_ARGS(&resource)),
          "create a resource");
    return resource;
  }

  /// Shared textures are in the COMMON state whenever the other side may use them.
  template <typename Record>
  void submit(ID3D12Resource* texture, D3D12_RESOURCE_STATES state, const Record& record) {
    check(commands_->Reset(allocator_.Get(), nullptr), "reset a command list");
    D3D12_RESOURCE_BARRIER barrier{};
    barrier.Transition = {texture, D3D12_RESOURCE_BARRIER_ALL_SUBRESOURCES, D3D12_RESOURCE_STATE_COMMON, state};
    commands_->ResourceBarrier(1, &barrier);
    record();
    std::swap(barrier.Transition.StateBefore, barrier.Transition.StateAfter);
    commands_->ResourceBarrier(1, &barrier);
    check(commands_->Close(), "close a command list");
    ID3D12CommandList* list = commands_.Get();
    queue->ExecuteCommandLists(1, &list);
  }

  ID3D12Device* device_;
  ComPtr<ID3D12CommandAllocator> allocator_;
  ComPtr<ID3D12GraphicsCommandList> commands_;
  ComPtr<ID3D12Fence> finished_;
  ComPtr<ID3D12Resource> copy_;
  ComPtr<ID3D12DescriptorHeap> views_;
};

/// Beside the queue where the GPU and this build of ONNX Runtime allow it, and else in the primary context.
std::pair<indwell::Device, indwell::Session> load(ID3D12Device* gpu, ID3D12CommandQueue* queue,
                                                  const std::filesystem::path& model) {
  try {
    const indwell::Device device = dx::share_queue(queue);
    return {device, device.load(model)};
  } catch (const indwell::Error& error) {
    if (error.code() != INDWELL_ERROR_UNSUPPORTED) throw;
    std::printf("%s\n", error.what());
    const auto device = indwell::Device::cuda(dx::find_device(gpu));
    return {device, device.load(model)};
  }
}

UINT play(ID3D12Device* gpu, const std::filesystem::path& model) {
  Renderer renderer(gpu);
  const auto loaded = load(gpu, renderer.queue.Get(), model);
  const indwell::Device& device = loaded.first;
  const indwell::Session& session = loaded.second;
  const indwell::Stream stream = device.create_stream();
  const indwell::Texture drawn = dx::import_texture(device, renderer.drawn.Get());
  const indwell::Texture result = dx::import_texture(device, renderer.result.Get());
  indwell::Handover handover = dx::make_handover(device, stream, renderer.ready.Get(), renderer.done.Get());

  const indwell::Tensor x(device.allocate<float>(3 * kHeight * kWidth), {1, 3, kHeight, kWidth});
  const indwell::Tensor y(device.allocate<float>(3 * kHeight * kWidth), {1, 3, kHeight, kWidth});
  session.warm_up(stream, {{"x", x}}, {{"y", y}});

  UINT right = 0;
  for (UINT frame = 1; frame <= kFrames; ++frame) {
    renderer.draw(frame);
    handover.process(frame, [&] {
      indwell::image_to_tensor(stream, drawn, x);
      session.run(stream, {{"x", x}}, {{"y", y}});
      indwell::tensor_to_image(stream, y, result);
    });
    right += renderer.take_back(frame) == (0xff00ff00U | (255 - frame)) ? 1 : 0;
  }
  stream.synchronize();
  return right;
}

}  // namespace

int wmain(int count, wchar_t** arguments) {
  if (count != 2) {
    std::fprintf(stderr, "usage: d3d12_frames negative.onnx\n");
    return 2;
  }
  const ComPtr<ID3D12Device> gpu = open_nvidia_gpu();
  if (gpu.Get() == nullptr) {
    std::fprintf(stderr, "Direct3D 12 sees no NVIDIA GPU\n");
    return 77;  // what test runners take for a skip
  }
  try {
    const UINT right = play(gpu.Get(), arguments[1]);
    std::printf("%u of %u frames right\n", right, kFrames);
    return right == kFrames ? 0 : 1;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
