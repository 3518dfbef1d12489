#include "engine/compile.hpp"

#include <algorithm>
#include <ranges>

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

std::vector<CacheGrowth> find_growths(const ir::Graph& graph) {
  std::unordered_map<int, std::size_t> ports;
  for (const Ref input : graph.inputs) ports.emplace(input->id, ports.size());
  std::vector<CacheGrowth> growths;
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

void set_masks_aside(Program& program) {
  constexpr int kFewestWorthALane = 3;
  std::vector<Step>& steps = program.steps;
  const auto joins =
      std::ranges::find_if(steps, [](const Step& step) { return std::holds_alternative<ir::Attention>(step.op); });
  if (joins == steps.end() || program.stages > 1) return;
  std::vector<bool> for_mask(program.buffers.size());
  std::vector<bool> for_main(program.buffers.size());
  for (const Access& x : std::span(joins->inputs).subspan(3)) {
    if (x) for_mask[x.buffer] = true;
  }
  std::set<const Step*> aside;
  for (const Step& step : std::views::reverse(std::span(steps.begin(), joins))) {
    // These have no workspace, which the lanes would share.
    const bool is_light = step.form->module == kMapForm.module || std::holds_alternative<ir::Index>(step.op);
    const int made = step.outputs[0].buffer;
    if (is_light && for_mask[made] && !for_main[made]) aside.insert(&step);
    step.for_each_read([&](const Access& x) { (aside.contains(&step) ? for_mask : for_main)[x.buffer] = true; });
  }
  if (aside.size() < kFewestWorthALane) return;
  std::vector<bool> from_main(program.buffers.size());
  for (Step& step : std::span(steps.begin(), joins)) {
    if (aside.contains(&step)) {
      step.lane = Step::Lane::kAside;
      step.for_each_read(
          [&](const Access& x) { step.lane = from_main[x.buffer] ? Step::Lane::kAsideAfterMain : step.lane; });
    } else {
      for (const Access& y : step.outputs) from_main[y.buffer] = true;
    }
  }
  for (Step& step : std::span(joins, steps.end())) step.lane = Step::Lane::kJoined;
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
  leave_bounds_for_quantising(program);
  let_products_quantise(program);
  separate_prelude(program);
  set_masks_aside(program);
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
