#include "ort/model_info.hpp"

#include <algorithm>
#include <span>
#include <string_view>

#include "core/element_type.hpp"
#include "core/error.hpp"
#include "ort/allocator.hpp"
#include "ort/element_types.hpp"
#include "ort/environment.hpp"
#include "ort/rewrite_model.hpp"
#include "ort/runtime.hpp"
#include "ort/values.hpp"

namespace iw::ort {
namespace {

OrtAllocator* text_allocator() {
  OrtAllocator* allocator = nullptr;
  check(api().GetAllocatorWithDefaultOptions(&allocator));
  return allocator;
}

/// Calls a function whose last two parameters are an allocator and the text to fill.
template <typename Function, typename... Args>
std::string text_from(Function function, Args... arguments) {
  OrtAllocator* allocator = text_allocator();
  char* data = nullptr;
  check(function(arguments..., allocator, &data));
  std::string text = data != nullptr ? data : "";
  allocator->Free(allocator, data);
  return text;
}

void read_tensor_type(const OrtTypeInfo& type, Port& port) {
  const OrtTensorTypeAndShapeInfo* tensor = nullptr;
  check(api().CastTypeInfoToTensorInfo(&type, &tensor));
  ONNXTensorElementDataType element{};
  check(api().GetTensorElementType(tensor, &element));
  port.type = from_reported(element);
  std::size_t rank = 0;
  check(api().GetDimensionsCount(tensor, &rank));
  port.shape.resize(rank);
  check(api().GetDimensions(tensor, port.shape.data(), rank));
  for (std::int64_t& dimension : port.shape) dimension = std::max<std::int64_t>(dimension, -1);
  std::vector<const char*> names(rank);
  check(api().GetSymbolicDimensions(tensor, names.data(), rank));
  port.dimension_names.assign(names.begin(), names.end());
  port.ranked = rank > 0 || api().TensorTypeAndShape_HasShape(tensor);
}

const char* unsupported_kind(ONNXType kind, const Port& port) {
  if (kind != ONNX_TYPE_TENSOR && port.kind == INDWELL_VALUE_TENSOR) return "a sparse or opaque value";
  return type_bits(port.type) == 0 && port.type != INDWELL_TYPE_STRING ? "of an unknown element type" : nullptr;
}

struct Side {
  const char* noun;
  decltype(OrtApi::SessionGetInputCount) count;
  decltype(OrtApi::SessionGetInputName) name;
  decltype(OrtApi::SessionGetInputTypeInfo) type;
  decltype(OrtApi::SessionGetMemoryInfoForInputs) memory;
};

std::vector<Port> read_ports(const OrtSession& session, const Side& side, const std::string& label, bool on_gpu) {
  std::size_t count = 0;
  check(side.count(&session, &count));
  std::vector<Port> ports(count);
  // Fails for some odd outputs. Runs look at where each output really is, so only a copy is lost by assuming the GPU.
  std::vector<const OrtMemoryInfo*> places(count);
  const bool placed =
      on_gpu && count > 0 && !Owned<OrtStatus>(side.memory(&session, places.data(), count), api().ReleaseStatus);

  for (std::size_t i = 0; i < count; ++i) {
    Port& port = ports[i];
    port.name = text_from(side.name, &session, i);
    OrtTypeInfo* type = nullptr;
    check(side.type(&session, i, &type));
    const Owned<OrtTypeInfo> owner(type, api().ReleaseTypeInfo);
    ONNXType kind = ONNX_TYPE_UNKNOWN;
    check(api().GetOnnxTypeFromTypeInfo(type, &kind));
    if (kind == ONNX_TYPE_TENSOR) read_tensor_type(*type, port);
    read_container_type(*type, port);
    if (const char* what = unsupported_kind(kind, port)) {
      fail(INDWELL_ERROR_UNSUPPORTED, "{} '{}' of {} is {}, which indwell cannot bind", side.noun, port.name, label,
           what);
    }
    for (const std::string& name : port.dimension_names) port.dimension_name_pointers.push_back(name.c_str());
    port.on_host = placed && places[i] != nullptr && !is_device_memory(*places[i]);
  }
  return ports;
}

void read_metadata(const OrtSession& session, ModelInfo& info) {
  OrtModelMetadata* metadata = nullptr;
  check(api().SessionGetModelMetadata(&session, &metadata));
  const Owned<OrtModelMetadata> owner(metadata, api().ReleaseModelMetadata);
  info.producer = text_from(api().ModelMetadataGetProducerName, metadata);
  info.graph_name = text_from(api().ModelMetadataGetGraphName, metadata);
  info.domain = text_from(api().ModelMetadataGetDomain, metadata);
  info.description = text_from(api().ModelMetadataGetDescription, metadata);
  check(api().ModelMetadataGetVersion(metadata, &info.version));

  OrtAllocator* allocator = text_allocator();
  char** keys = nullptr;
  std::int64_t count = 0;
  check(api().ModelMetadataGetCustomMetadataMapKeys(metadata, allocator, &keys, &count));
  for (char* key : std::span(keys, static_cast<std::size_t>(count))) {
    info.metadata[key] = text_from([&](OrtAllocator* from, char** value) {
      return api().ModelMetadataLookupCustomMetadataMap(metadata, from, key, value);
    });
    allocator->Free(allocator, key);
  }
  allocator->Free(allocator, static_cast<void*>(keys));
}

void read_nodes(const OrtSession& session, const model::Survey& survey, bool on_gpu, ModelInfo& info) {
  const OrtEpAssignedSubgraph* const* parts = nullptr;
  std::size_t part_count = 0;
  check(api().Session_GetEpGraphAssignmentInfo(&session, &parts, &part_count));
  for (const OrtEpAssignedSubgraph* part : std::span(parts, part_count)) {
    const char* provider = nullptr;
    check(api().EpAssignedSubgraph_GetEpName(part, &provider));
    const bool left_on_cpu = on_gpu && std::string_view(provider) == "CPUExecutionProvider";
    const OrtEpAssignedNode* const* nodes = nullptr;
    std::size_t node_count = 0;
    check(api().EpAssignedSubgraph_GetNodes(part, &nodes, &node_count));
    for (const OrtEpAssignedNode* node : std::span(nodes, node_count)) {
      const char* name = nullptr;
      const char* type = nullptr;
      check(api().EpAssignedNode_GetName(node, &name));
      check(api().EpAssignedNode_GetOperatorType(node, &type));
      info.operators.emplace(type);
      if (left_on_cpu && !survey.is_shape_node(name, type)) info.cpu_nodes.push_back({name, type});
    }
  }
}

}  // namespace

void restore_declared_shapes(std::vector<Port>& outputs, const model::Source& source) {
  const Values declared = read_declared(source);
  for (Port& port : outputs) {
    const auto found = declared.find(port.name);
    if (found == declared.end() || !found->second.ranked) continue;
    const onnx::Declaration& said = found->second;
    if (!port.ranked) {
      port.ranked = true;
      port.shape.assign(said.dims.size(), -1);
      port.dimension_names.assign(said.dims.size(), "");
    }
    for (std::size_t axis = 0; axis < said.dims.size() && said.dims.size() == port.shape.size(); ++axis) {
      if (port.shape[axis] >= 0) continue;
      // An inferred name is that of an input's open axis.
      if (port.dimension_names[axis].empty()) port.shape[axis] = said.dims[axis];
      if (!said.dim_names[axis].empty()) port.dimension_names[axis] = said.dim_names[axis];
    }
    port.dimension_name_pointers.clear();
    for (const std::string& name : port.dimension_names) port.dimension_name_pointers.push_back(name.c_str());
  }
}

ModelInfo read_model_info(const OrtSession& session, const model::Source& source, bool on_gpu) {
  const OrtApi& ort = api();
  const model::Survey& survey = source.survey();
  ModelInfo info;
  info.label = source.label();
  info.ir_version = survey.ir_version;
  info.opsets = survey.opsets;
  info.inputs = read_ports(session,
                           {"input", ort.SessionGetInputCount, ort.SessionGetInputName, ort.SessionGetInputTypeInfo,
                            ort.SessionGetMemoryInfoForInputs},
                           info.label, on_gpu);
  info.outputs = read_ports(session,
                            {"output", ort.SessionGetOutputCount, ort.SessionGetOutputName,
                             ort.SessionGetOutputTypeInfo, ort.SessionGetMemoryInfoForOutputs},
                            info.label, on_gpu);
  for (Port& input : info.inputs) {
    input.unread = survey.unread_inputs.contains(input.name);
    input.on_host = input.on_host && !input.unread;
  }
  for (Port& output : info.outputs) {
    const auto input = std::ranges::find(info.inputs, output.name, &Port::name);
    if (input == info.inputs.end()) continue;
    output.wired_to = static_cast<std::size_t>(input - info.inputs.begin());
    output.on_host = false;
  }
  for (auto* ports : {&info.inputs, &info.outputs}) {
    for (Port& port : *ports) {
      if (!port.takes_value()) continue;
      port.on_host = on_gpu;
      port.wired_to.reset();  // ONNX Runtime hands the input back itself
      info.has_value_ports = true;
    }
  }
  read_metadata(session, info);
  read_nodes(session, survey, on_gpu, info);
  return info;
}

}  // namespace iw::ort
