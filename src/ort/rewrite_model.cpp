#include "ort/rewrite_model.hpp"

#include <protozero/pbf_writer.hpp>

#include "model/file_kind.hpp"
#include "onnx/tensors.hpp"
#include "ort/regions.hpp"

namespace iw::ort {
namespace {

using namespace model;  // NOLINT(google-build-using-namespace): the fields' numbers
using protozero::pbf_writer;

constexpr std::uint32_t kFunctionValueInfo = 12;

template <typename Work>
auto unless_damaged(const Source& source, Work work) {
  try {
    return work(as_text(source.bytes()));
  } catch (const protozero::exception&) {
    fail(INDWELL_ERROR_INVALID_MODEL, "{} cannot be loaded: it is damaged. Download or export it again",
         source.label());
  }
}

/// Writes in place, since messages hold the weights, and copies what it does not change as it was encoded.
class Writer {
 public:
  explicit Writer(const Partition* partition) : partition_(partition) {}

  std::string run(std::string_view model) {
    bytes_.reserve(model.size() + model.size() / 16);
    for_each_field(model, [&](const Field& field) {
      if (field.number == model_field::kGraph)
        return rewrite(field, [&](const Field& each) { in_main_graph(each); }, [&] { add_regions(); });
      if (field.number == model_field::kFunction) return rewrite(field, [&](const Field& each) { in_function(each); });
      bytes_ += field.encoded;
    });
    if (partition_ != nullptr) {
      nest(model_field::kOpset, [&] {
        add(opset_field::kDomain, kRegionDomain);
        pbf_writer(bytes_).add_int64(opset_field::kVersion, 1);
      });
    }
    return std::move(bytes_);
  }

 private:
  void add(std::uint32_t number, const std::string& text) { pbf_writer(bytes_).add_string(number, text); }

  /// Unlike protozero's own nesting, this keeps a message that is empty.
  template <typename Fill>
  void nest(std::uint32_t number, const Fill& fill) {
    protozero::write_varint(std::back_inserter(bytes_), number << 3U | 2U);
    const std::size_t start = bytes_.size();
    fill();
    std::string length;
    protozero::write_varint(std::back_inserter(length), bytes_.size() - start);
    bytes_.insert(start, length);
  }

  void rewrite(
      const Field& message, const std::function<void(const Field&)>& each, const std::function<void()>& last = [] {}) {
    if (message.bytes.empty()) {
      bytes_ += message.encoded;
      return;
    }
    nest(message.number, [&] {
      for_each_field(message.bytes, each);
      last();
    });
  }

  /// Rewrites the fields that `path` leads to, from the message's own on.
  void rewrite_at(const Field& message, std::span<const std::uint32_t> path,
                  const std::function<void(const Field&)>& change) {
    if (path.empty()) return change(message);
    rewrite(message, [&](const Field& field) {
      if (field.number == path.front()) return rewrite_at(field, path.subspan(1), change);
      bytes_ += field.encoded;
    });
  }

  /// ONNX Runtime needs the ranks of a subgraph's ports.
  void forget_sizes(const Field& value, bool keeps_rank) {
    rewrite_at(value, std::array{value_field::kType, type_field::kTensor, type_field::kTensorShape},
               [&](const Field& shape) {
                 if (keeps_rank) rewrite(shape, [&](const Field& dimension) { nest(dimension.number, [] {}); });
               });
  }

  void declare(std::uint32_t number, const onnx::Declaration& value) {
    const auto shape = [&] {
      for (const std::int64_t size : value.dims) {
        nest(1, [&] {
          if (size >= 0) pbf_writer(bytes_).add_int64(type_field::kDimensionValue, size);
        });
      }
    };
    const auto tensor = [&] {
      pbf_writer(bytes_).add_int32(type_field::kTensorElement, value.type);
      nest(type_field::kTensorShape, shape);
    };
    nest(number, [&] {
      add(value_field::kName, value.name);
      nest(value_field::kType, [&] { nest(type_field::kTensor, tensor); });
    });
  }

  void node(const Field& message, int depth) {
    check_depth(depth);
    // When a Loop makes no trip, only its body's outputs say what shape its empty results have.
    const bool is_loop = last_field(message.bytes, node_field::kOperator).bytes == "Loop";
    rewrite_at(message, std::array{node_field::kAttribute, attribute_field::kGraph}, [&](const Field& graph) {
      rewrite(graph, [&](const Field& field) {
        if (field.number == graph_field::kNode) return node(field, depth + 1);
        if (field.number == graph_field::kValueInfo) return forget_sizes(field, false);
        if (field.number == graph_field::kInput || (field.number == graph_field::kOutput && !is_loop))
          return forget_sizes(field, true);
        bytes_ += field.encoded;
      });
    });
  }

  void in_function(const Field& field) {
    if (field.number == function_field::kNode) return node(field, 1);
    if (field.number == kFunctionValueInfo) return forget_sizes(field, false);
    bytes_ += field.encoded;
  }

  void in_main_graph(const Field& field) {
    const auto name = [&] {
      return std::string(
          last_field(field.bytes, field.number == graph_field::kInitializer ? tensor_field::kName : value_field::kName)
              .bytes);
    };
    if (field.number == graph_field::kNode) {
      const std::size_t at = position_++;
      if (partition_ == nullptr || at >= partition_->taken_nodes.size() || !partition_->taken_nodes[at]) node(field, 0);
    } else if (field.number == graph_field::kOutput || field.number == graph_field::kValueInfo) {
      if (partition_ == nullptr || !partition_->proven.contains(name())) return forget_sizes(field, false);
      if (field.number == graph_field::kOutput) declare(field.number, partition_->proven.at(name()));
    } else {
      const bool may_be_weight = field.number == graph_field::kInitializer || field.number == graph_field::kInput;
      if (!may_be_weight || partition_ == nullptr || !partition_->taken_weights.contains(name()))
        bytes_ += field.encoded;
    }
  }

  void add_regions() {
    if (partition_ == nullptr) return;
    for (std::size_t index = 0; index < partition_->regions.size(); ++index) {
      const onnx::Graph& region = partition_->regions[index]->proto().graph;
      nest(graph_field::kNode, [&] {
        for (const onnx::Declaration& input : region.inputs) add(node_field::kInput, input.name);
        for (const onnx::Declaration& output : region.outputs) add(node_field::kOutput, output.name);
        add(node_field::kName, format("{}/{}", kRegionDomain, index));
        add(node_field::kOperator, region_operator(index));
        add(node_field::kDomain, kRegionDomain);
      });
    }
    for (const auto& [name, value] : partition_->proven) declare(graph_field::kValueInfo, value);
  }

  const Partition* partition_;
  std::size_t position_ = 0;
  std::string bytes_;
};

}  // namespace

std::string region_operator(std::size_t index) {
  return format("Region{}", index);
}

Values read_declared(const Source& source) {
  if (source.survey().ort_format) return {};
  return unless_damaged(source, [](std::string_view model) {
    Values declared;
    for_each_field(last_field(model, model_field::kGraph).bytes, [&](const Field& field) {
      if (field.number != graph_field::kOutput && field.number != graph_field::kValueInfo) return;
      const onnx::Declaration value = onnx::read_declaration(field.bytes);
      if (field.number == graph_field::kOutput || !declared.contains(value.name)) declared[value.name] = value;
    });
    return declared;
  });
}

std::string rewrite_model(const Source& source, const Partition* partition) {
  return unless_damaged(source, [&](std::string_view model) { return Writer(partition).run(model); });
}

}  // namespace iw::ort
