#include "ort/values.hpp"

#include <algorithm>
#include <protozero/pbf_writer.hpp>

#include "core/error.hpp"
#include "ort/allocator.hpp"
#include "ort/element_types.hpp"
#include "ort/runtime.hpp"

namespace iw::ort {
namespace {

/// Calls a function whose last parameter receives its result.
template <typename T, typename Function, typename... Args>
T ask(Function function, Args... arguments) {
  T result{};
  check(function(arguments..., &result), INDWELL_ERROR_UNSUPPORTED);
  return result;
}

Owned<OrtValue> own(OrtValue* value) {
  return {value, api().ReleaseValue};
}

OrtAllocator* host_allocator() {
  return ask<OrtAllocator*>(api().GetAllocatorWithDefaultOptions);
}

indwell_type element_type(const OrtTensorTypeAndShapeInfo* tensor) {
  return from_reported(ask<ONNXTensorElementDataType>(api().GetTensorElementType, tensor));
}

indwell_type innermost_type(const OrtTypeInfo& type) {
  const OrtApi& ort = api();
  OrtTypeInfo* inner = nullptr;
  switch (ask<ONNXType>(ort.GetOnnxTypeFromTypeInfo, &type)) {
    case ONNX_TYPE_TENSOR:
      return element_type(ask<const OrtTensorTypeAndShapeInfo*>(ort.CastTypeInfoToTensorInfo, &type));
    case ONNX_TYPE_SEQUENCE:
      check(ort.GetSequenceElementType(ask<const OrtSequenceTypeInfo*>(ort.CastTypeInfoToSequenceTypeInfo, &type),
                                       &inner));
      break;
    case ONNX_TYPE_MAP:
      check(ort.GetMapValueType(ask<const OrtMapTypeInfo*>(ort.CastTypeInfoToMapTypeInfo, &type), &inner));
      break;
    case ONNX_TYPE_OPTIONAL:
      check(ort.GetOptionalContainedTypeInfo(ask<const OrtOptionalTypeInfo*>(ort.CastTypeInfoToOptionalTypeInfo, &type),
                                             &inner));
      break;
    default:
      return INDWELL_TYPE_UNDEFINED;
  }
  return innermost_type(*Owned<OrtTypeInfo>(inner, ort.ReleaseTypeInfo));
}

/// A model whose only node is `s = SequenceEmpty<dtype = type>()`. The numbers are onnx.proto's.
std::string empty_sequence_model(indwell_type type) {
  using protozero::pbf_writer;
  std::string bytes;
  pbf_writer model(bytes);
  model.add_int64(1, 8);                  // ir_version
  pbf_writer(model, 8).add_int64(2, 13);  // opset_import.version
  {
    pbf_writer graph(model, 7);
    pbf_writer(graph, 12).add_string(1, "s");  // output.name
    pbf_writer node(graph, 1);
    node.add_string(2, "s");
    node.add_string(4, "SequenceEmpty");
    pbf_writer attribute(node, 5);
    attribute.add_string(1, "dtype");
    attribute.add_int64(3, type);
    attribute.add_int32(20, 2);  // type: INT
  }
  return bytes;
}

/// ONNX Runtime's C interface cannot make a sequence of no items, but its operators can.
Owned<OrtValue> empty_sequence(indwell_type type) {
  const OrtApi& ort = api();
  const Owned<OrtSessionOptions> options(ask<OrtSessionOptions*>(ort.CreateSessionOptions), ort.ReleaseSessionOptions);
  check(ort.SetIntraOpNumThreads(options.get(), 1));
  check(ort.SetSessionLogSeverityLevel(options.get(), ORT_LOGGING_LEVEL_FATAL));
  const std::string model = empty_sequence_model(type);
  const Owned<OrtSession> session(
      ask<OrtSession*>(ort.CreateSessionFromArray, &environment(), model.data(), model.size(), options.get()),
      ort.ReleaseSession);
  const char* const name = "s";
  return own(ask<OrtValue*>(ort.Run, session.get(), nullptr, nullptr, nullptr, 0, &name, 1));
}

Owned<OrtValue> to_native_tensor(const Value& value) {
  const OrtApi& ort = api();
  const auto shape = value.shape.dimensions();
  if (value.type != INDWELL_TYPE_STRING && !value.data.empty()) {
    return own(ask<OrtValue*>(ort.CreateTensorWithDataAsOrtValue, &memory_info(HeapKind::kCpu, 0),
                              const_cast<std::byte*>(value.data.data()), value.data.size(), shape.data(), shape.size(),
                              to_accepted(value.type)));
  }
  auto tensor = own(ask<OrtValue*>(ort.CreateTensorAsOrtValue, host_allocator(), shape.data(), shape.size(),
                                   to_accepted(value.type)));
  for (std::uint64_t i = 0; i < value.count; ++i) {
    const std::string_view text = value.text(i);
    std::ranges::copy(text, ask<char*>(ort.GetResizedStringTensorElementBuffer, tensor.get(), i, text.size()));
  }
  return tensor;
}

ValuePtr from_native_tensor(OrtValue* value) {
  const OrtApi& ort = api();
  const Owned<OrtTensorTypeAndShapeInfo> info(ask<OrtTensorTypeAndShapeInfo*>(ort.GetTensorTypeAndShape, value),
                                              ort.ReleaseTensorTypeAndShapeInfo);
  std::vector<std::int64_t> shape(ask<std::size_t>(ort.GetDimensionsCount, info.get()));
  check(ort.GetDimensions(info.get(), shape.data(), shape.size()));
  const indwell_type type = element_type(info.get());
  if (type != INDWELL_TYPE_STRING) {
    const std::uint64_t size = byte_size(type, shape);
    if (size > 0 && is_device_memory(*ask<const OrtMemoryInfo*>(ort.GetTensorMemoryInfo, value))) {
      fail(INDWELL_ERROR_UNSUPPORTED, "ONNX Runtime left a part of a value on the GPU. Load this model on the CPU");
    }
    return Value::tensor(type, Shape(shape),
                         {static_cast<const std::byte*>(ask<void*>(ort.GetTensorMutableData, value)), size});
  }
  std::string bytes(ask<std::size_t>(ort.GetStringTensorDataLength, value), '\0');
  std::vector<std::size_t> starts(ask<std::size_t>(ort.GetTensorShapeElementCount, info.get()));
  check(ort.GetStringTensorContent(value, bytes.data(), bytes.size(), starts.data(), starts.size()));
  starts.push_back(bytes.size());
  std::vector<std::string_view> texts;
  for (std::size_t i = 1; i < starts.size(); ++i)
    texts.emplace_back(bytes.data() + starts[i - 1], starts[i] - starts[i - 1]);
  return Value::strings(Shape(shape), texts);
}

}  // namespace

void read_container_type(const OrtTypeInfo& type, Port& port) {
  const auto kind = ask<ONNXType>(api().GetOnnxTypeFromTypeInfo, &type);
  if (kind != ONNX_TYPE_SEQUENCE && kind != ONNX_TYPE_MAP && kind != ONNX_TYPE_OPTIONAL) return;
  port.kind = kind == ONNX_TYPE_SEQUENCE ? INDWELL_VALUE_SEQUENCE
              : kind == ONNX_TYPE_MAP    ? INDWELL_VALUE_MAP
                                         : INDWELL_VALUE_OPTIONAL;
  port.type = innermost_type(type);
  port.ranked = false;
}

Owned<OrtValue> to_native(const Value& value, indwell_type type) {
  if (value.kind == INDWELL_VALUE_OPTIONAL) return own(nullptr);
  if (value.kind == INDWELL_VALUE_TENSOR) return to_native_tensor(value);
  if (value.items.empty()) return empty_sequence(type);
  std::vector<Owned<OrtValue>> owners;
  std::vector<const OrtValue*> items;
  items.reserve(value.items.size());
  for (const ValuePtr& item : value.items) items.push_back(owners.emplace_back(to_native(*item, type)).get());
  return own(ask<OrtValue*>(api().CreateValue, items.data(), items.size(),
                            value.kind == INDWELL_VALUE_MAP ? ONNX_TYPE_MAP : ONNX_TYPE_SEQUENCE));
}

ValuePtr from_native(OrtValue* value) {
  const OrtApi& ort = api();
  if (value == nullptr || ask<int>(ort.HasValue, value) == 0) return Value::none();
  const auto kind = ask<ONNXType>(ort.GetValueType, value);
  if (kind == ONNX_TYPE_TENSOR) return from_native_tensor(value);
  std::vector<ValuePtr> items(ask<std::size_t>(ort.GetValueCount, value));
  for (std::size_t i = 0; i < items.size(); ++i) {
    items[i] = from_native(own(ask<OrtValue*>(ort.GetValue, value, static_cast<int>(i), host_allocator())).get());
  }
  return kind == ONNX_TYPE_MAP ? Value::map(items.at(0), items.at(1)) : Value::sequence(std::move(items));
}

}  // namespace iw::ort
