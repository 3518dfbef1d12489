#include "fuse/write.hpp"

#include <algorithm>
#include <optional>
#include <protozero/pbf_writer.hpp>
#include <utility>

#include "model/fields.hpp"

namespace iw::fuse {
namespace {

using namespace model;  // NOLINT(google-build-using-namespace)
using cuda::conv::Size;
using protozero::pbf_writer;

constexpr std::size_t kLargestMessage = (std::size_t{1} << 31U) - (std::size_t{1} << 20U);
constexpr std::uint32_t kRawData = 9, kAttributeType = 20, kIntegerAttribute = 2;

void add(pbf_writer& message, std::uint32_t number, std::string_view bytes) {
  message.add_bytes(number, bytes.data(), bytes.size());
}

const char* kind_name(const Layer& layer) {
  switch (layer.kind) {
    case Kind::kConvolution:
      return layer.transposed ? "transposed convolution" : "convolution";
    case Kind::kDepthwise:
      return "depthwise convolution";
    case Kind::kPooledConvolution:
      return "pooled convolution";
    case Kind::kBilinear:
      return "resize";
    case Kind::kMap:
      return "element-wise";
    default:
      return "pool";
  }
}

/// A size that the model fixes. ONNX Runtime cannot infer through fused nodes, yet folds much that depends on sizes.
struct FixedSize {
  Size size;
  bool open_batch = false;
};

class Writer {
 public:
  Writer(const Graph& graph, const ConstantTable& constants, Network& network, bool tf32)
      : graph_(graph),
        constants_(constants),
        network_(network),
        tf32_(tf32),
        imported_(network.values.size()),
        sizes_(network.values.size()),
        reported_(graph.nodes.size()) {}

  Rewrite run() {
    bytes_.reserve(expected_size());
    for_each_field(graph_.model, [&](const Field& field) {
      if (field.number != model_field::kGraph) bytes_ += field.encoded;
    });
    write_opset();
    // The graph is written in place, since it holds the weights. Its length is filled in later, padded to five bytes.
    bytes_ += static_cast<char>(model_field::kGraph << 3U | 2U);
    const std::size_t length_at = bytes_.size();
    bytes_.append(5, '\0');
    auto step = network_.steps.begin();
    for (std::size_t position = 0; position < graph_.nodes.size(); ++position) {
      if (network_.kept_nodes[position]) bytes_ += graph_.nodes[position].encoded;
      for (; step != network_.steps.end() && step->position == position; ++step) {
        if (step->live) write_step(*step);
      }
    }
    copy_rest_of_graph();
    if (bytes_.size() > kLargestMessage) throw Declined("the fused model would exceed 2 GiB");
    const std::size_t length = bytes_.size() - length_at - 5;
    for (std::size_t i = 0; i < 5; ++i)
      bytes_[length_at + i] = static_cast<char>((length >> 7 * i & 0x7FU) | (i < 4 ? 0x80U : 0U));
    result_.model = std::move(bytes_);
    return std::move(result_);
  }

 private:
  [[nodiscard]] std::size_t expected_size() const {
    std::size_t size = graph_.model.size();
    for (const Step& step : network_.steps) size += step.constants.weights.size() * sizeof(float);
    return size;
  }

  void write_opset() {
    pbf_writer model(bytes_);
    pbf_writer opset(model, model_field::kOpset);
    add(opset, opset_field::kDomain, kFusedDomain);
    opset.add_int64(opset_field::kVersion, 1);
  }

  static std::string inner_name(int value) { return format("{}/{}", kFusedDomain, value); }

  void write_step(Step& step) {
    std::vector<int> inputs;
    step.for_each_operand([&](Operand& operand) {
      const auto found = std::ranges::find(inputs, operand.input);
      const int index = static_cast<int>(found - inputs.begin());
      if (found == inputs.end()) inputs.push_back(operand.input);
      operand.input = index;
    });
    Layer& layer = step.layer;
    std::vector<std::string> names;
    for (const int input : inputs) {
      if (network_.values[input].step < 0 && !imported_[input]) import(input);
      layer.inputs.push_back({network_.values[input].channels});
      names.push_back(inner_name(input));
    }
    const Value& output = network_.values[step.output];
    layer.tf32 = tf32_ && !layer.half;
    layer.activation = step.formula.activation();
    layer.output.planar = output.reads == 0;
    const std::string packed = pack(layer, step.constants);
    step.constants = {};
    sizes_[step.output] = fixed_size(layer, inputs);
    write_node(layer, packed, names, layer.output.planar ? std::string(output.name) : inner_name(step.output),
               {kind_name(layer), std::string(output.name), replaced_operators(step)});
    if (output.exported && !layer.output.planar) change_layout(step.output, false);
    if (output.exported && !graph_.declared_types.contains(output.name)) declare(step.output);
  }

  void import(int id) {
    imported_[id] = true;
    const Integers shape = graph_.declared_shape(network_.values[id].name);
    const auto fixed = [&](std::size_t axis) { return shape[axis] > 0 && shape[axis] < (1 << 20); };
    if (shape.size() == 4 && fixed(2) && fixed(3))
      sizes_[id] = {{fixed(0) ? shape[0] : 1, shape[2], shape[3]}, !fixed(0)};
    change_layout(id, true);
  }

  void change_layout(int id, bool inwards) {
    const Value& value = network_.values[id];
    const Layer layer{.half = value.half,
                      .inputs = {{value.channels, inwards}},
                      .output = {value.channels, !inwards},
                      .terms = {{.value = {0}, .channels = value.channels}}};
    const std::string outer(value.name);
    write_node(layer, "", {inwards ? outer : inner_name(id)}, inwards ? inner_name(id) : outer, {"layout", outer});
  }

  [[nodiscard]] std::optional<FixedSize> fixed_size(const Layer& layer, const std::vector<int>& inputs) const {
    std::vector<Size> sizes;
    bool open_batch = false;
    for (const int input : inputs) {
      if (!sizes_[input]) return std::nullopt;
      sizes.push_back(sizes_[input]->size);
      open_batch |= sizes_[input]->open_batch;
    }
    try {
      return FixedSize{output_size(layer, sizes), open_batch};
    } catch (const Error&) {
      return std::nullopt;  // a run will say so
    }
  }

  /// Walks back from the step's own node to the nodes that something else has accounted for.
  std::vector<std::string> replaced_operators(const Step& step) {
    std::vector<std::size_t> found;
    std::vector<std::size_t> pending{step.position};
    while (!pending.empty()) {
      const std::size_t position = pending.back();
      pending.pop_back();
      const Node& node = graph_.nodes[position];
      if (reported_[position] || network_.kept_nodes[position] || constants_.contains(node.outputs.front())) continue;
      reported_[position] = true;
      found.push_back(position);
      for (const std::string_view name : node.inputs) {
        if (const Node* before = graph_.producer(name)) pending.push_back(before - graph_.nodes.data());
      }
    }
    std::ranges::sort(found);
    std::vector<std::string> operators;
    for (const std::size_t position : found) {
      operators.emplace_back(graph_.nodes[position].op);
      if (operators.back().starts_with("Conv")) ++result_.report.fused_convolutions;
    }
    return operators;
  }

  void write_node(const Layer& layer, const std::string& packed, const std::vector<std::string>& inputs,
                  const std::string& output, LayerReport report) {
    const std::size_t index = result_.layers.size();
    const std::string constants =
        packed.empty() ? format("{}/none", kFusedDomain) : format("{}/constants/{}", kFusedDomain, index);
    if (!packed.empty()) {
      write_initializer(constants, packed);
    } else if (!std::exchange(wrote_placeholder_, true)) {
      write_initializer(constants, std::string(cuda::conv::kChunkBytes, '\0'));
    }
    pbf_writer graph(bytes_);
    pbf_writer node(graph, graph_field::kNode);
    add(node, node_field::kInput, constants);
    for (const std::string& input : inputs) add(node, node_field::kInput, input);
    add(node, node_field::kOutput, output);
    add(node, node_field::kName, format("{}/{} ({} for {})", kFusedDomain, index, report.kind, report.output));
    add(node, node_field::kOperator, layer.half ? kHalfOperator : kFloatOperator);
    add(node, node_field::kDomain, kFusedDomain);
    pbf_writer attribute(node, node_field::kAttribute);
    add(attribute, attribute_field::kName, kLayerAttribute);
    attribute.add_uint64(attribute_field::kInteger, index);
    attribute.add_uint32(kAttributeType, kIntegerAttribute);
    result_.layers.push_back(layer);
    result_.report.layers.push_back(std::move(report));
  }

  void write_initializer(const std::string& name, const std::string& bytes) {
    pbf_writer graph(bytes_);
    pbf_writer tensor(graph, graph_field::kInitializer);
    tensor.add_uint64(tensor_field::kDimensions, bytes.size());
    tensor.add_uint32(tensor_field::kType, static_cast<std::uint32_t>(ElementType::kUint8));
    add(tensor, tensor_field::kName, name);
    add(tensor, kRawData, bytes);
  }

  void declare(int id) {
    const Value& value = network_.values[id];
    const FixedSize fixed = sizes_[id].value_or(FixedSize{{-1, value.pooled ? 1 : -1, value.pooled ? 1 : -1}});
    pbf_writer graph(bytes_);
    pbf_writer info(graph, graph_field::kValueInfo);
    add(info, value_field::kName, value.name);
    pbf_writer type(info, value_field::kType);
    pbf_writer tensor(type, type_field::kTensor);
    tensor.add_uint32(type_field::kTensorElement,
                      static_cast<std::uint32_t>(value.half ? ElementType::kHalf : ElementType::kFloat));
    pbf_writer shape(tensor, type_field::kTensorShape);
    for (const std::int64_t length : {fixed.open_batch ? -1 : fixed.size.images, std::int64_t{value.channels},
                                      fixed.size.height, fixed.size.width}) {
      std::string dimension;
      if (length >= 0) pbf_writer(dimension).add_int64(1, length);
      add(shape, 1, dimension);
    }
  }

  void copy_rest_of_graph() {
    for_each_field(graph_.body, [&](const Field& field) {
      if (field.number == graph_field::kNode) return;
      if (field.number == graph_field::kInitializer || field.number == graph_field::kInput) {
        const std::uint32_t key = field.number == graph_field::kInput ? value_field::kName : tensor_field::kName;
        const std::string_view name = last_field(field.bytes, key).bytes;
        if (graph_.initializers.contains(name) && !network_.wanted.contains(name)) return;
      }
      bytes_ += field.encoded;
    });
  }

  const Graph& graph_;
  const ConstantTable& constants_;
  Network& network_;
  bool tf32_;
  std::vector<bool> imported_;
  std::vector<std::optional<FixedSize>> sizes_;
  std::vector<bool> reported_;
  bool wrote_placeholder_ = false;
  std::string bytes_;
  Rewrite result_;
};

}  // namespace

Rewrite write(const Graph& graph, const ConstantTable& constants, Network& network, bool tf32) {
  return Writer(graph, constants, network, tf32).run();
}

}  // namespace iw::fuse
