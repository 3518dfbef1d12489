#include "engine/model.hpp"

#include <algorithm>
#include <unordered_set>

#include "engine/plan.hpp"
#include "model/file_kind.hpp"
#include "ops/coverage.hpp"
#include "passes/narrowing.hpp"

namespace iw::engine {
namespace {

constexpr std::size_t kMostPrograms = 32;
// Other programs may fold these in other ways, so they stay on the host.
constexpr u64 kLargestKeptConstant = 64 << 10;

Port port_of(const onnx::Declaration& declared) {
  return {.name = declared.name,
          .type = declared.type,
          .ranked = declared.ranked,
          .shape = declared.dims,
          .dimension_names = declared.dim_names};
}

/// Files often declare their outputs' old sizes, so the inferred ones count.
void correct(Port& port, const Dims& inferred, bool holds_for_all) {
  if (!port.ranked || port.shape.size() != inferred.size()) {
    port.shape.assign(inferred.size(), -1);
    port.dimension_names.assign(inferred.size(), "");
    port.ranked = true;
  }
  for (std::size_t axis = 0; axis < inferred.size(); ++axis) {
    const bool fixed =
        inferred[axis].known() && (holds_for_all || port.shape[axis] >= 0 || port.dimension_names[axis].empty());
    port.shape[axis] = fixed ? inferred[axis].value() : -1;
    if (fixed) port.dimension_names[axis].clear();
  }
}

}  // namespace

Model::Model(onnx::Model proto, Target target)
    : proto_(std::move(proto)),
      target_(target),
      coverage_{ops::find_uncovered(proto_)},
      on_host_(ops::find_host_inputs(proto_)) {
  if (proto_.ir_version > ops::kNewestIrVersion) {
    coverage_.uncovered.push_back(
        {"", "model",
         format("the engine reads IR versions up to {}, not {}", ops::kNewestIrVersion, proto_.ir_version)});
  }
  if (coverage_.uncovered.empty()) compile_likely();
}

void Model::compile_likely() {
  const auto refuse = [&](const Error& error, Uncovered where) {
    if (error.code() == INDWELL_ERROR_INVALID_MODEL) fault_ = error.what();
    coverage_.uncovered.push_back(std::move(where));
  };
  try {
    likely_ = std::make_shared<Program>(compile(proto_, on_host_, nullptr, {target_.tf32}));
    coverage_.steps = std::ranges::count_if(likely_->steps, &Step::form);
  } catch (const ir::NeedsInputs&) {
    // Only importing finds where a type is missing, and a run is too late to learn that.
    for (const onnx::Node* node : ops::find_nodes_that_may_lack_types(proto_)) {
      coverage_.uncovered.push_back({ops::origin_of(*node).identifier(), node->type,
                                     "it may be given float64, which the engine does not run it in"});
    }
  } catch (const ops::NodeError& error) {
    refuse(error, {error.origin.identifier(), error.origin.operator_type, error.reason});
  } catch (const Error& error) {
    refuse(error, {"", "model", error.what()});
  }
}

Program Model::compile_on_halves(const std::vector<ops::Example>* examples, passes::Ranges& ranges,
                                 passes::Narrowed& narrowed) const {
  const passes::Options options{target_.tf32};
  return compile(proto_, on_host_, examples, options,
                 [&](ir::Graph& graph) { narrowed = passes::narrow_to_half(graph, options, ranges); });
}

std::vector<ops::Example> Model::examples_of(std::span<const Feed> feeds) const {
  std::vector<ops::Example> examples(feeds.size());
  for (std::size_t i = 0; i < feeds.size(); ++i) {
    const std::span<const i64> dims = feeds[i].shape.dimensions();
    examples[i].dims.assign(dims.begin(), dims.end());
    examples[i].room = feeds[i].room;
    if (!on_host_[i]) continue;
    const auto type = static_cast<Type>(proto_.graph.inputs[i].type);
    const u64 size =
        std::min<u64>(byte_size(static_cast<indwell_type>(type), dims), (ir::kMostFolded + 1) * bytes_of(type));
    ir::Constant given;
    given.bytes = model::as_text({feeds[i].data, size});
    for (i64 k = 0; std::cmp_less(k * bytes_of(type), size); ++k)
      examples[i].elements.push_back(element_of(given, type, k));
  }
  return examples;
}

Choice Model::program_for(std::span<const Feed> feeds) {
  const std::vector<ops::Example> examples = examples_of(feeds);
  if (auto sizes = likely_ ? bind_sizes(*likely_, examples) : std::nullopt) return {likely_, std::move(*sizes)};
  for (auto each = others_.begin(); each != others_.end(); ++each) {
    auto sizes = bind_sizes(**each, examples);
    if (!sizes) continue;
    others_.splice(others_.begin(), others_, each);
    return {others_.front(), std::move(*sizes)};
  }
  try {
    others_.push_front(std::make_shared<Program>(compile(proto_, on_host_, &examples, {target_.tf32})));
  } catch (const Error& error) {
    if (error.code() == INDWELL_ERROR_INVALID_MODEL)
      fail(INDWELL_ERROR_RUN_FAILED, "{}", model::printable(error.what()));
    fail(error.code(), "{}. Load the model with the executor 'onnxruntime'", model::printable(error.what()));
  }
  if (others_.size() > kMostPrograms) others_.pop_back();
  return {others_.front(), bind_sizes(*others_.front(), examples).value()};
}

std::vector<CacheGrowth> Model::growths(std::span<const Feed> feeds) {
  auto [program, sizes] = program_for(feeds);
  std::vector<CacheGrowth> found = program->growths;
  bool need_room = false;
  for (CacheGrowth& growth : found) {
    growth.places = sizes(program->outputs[growth.output].dims[growth.axis]);
    const std::int64_t now = feeds[growth.input].shape.dimensions()[growth.axis];
    need_room = need_room || growth.places < now || growth.places > feeds[growth.input].room.places;
  }
  if (need_room) check_requirements(*program, sizes, 0);
  return found;
}

void Model::accept_any_shapes() {
  for (onnx::Declaration& input : proto_.graph.inputs) input.ranked = false;
}

void Model::detach() {
  std::unordered_set<const ir::Constant*> uploaded;
  if (likely_) {
    for (const Buffer& buffer : likely_->buffers) uploaded.insert(buffer.constant.get());
  }
  proto_.detach([&](const ir::Constant& constant) {
    return constant.bytes.size() > kLargestKeptConstant && uploaded.contains(&constant);
  });
}

FusionReport Model::describe_fusion() const {
  FusionReport report{.convolutions = ops::count_convolutions(proto_)};
  if (likely_) describe_steps(*likely_, report);
  return report;
}

ModelInfo Model::describe(const model::Source& source) const {
  ModelInfo info{.label = source.label(),
                 .producer = proto_.producer,
                 .graph_name = proto_.graph.name,
                 .domain = proto_.domain,
                 .description = proto_.description,
                 .version = proto_.version.value_or(INT64_MAX),  // as ONNX Runtime says that there is none
                 .ir_version = proto_.ir_version,
                 .opsets = proto_.opsets,
                 .metadata = proto_.metadata,
                 .operators = ops::operators_in(proto_),
                 .fusion = describe_fusion()};
  info.fusion.active = true;
  for (const onnx::Declaration& declared : proto_.graph.inputs) {
    Port& port = info.inputs.emplace_back(port_of(declared));
    port.on_host = on_host_[info.inputs.size() - 1];
    port.unread = !port.on_host && source.survey().unread_inputs.contains(port.name);
  }
  for (const onnx::Declaration& declared : proto_.graph.outputs) {
    Port& port = info.outputs.emplace_back(port_of(declared));
    if (likely_) correct(port, likely_->outputs[info.outputs.size() - 1].dims, likely_->sizes->guards().empty());
    const auto input = std::ranges::find(info.inputs, port.name, &Port::name);
    if (input != info.inputs.end()) port.wired_to = input - info.inputs.begin();
  }
  for (auto* ports : {&info.inputs, &info.outputs}) {
    for (Port& port : *ports) {
      for (const std::string& name : port.dimension_names) port.dimension_name_pointers.push_back(name.c_str());
    }
  }
  return info;
}

}  // namespace iw::engine
