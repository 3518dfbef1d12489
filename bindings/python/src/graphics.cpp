#include <nanobind/stl/optional.h>
#include <nanobind/stl/tuple.h>

#include "bindings.hpp"

namespace {

using indwell::Device;
using indwell::Semaphore;
using indwell::Stream;
using indwell::Tensor;
using indwell::Texture;
using indwell::TextureFormat;

/// A kind, and a descriptor or a Win32 handle.
using Handle = std::tuple<int, std::intptr_t>;
using Memory = std::tuple<Handle, std::uint64_t, std::uint64_t, bool>;
using Info = std::tuple<std::uint32_t, std::uint32_t, int, int, std::uint64_t, std::uint32_t, bool>;

indwell_handle handle_of(const Handle& handle) {
  const auto [kind, value] = handle;
  return {kind, std::in_range<std::int32_t>(value) ? static_cast<std::int32_t>(value) : -1,
          reinterpret_cast<void*>(value)};
}

indwell::ExternalMemory memory_of(const Memory& memory) {
  const auto& [handle, size, offset, dedicated] = memory;
  return {handle_of(handle), size, offset, dedicated};
}

indwell::TextureInfo info_of(const Info& info) {
  const auto [width, height, format, tiling, pitch, levels, render_target] = info;
  return {width, height, TextureFormat{format}, indwell::Tiling{tiling}, pitch, levels, render_target};
}

void bind_textures(nb::module_& module) {
  nb::class_<Texture>(module, "Texture")
      .def_static(
          "imported",
          [](const Device& device, const Memory& memory, const Info& info) {
            return import_texture(device, memory_of(memory), info_of(info));
          },
          Unlocked())
      .def_static(
          "from_cuda_array",
          [](const Device& device, std::uintptr_t array, int format) {
            return texture_from_cuda_array(device, reinterpret_cast<void*>(array), TextureFormat{format});
          },
          Unlocked())
      .def_static(
          "from_gl_texture",
          [](const Device& device, std::uint32_t name, std::uint32_t target, int format) {
            return texture_from_gl_texture(device, name, target, TextureFormat{format});
          },
          Unlocked())
      .def_static(
          "from_gl_buffer",
          [](const Device& device, std::uint32_t name, const Info& info, std::uint64_t offset) {
            return texture_from_gl_buffer(device, name, info_of(info), offset);
          },
          Unlocked())
      .def_static(
          "from_d3d11",
          [](const Device& device, std::uintptr_t texture, int format, std::uint32_t layer) {
            return texture_from_d3d11(device, reinterpret_cast<void*>(texture), TextureFormat{format}, layer);
          },
          Unlocked())
      .def("info",
           [](const Texture& self) {
             const indwell::TextureInfo info = self.info();
             return std::tuple(info.width, info.height, static_cast<int>(info.format));
           })
      .def(
          "copy_to",
          [](const Texture& self, const Stream& stream, const Tensor& target) {
            self.copy_to(stream, target.buffer());
          },
          Unlocked())
      .def(
          "copy_from",
          [](const Texture& self, const Stream& stream, const Tensor& source) {
            self.copy_from(stream, source.buffer());
          },
          Unlocked());
}

template <std::size_t kSize>
std::span<const std::uint8_t, kSize> identity_in(const nb::bytes& bytes) {
  if (bytes.size() != kSize) throw nb::value_error("a UUID has 16 bytes, and a LUID 8");
  return std::span<const std::uint8_t, kSize>(static_cast<const std::uint8_t*>(bytes.data()), kSize);
}

}  // namespace

void bind_graphics(nb::module_& module) {
  bind_textures(module);
  nb::class_<Semaphore>(module, "Semaphore")
      .def_static(
          "imported",
          [](const Device& device, const Handle& handle) { return import_semaphore(device, handle_of(handle)); },
          Unlocked())
      .def(
          "wait",
          [](const Semaphore& self, const Stream& stream, std::uint64_t value, bool later) {
            self.wait(stream, value, later ? indwell::Signalled::kLater : indwell::Signalled::kAlready);
          },
          Unlocked())
      .def("signal", &Semaphore::signal, Unlocked())
      .def("mark_submitted", &Semaphore::mark_submitted);
  module.def(
      "import_tensor",
      [](const Device& device, const Memory& memory, std::uint64_t size, int type, const indwell::Shape& shape) {
        return Tensor(import_buffer(device, memory_of(memory), size), static_cast<indwell::Type>(type), shape);
      },
      Unlocked());
  module.def("handle_kinds", [](const Device& device) { return graphics_support(device).handle_kinds; });
  module.def("find_device_by_uuid",
             [](const nb::bytes& uuid) { return indwell::find_device_by_uuid(identity_in<16>(uuid)); });
  module.def("find_device_by_luid",
             [](const nb::bytes& luid) { return indwell::find_device_by_luid(identity_in<8>(luid)); });
}
