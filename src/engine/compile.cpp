#include "engine/compile.hpp"

#include <algorithm>

#include "engine/lowering.hpp"

namespace iw::engine {
namespace {

void note_what_it_does(const ir::Graph& graph, Program& program) {
  for (const Node* node : graph.nodes) {
    const auto* const generate = std::get_if<ir::Generate>(&node->op);
    if (generate != nullptr && generate->sequence != kernels::Sequence::kIndices) {
      program.obstacle =
          format("{} draws new random numbers on each run", graph.origins[node->origins.front()].operator_type);
    }
    const bool takes_lengths = std::holds_alternative<ir::Recurrent>(node->op) && node->inputs[3];
    program.can_fault = program.can_fault || takes_lengths || std::holds_alternative<ir::Index>(node->op) ||
                        std::holds_alternative<ir::RoiAlign>(node->op);
  }
}

std::vector<Growth> find_growths(const ir::Graph& graph) {
  std::unordered_map<int, std::size_t> ports;
  for (const Ref input : graph.inputs) ports.emplace(input->id, ports.size());
  std::vector<Growth> growths;
  for (std::size_t output = 0; output < graph.outputs.size() && graph.stage == 0; ++output) {
    const Ref y = graph.outputs[output];
    const auto* const concat = y.made_by<ir::Concat>();
    if (concat != nullptr && ports.contains(y.input(0)->id) && !y.input(0).dim(concat->axis).known())
      growths.push_back({ports.at(y.input(0)->id), output, concat->axis});
  }
  return growths;
}

void separate_prelude(Program& program) {
  std::vector<Step> steps;
  std::vector<bool> is_weight(program.buffers.size());
  int stage = 0;
  for (Step& step : program.steps) {
    if (step.form != nullptr && program.buffers[step.outputs[0].buffer].fixed) {
      program.prelude.push_back(std::move(step));
      continue;
    }
    step.for_each_read([&](const Access& x) {
      Buffer& buffer = program.buffers[x.buffer];
      buffer.last_stage = stage;
      if (buffer.fixed && !is_weight[x.buffer]) program.weights.push_back(x.buffer);
      is_weight[x.buffer] = true;
    });
    for (const Access& x : step.outputs) program.buffers[x.buffer].last_stage = stage;
    if (step.form == nullptr) ++stage;
    steps.push_back(std::move(step));
  }
  for (const Program::Output& output : program.outputs) program.buffers[output.buffer].last_stage = program.stages;
  program.steps = std::move(steps);
}

int symbol_of(Dim dim) {
  const ir::Expression& expression = *dim.expression();
  return static_cast<int>(expression.owner->atom(expression.terms.front().atoms.front()).a.value());
}

}  // namespace

Program compile(const onnx::Model& model, const std::vector<bool>& on_host, const std::vector<ops::Example>* examples,
                const passes::Options& options, const std::function<void(ir::Graph&)>& last_pass) {
  ops::Imported imported = ops::import_model(model, on_host, examples);
  ir::Graph& graph = *imported.graph;
  passes::optimise(graph, options);
  if (last_pass) last_pass(graph);

  Program program{.target = {options.tf32}, .sizes = graph.sizes, .obstacle = std::move(imported.obstacle)};
  for (std::size_t i = 0; i < graph.inputs.size(); ++i) {
    const Room room = examples != nullptr ? (*examples)[i].room : Room();
    const Dim places = room ? graph.sizes->add_symbol(1, 0x1p62, room.places) : 0;
    program.inputs.push_back({graph.inputs[i].dims(), std::move(imported.elements[i]), room, places});
  }
  program.growths = find_growths(graph);
  note_what_it_does(graph, program);
  Lowering(graph, program).run();
  fuse_steps(program);
  separate_prelude(program);
  program.requirements = std::move(graph.requirements);
  std::ranges::stable_sort(program.requirements, {}, &ir::Requirement::stage);
  program.origins = std::make_shared<std::vector<ir::Origin>>(std::move(graph.origins));
  return program;
}

std::optional<ir::Evaluation> bind_sizes(const Program& program, std::span<const ops::Example> inputs) {
  ir::Evaluation evaluation(*program.sizes);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Program::Input& input = program.inputs[i];
    if (input.dims.size() != inputs[i].dims.size() || input.elements.size() != inputs[i].elements.size())
      return std::nullopt;
    if (input.room.axis != inputs[i].room.axis || input.room.output != inputs[i].room.output) return std::nullopt;
    if (input.room) evaluation.set(symbol_of(input.places), inputs[i].room.places);
    for (std::size_t axis = 0; axis < input.dims.size(); ++axis) {
      if (!input.dims[axis].known()) evaluation.set(symbol_of(input.dims[axis]), inputs[i].dims[axis]);
    }
    for (std::size_t k = 0; k < input.elements.size(); ++k)
      evaluation.set(symbol_of(input.elements[k]), inputs[i].elements[k]);
  }
  const auto agrees = [&](Dim dim, i64 given) {
    return evaluation(dim) == given && static_cast<double>(given) >= dim.least();
  };
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!std::ranges::equal(program.inputs[i].dims, inputs[i].dims, agrees)) return std::nullopt;
  }
  const auto holds = [&](const Sizes::Guard& guard) { return (evaluation(guard.condition) != 0) == guard.holds; };
  return std::ranges::all_of(program.sizes->guards(), holds) ? std::optional(std::move(evaluation)) : std::nullopt;
}

void describe_steps(const Program& program, FusionReport& report) {
  std::set<int> convolutions;
  for (const Step& step : program.steps) {
    if (step.form == nullptr) continue;
    const bool moves = step.form == &kMapForm && step.formula.terms.size() == 1;
    LayerReport& layer = report.layers.emplace_back(LayerReport{moves ? "layout" : step.form->name});
    for (const int index : std::set(step.origins.begin(), step.origins.end())) {
      const ir::Origin& origin = (*program.origins)[index];
      layer.output = origin.output;
      if (!moves) layer.operators.push_back(origin.operator_type);
      if (origin.operator_type == "Conv" || origin.operator_type == "ConvTranspose") convolutions.insert(index);
    }
  }
  report.fused_convolutions += convolutions.size();
}

}  // namespace iw::engine
