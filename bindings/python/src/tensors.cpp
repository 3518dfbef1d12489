#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/tuple.h>

#include "bindings.hpp"

namespace {

using indwell::Shape;
using indwell::Stream;
using indwell::Tensor;
using indwell::Type;
using indwell::Value;

using Bytes = nb::ndarray<std::uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using ConstBytes = nb::ndarray<const std::uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

/// Another library's tensor, kept alive through DLPack.
struct Imported {
  nb::ndarray<nb::ro> array;

  [[nodiscard]] bool is_dense() const {
    std::int64_t stride = 1;
    for (std::size_t axis = array.ndim(); axis-- > 0 && array.size() > 0;) {
      if (array.shape(axis) != 1 && array.stride(axis) != stride) return false;
      stride *= static_cast<std::int64_t>(array.shape(axis));
    }
    return true;
  }
};

nb::object export_dlpack(const Tensor& self, std::uint8_t code, int device_type, int device_index, nb::handle owner) {
  const Shape shape = self.shape();
  const std::vector<std::size_t> sizes(shape.begin(), shape.end());
  const nb::dlpack::dtype type{code, static_cast<std::uint8_t>(bits_of(self.type())), 1};
  return nb::ndarray<nb::array_api>(self.buffer().data(), sizes.size(), sizes.data(), owner, nullptr, type, device_type,
                                    device_index)
      .cast(nb::rv_policy::reference);
}

void bind_values(nb::module_& module) {
  nb::class_<Value>(module, "Value")
      .def_static("tensor",
                  [](const ConstBytes& data, int type, const Shape& shape) {
                    return Value::tensor(static_cast<Type>(type), shape,
                                         std::as_bytes(std::span(data.data(), data.size())));
                  })
      .def_static("strings",
                  [](const std::vector<nb::bytes>& items, const Shape& shape) {
                    std::vector<std::string> strings;
                    strings.reserve(items.size());
                    for (const nb::bytes& item : items) strings.emplace_back(item.c_str(), item.size());
                    return Value::strings(strings, shape);
                  })
      .def_static("sequence", [](const std::vector<Value>& items) { return Value::sequence(items); })
      .def_static("map", &Value::map)
      .def_static("none", &Value::none)
      .def("kind", [](const Value& self) { return static_cast<int>(self.kind()); })
      .def("type", [](const Value& self) { return static_cast<int>(self.type()); })
      .def("shape", &Value::shape)
      .def("items", &Value::items)
      .def("data", [](const Value& self) { return nb::bytearray(self.bytes().data(), self.bytes().size()); })
      .def("texts", [](const Value& self) {
        nb::list texts;
        for (const std::string& text : self.read_strings()) texts.append(nb::bytes(text.data(), text.size()));
        return texts;
      });
}

}  // namespace

void bind_tensors(nb::module_& module) {
  nb::class_<Tensor>(module, "Tensor")
      .def_static(
          "on_host",
          [](const ConstBytes& data, int type, const Shape& shape) {
            return Tensor::at(indwell::Memory::kHost, data.data(), static_cast<Type>(type), shape);
          },
          nb::keep_alive<0, 1>())
      .def_static(
          "on_gpu",
          [](std::uintptr_t address, int type, const Shape& shape, nb::handle /*owner*/) {
            return Tensor::at(indwell::Memory::kDevice, reinterpret_cast<void*>(address), static_cast<Type>(type),
                              shape);
          },
          nb::keep_alive<0, 4>())
      .def_static("blank", [](int type, const Shape& shape) { return Tensor::blank(static_cast<Type>(type), shape); })
      .def_static(
          "allocate",
          [](const indwell::Device& device, std::uint64_t size, int type, const Shape& shape) {
            return Tensor(device.allocate(size), static_cast<Type>(type), shape);
          },
          Unlocked())
      .def("type", [](const Tensor& self) { return static_cast<int>(self.type()); })
      .def("shape", &Tensor::shape)
      .def("size_bytes", &Tensor::size_bytes)
      .def("address", [](const Tensor& self) { return reinterpret_cast<std::uintptr_t>(self.buffer().data()); })
      .def(
          "read",
          [](const Tensor& self, const Bytes& into) {
            self.buffer().as<std::uint8_t>().read_into({}, {into.data(), into.size()});
          },
          Unlocked())
      .def(
          "write",
          [](const Tensor& self, const ConstBytes& from) {
            self.buffer().as<std::uint8_t>().write(std::span(from.data(), from.size()));
          },
          Unlocked())
      .def("record_use", [](const Tensor& self, const Stream& stream) { self.buffer().record_use(stream); })
      .def("export", export_dlpack);

  nb::class_<Imported>(module, "Imported")
      .def(nb::init<nb::ndarray<nb::ro>>())
      .def("element",
           [](const Imported& self) {
             const nb::dlpack::dtype type = self.array.dtype();
             return std::tuple<int, int>(type.code, type.bits * type.lanes);
           })
      .def("place",
           [](const Imported& self) {
             const bool on_host = self.array.device_type() == nb::device::cpu::value ||
                                  self.array.device_type() == nb::device::cuda_host::value;
             return std::tuple(reinterpret_cast<std::uintptr_t>(self.array.data()),
                               Shape(self.array.shape_ptr(), self.array.shape_ptr() + self.array.ndim()),
                               on_host ? std::nullopt : std::optional(self.array.device_id()));
           })
      .def("strides",
           [](const Imported& self) {
             return Shape(self.array.stride_ptr(), self.array.stride_ptr() + self.array.ndim());
           })
      .def("is_dense", &Imported::is_dense);

  module.def(
      "borrow",
      [](const indwell::Device& device, std::uintptr_t address, std::uint64_t size, int type, const Shape& shape,
         nb::handle /*owner*/) {
        return Tensor(device.wrap<std::byte>(reinterpret_cast<void*>(address), size), static_cast<Type>(type), shape);
      },
      nb::arg("device"), nb::arg("address"), nb::arg("size"), nb::arg("type"), nb::arg("shape"),
      nb::arg("owner").none(), nb::keep_alive<0, 6>());
  module.def(
      "copy", [](const Tensor& target, const Tensor& source) { target.buffer().copy_from(source.buffer()); },
      Unlocked());

  bind_values(module);
}
